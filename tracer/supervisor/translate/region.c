// Keeps a region's labels, and the original bytes that were read from it lately.
#include "tracer/supervisor/translate/region.h"

// Every instruction is looked up, and few have a label.
struct page_labels {
	uint8_t present[CODE_CHUNK_SIZE / 8];
	GArray *list;
};

static void free_page_labels(void *pointer)
{
	struct page_labels *labels = pointer;
	g_array_unref(labels->list);
	g_free(labels);
}

struct region *region_create(uint32_t id, uint64_t start, uint64_t end, bool can_change)
{
	struct region *region = g_rc_box_new0(struct region);
	region->id = id;
	region->start = start;
	region->end = end;
	region->can_change = can_change;
	region->links = g_array_new(false, false, sizeof(struct link));
	region->labels = g_ptr_array_new_with_free_func(free_page_labels);
	return region;
}

struct region *region_ref(struct region *region)
{
	return g_rc_box_acquire(region);
}

static void release(void *pointer)
{
	struct region *region = pointer;
	map_clear(&region->pages);
	g_ptr_array_unref(region->labels);
	map_clear(&region->pending);
	map_clear(&region->flag_returners);
	g_array_unref(region->links);
	region_forget_bytes(region);
}

void region_unref(struct region *region)
{
	g_rc_box_release_full(region, release);
}

const struct code_chunk *region_chunk(struct region *region, uint64_t address,
				      const struct code_reader *reader)
{
	struct code_chunk **slot = &region->chunks[address / CODE_CHUNK_SIZE % CHUNKS_KEPT];
	// A read may have failed only because that process had died, and its relatives live on.
	if (*slot && (*slot)->size && address - (*slot)->start < CODE_CHUNK_SIZE)
		return *slot;
	struct code_chunk *chunk = *slot = *slot ?: g_new(struct code_chunk, 1);
	chunk->start = address - address % CODE_CHUNK_SIZE;
	chunk->size =
		reader->read(reader->context, chunk->start, chunk->bytes, sizeof(chunk->bytes));
	return chunk;
}

void region_forget_bytes(struct region *region)
{
	for (size_t i = 0; i < CHUNKS_KEPT; i++)
		g_clear_pointer(&region->chunks[i], g_free);
}

const struct label *region_label(const struct region *region, uint64_t tagged_pc)
{
	const uint64_t *number = map_find(&region->pages, pc_of(tagged_pc) / CODE_CHUNK_SIZE);
	const struct page_labels *labels = number ? region->labels->pdata[*number - 1] : NULL;
	uint16_t place = tagged_pc % CODE_CHUNK_SIZE;
	if (!labels || !(labels->present[place / 8] >> place % 8 & 1))
		return NULL;
	for (size_t i = 0; i < labels->list->len; i++) {
		const struct label *label = &g_array_index(labels->list, struct label, i);
		if (label->place == place && label->code_context == context_of(tagged_pc))
			return label;
	}
	return NULL;
}

void region_add_label(struct region *region, uint64_t tagged_pc, uint32_t offset,
		      bool has_call_prologue)
{
	uint64_t *number = map_insert(&region->pages, pc_of(tagged_pc) / CODE_CHUNK_SIZE);
	if (!*number) {
		struct page_labels empty = { .list = g_array_new(false, false,
								 sizeof(struct label)) };
		g_ptr_array_add(region->labels, g_memdup2(&empty, sizeof(empty)));
		*number = region->labels->len;
	}
	struct page_labels *labels = region->labels->pdata[*number - 1];
	struct label label = { offset, tagged_pc % CODE_CHUNK_SIZE, context_of(tagged_pc),
			       has_call_prologue };
	labels->present[label.place / 8] |= 1 << label.place % 8;
	g_array_append_val(labels->list, label);
}

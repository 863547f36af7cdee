// Keeps a region's labels, and the original bytes that were read from it lately.
#include "tracer/supervisor/translate/region.h"

#include <libdeflate.h>

enum { FIRST_LABEL_SLOTS = 16 };

// Every instruction is looked up, and few have a label.
struct page_labels {
	uint8_t present[CODE_CHUNK_SIZE / 8];
	uint32_t count;
	uint32_t mask;
	struct label slots[]; // A hash table with linear probing. An empty slot has no offset.
};

static size_t page_number(const struct region *region, uint64_t address)
{
	return (address - region->start) / CODE_CHUNK_SIZE;
}

static size_t chunk_count(const struct region *region)
{
	return MIN(page_number(region, region->end), CHUNKS_KEPT);
}

struct region *region_create(uint32_t id, uint64_t start, uint64_t end, bool can_change)
{
	struct region *region = g_new(struct region, 1);
	*region = (struct region){
		.id = id, .references = 1, .start = start, .end = end, .can_change = can_change
	};
	region->links = g_array_new(false, false, sizeof(struct link));
	region->labels = g_new0(struct page_labels *, page_number(region, end));
	region->chunks = g_new0(struct code_chunk *, chunk_count(region));
	return region;
}

void region_keep_reuse_notes(struct region *region, uint32_t settings)
{
	region->reuse_notes = g_new(struct reuse_notes, 1);
	*region->reuse_notes = (struct reuse_notes){
		.settings = settings,
		.hooks = g_array_new(false, false, sizeof(struct used_hook)),
		.addresses = g_array_new(false, false, sizeof(uint32_t)),
		.batches = g_array_new(false, false, sizeof(uint32_t)),
		.entries = g_array_new(false, false, sizeof(struct entry)),
	};
}

static void destroy_reuse_notes(struct reuse_notes *reuse_notes)
{
	map_clear(&reuse_notes->checksums);
	g_array_unref(reuse_notes->hooks);
	g_array_unref(reuse_notes->addresses);
	g_array_unref(reuse_notes->batches);
	g_array_unref(reuse_notes->entries);
	g_free(reuse_notes);
}

struct region *region_ref(struct region *region)
{
	region->references++;
	return region;
}

void region_unref(struct region *region)
{
	if (--region->references)
		return;
	for (size_t i = 0; i < page_number(region, region->end); i++)
		g_free(region->labels[i]);
	g_free(region->labels);
	map_clear(&region->pending);
	map_clear(&region->flag_returners);
	g_array_unref(region->links);
	region_forget_bytes(region);
	g_free(region->chunks);
	g_clear_pointer(&region->units, g_array_unref);
	g_clear_pointer(&region->reuse_notes, destroy_reuse_notes);
	g_free(region);
}

// Returns a checksum, which is 0 only if nothing could be read.
static uint64_t read_chunk(struct code_chunk *chunk, uint64_t address,
			   const struct code_reader *reader)
{
	chunk->start = address - address % CODE_CHUNK_SIZE;
	chunk->size =
		reader->read(reader->context, chunk->start, chunk->bytes, sizeof(chunk->bytes));
	return chunk->size << 32 | libdeflate_crc32(0, chunk->bytes, chunk->size);
}

static void note_checksum(struct reuse_notes *reuse_notes, size_t page, uint64_t checksum)
{
	uint64_t *known = map_insert(&reuse_notes->checksums, page);
	reuse_notes->is_inconsistent |= *known && *known != checksum;
	*known = checksum;
}

const struct code_chunk *region_chunk(struct region *region, uint64_t address,
				      const struct code_reader *reader)
{
	struct code_chunk **slot = &region->chunks[page_number(region, address) % CHUNKS_KEPT];
	// A read may have failed only because that process had died, and its relatives live on.
	if (*slot && (*slot)->size && address - (*slot)->start < CODE_CHUNK_SIZE)
		return *slot;
	struct code_chunk *chunk = *slot = *slot ?: g_new(struct code_chunk, 1);
	uint64_t checksum = read_chunk(chunk, address, reader);
	if (checksum && region->reuse_notes)
		note_checksum(region->reuse_notes, page_number(region, address), checksum);
	return chunk;
}

void region_forget_bytes(struct region *region)
{
	for (size_t i = 0; i < chunk_count(region); i++)
		g_clear_pointer(&region->chunks[i], g_free);
}

bool region_has_same_bytes(const struct region *region, uint64_t start,
			   const struct code_reader *reader)
{
	for (struct map_cursor page = { 0 }; map_next(&region->reuse_notes->checksums, &page);) {
		struct code_chunk chunk;
		if (read_chunk(&chunk, start + page.key * CODE_CHUNK_SIZE, reader) != page.value)
			return false;
	}
	return !region->reuse_notes->is_inconsistent;
}

// Returns the slot that holds this label, or the empty one where it belongs.
static struct label *slot_for(struct page_labels *labels, uint16_t place, uint8_t code_context)
{
	for (uint32_t i = place * 0x9e3779b1U >> 16;; i++) {
		struct label *slot = &labels->slots[i & labels->mask];
		if (!slot->offset || (slot->place == place && slot->code_context == code_context))
			return slot;
	}
}

const struct label *region_label(const struct region *region, uint64_t tagged_pc)
{
	uint64_t pc = pc_of(tagged_pc);
	struct page_labels *labels =
		region_holds(region, pc) ? region->labels[page_number(region, pc)] : NULL;
	uint16_t place = tagged_pc % CODE_CHUNK_SIZE;
	if (!labels || !(labels->present[place / 8] >> place % 8 & 1))
		return NULL;
	const struct label *label = slot_for(labels, place, context_of(tagged_pc));
	return label->offset ? label : NULL;
}

static void put_label(struct page_labels *labels, struct label label)
{
	struct label *slot = slot_for(labels, label.place, label.code_context);
	if (slot->offset)
		return;
	*slot = label;
	labels->present[label.place / 8] |= 1 << label.place % 8;
	labels->count++;
}

// Takes `old`, which may be NULL.
static struct page_labels *grow_labels(struct page_labels *old)
{
	uint32_t length = old ? 2 * (old->mask + 1) : FIRST_LABEL_SLOTS;
	struct page_labels *labels = g_malloc0(sizeof(*labels) + length * sizeof(struct label));
	labels->mask = length - 1;
	for (uint32_t i = 0; old && i <= old->mask; i++) {
		if (old->slots[i].offset)
			put_label(labels, old->slots[i]);
	}
	g_free(old);
	return labels;
}

void region_add_label(struct region *region, uint64_t tagged_pc, uint32_t offset,
		      bool has_call_prologue)
{
	struct page_labels **labels = &region->labels[page_number(region, pc_of(tagged_pc))];
	if (!*labels || 4 * (*labels)->count >= 3 * (*labels)->mask)
		*labels = grow_labels(*labels);
	put_label(*labels, (struct label){ offset, tagged_pc % CODE_CHUNK_SIZE,
					   context_of(tagged_pc), has_call_prologue });
}

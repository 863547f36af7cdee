// Finds the blocks from before an attach: by glibc's chunk headers, or else by guessing that a
// block reaches from an address that something points at to the next such address.
#include "tracer/command/leaks/old_blocks.h"

#include "tracer/allocators/internals/glibc_heap.h"
#include "tracer/base/ranges.h"
#include "tracer/base/table.h"
#include "tracer/command/leaks/thread_descriptor.h"

// STATIC_TLS_ALLOWANCE is what the loader adds to the modules' own storage, and then some.
enum { WORD = sizeof(uint64_t), STATIC_TLS_ALLOWANCE = 4096 };

static void add_block(struct old_heap *old, uint64_t start, uint64_t end)
{
	struct block_record block = { start, end - start, old->owner, .state = BLOCK_UNCOUNTED };
	g_array_append_val(old->blocks, block);
}

static void take_from_roots(struct old_heap *old, GArray *taken)
{
	ranges_normalize(taken);
	GArray *rest = ranges_subtract(old->roots, taken);
	g_array_unref(old->roots);
	old->roots = rest;
}

struct chunk_sorter {
	struct old_heap *old;
	const struct heap *heap;
	GArray *taken;
};

// Whether a call has told us all about the chunk: it is a block of the index, or it has been freed
// into a thread's cache. A pool's block may begin a chunk without filling it.
static bool is_accounted_for(const struct chunk_sorter *sorter, uint64_t address)
{
	const struct heap *heap = sorter->heap;
	uint32_t found;
	block_index_find(sorter->old->known, &address, 1, &found);
	if (found != NO_ID)
		return !heap->pools && sorter->old->known->blocks[found].address == address;
	return !heap->blind && (map_find(&heap->inheritance.freed, address) ||
				blocks_find(&heap->blocks, address).state == BLOCK_FREED);
}

// A chunk that is only partly a root, such as a thread's stack, stays as it is.
static void sort_chunk(void *context, struct range block, bool in_use)
{
	struct chunk_sorter *sorter = context;
	const GArray *roots = sorter->old->roots;
	struct range part;
	if (!ranges_clip(roots, ranges_seek(roots, block.start - WORD),
			 (struct range){ block.start - WORD, block.end }, &part))
		return;
	if (in_use && !is_accounted_for(sorter, block.start)) {
		if (part.start > block.start || part.end < block.end)
			return;
		add_block(sorter->old, block.start, block.end);
	}
	ranges_add(sorter->taken, block.start - WORD, block.end);
}

static void find_chunks(const struct target *target, struct old_heap *old)
{
	g_autoptr(GArray) taken = ranges_new();
	glibc_each_chunk(target->snapshot, target->scanner, sort_chunk,
			 &(struct chunk_sorter){ old, target->heap, taken });
	take_from_roots(old, taken);
}

static GArray *memory_that_is_no_heap(const struct target *target, const GArray *stacks)
{
	GArray *set = g_array_copy((GArray *)stacks);
	uint64_t storage = STATIC_TLS_ALLOWANCE;
	FOR_EACH_IMAGE (image, target) {
		ranges_add(set, image->span.start, image->span.end);
		storage += image->file ? module_thread_local_size(image->file) : 0;
	}
	for (size_t i = 0; i < target->snapshot->thread_count; i++) {
		uint64_t pointer = target->snapshot->threads[i].thread_pointer;
		if (pointer > storage)
			ranges_add(set, pointer - storage, pointer + DESCRIPTOR_SIZE);
	}
	ranges_normalize(set);
	return set;
}

// The touched parts of the roots that may be the allocator's.
static GArray *undivided_heap(const struct target *target, const struct old_heap *old)
{
	bool maps_with_headers = target->allocator && target->allocator->has_chunk_headers;
	g_autoptr(GArray) touched = ranges_new();
	for (size_t i = 0; i < target->snapshot->mapping_count; i++) {
		const struct mapping *mapping = &target->snapshot->mappings[i];
		if (!is_break_heap(mapping) &&
		    (maps_with_headers || !is_private_anonymous(mapping)))
			continue;
		FOR_EACH_RANGE_WITHIN (part, old->roots,
				       ((struct range){ mapping->start, mapping->end })) {
			scanner_add_touched(target->scanner,
					    (struct range){ (part.range.start + WORD - 1) & -WORD,
							    part.range.end & -WORD },
					    touched);
		}
	}
	g_autoptr(GArray) other = memory_that_is_no_heap(target, old->stacks);
	return ranges_subtract(touched, other);
}

// A bit for each word of a set of ranges, set if something points at the word.
struct pointed_words {
	const GArray *ranges;
	struct range hull;
	uint64_t *firsts; // For each range, the number of its first bit.
	uint64_t *bits;
};

static void note_pointers(void *context, G_GNUC_UNUSED uint64_t address, const uint64_t *words,
			  size_t count)
{
	const struct pointed_words *pointed = context;
	for (size_t i = 0; i < count; i++) {
		if (words[i] < pointed->hull.start || words[i] >= pointed->hull.end)
			continue;
		guint index = ranges_seek(pointed->ranges, words[i]);
		uint64_t start = range_at(pointed->ranges, index).start;
		uint64_t bit = pointed->firsts[index] + (words[i] - start) / WORD;
		if (words[i] >= start)
			pointed->bits[bit / 64] |= UINT64_C(1) << bit % 64;
	}
}

static void cut_range(struct old_heap *old, const struct pointed_words *pointed, guint index)
{
	struct range rest = range_at(pointed->ranges, index);
	uint64_t base = rest.start, first = pointed->firsts[index];
	for (uint64_t bit = first + 1; bit < pointed->firsts[index + 1];) {
		uint64_t ahead = pointed->bits[bit / 64] >> bit % 64;
		if (ahead & 1) {
			add_block(old, rest.start, base + (bit - first) * WORD);
			rest.start = base + (bit - first) * WORD;
		}
		bit += ahead >> 1 ? 1U + __builtin_ctzll(ahead >> 1) : 64 - bit % 64;
	}
	add_block(old, rest.start, rest.end);
}

static void guess_blocks(const struct target *target, struct old_heap *old, GArray *heap)
{
	struct pointed_words pointed = { heap,
					 { range_at(heap, 0).start,
					   range_at(heap, heap->len - 1).end },
					 .firsts = g_new0(uint64_t, heap->len + 1) };
	for (guint i = 0; i < heap->len; i++)
		pointed.firsts[i + 1] = pointed.firsts[i] +
					(range_at(heap, i).end - range_at(heap, i).start) / WORD;
	pointed.bits = table_alloc(pointed.firsts[heap->len] / 64 + 1, sizeof(*pointed.bits));
	for (guint i = 0; i < old->roots->len; i++)
		scanner_scan(target->scanner, range_at(old->roots, i), note_pointers, &pointed);
	for (uint32_t i = 0; i < old->known->count; i++) {
		const struct indexed_block *block = &old->known->blocks[i];
		scanner_scan(target->scanner,
			     (struct range){ block->address, block->address + block->size },
			     note_pointers, &pointed);
	}
	note_pointers(&pointed, 0, target->snapshot->root_words, target->snapshot->root_word_count);
	for (guint i = 0; i < heap->len; i++)
		cut_range(old, &pointed, i);
	take_from_roots(old, heap);
	old->is_guessed = true;
	g_free(pointed.firsts);
	g_free(pointed.bits);
}

void find_old_blocks(const struct target *target, struct old_heap *old)
{
	if (target->has_glibc)
		find_chunks(target, old);
	g_autoptr(GArray) rest = undivided_heap(target, old);
	// A few bytes around the chunks are not worth another pass over all memory.
	uint64_t bytes = 0;
	for (guint i = 0; i < rest->len; i++)
		bytes += range_at(rest, i).end - range_at(rest, i).start;
	if (bytes > HEAP_PAGE_SIZE)
		guess_blocks(target, old, rest);
}

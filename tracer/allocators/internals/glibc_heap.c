// Finds glibc's heaps among the mappings, and follows their chunk headers.
#include "tracer/allocators/internals/glibc_heap.h"

#include <string.h>

#include "tracer/protocol/chunk_header.h"
#include "tracer/protocol/event.h"

// A heap begins with a description of a few words, and an arena's first heap with the arena too.
// In a static program, the break heap begins with the main thread's storage.
enum { WORD = sizeof(uint64_t), LARGEST_PREAMBLE = 16 << 10, CHUNKS_AS_PROOF = 16 };

struct walker {
	struct scanner *scanner;
	chunk_visit *visit;
	void *context;
};

struct word_copy {
	uint64_t address;
	uint64_t words[3];
};

static void copy_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
	struct word_copy *copy = context;
	memcpy(copy->words + (address - copy->address) / WORD, words, count * WORD);
}

// The words of untouched pages are zero, and stay untouched.
static struct word_copy read_words(const struct walker *walker, uint64_t address, size_t count)
{
	struct word_copy copy = { .address = address };
	scanner_scan(walker->scanner, (struct range){ address, address + count * WORD }, copy_words,
		     &copy);
	return copy;
}

static bool is_header(uint64_t header, uint64_t room)
{
	return chunk_size(header) >= SMALLEST_CHUNK && chunk_size(header) <= room &&
	       chunk_size(header) % CHUNK_ALIGNMENT == 0 && !(header & CHUNK_MAPPED);
}

// Visits up to `limit` chunks from the start of `heap`; with no `visit`, only checks them. Returns
// false if a header makes no sense. The last chunk of a heap is free, and reaches its end.
static bool walk_chunks(const struct walker *walker, struct range heap, uint64_t limit,
			chunk_visit *visit)
{
	uint64_t header = read_words(walker, heap.start, 2).words[1];
	for (uint64_t at = heap.start; limit--;) {
		if (!is_header(header, heap.end - at))
			return false;
		uint64_t next = at + chunk_size(header);
		bool is_last = heap.end - next < CHUNK_HEADER_BYTES;
		struct word_copy after = read_words(walker, next, is_last ? 0 : 2);
		bool in_use = after.words[1] & CHUNK_PREVIOUS_IN_USE;
		if (!in_use && !is_last && after.words[0] != chunk_size(header))
			return false;
		if (visit)
			visit(walker->context,
			      (struct range){ at + CHUNK_HEADER_BYTES, MIN(next + WORD, heap.end) },
			      in_use);
		// A heap that was left for another ends with chunks too small to be real.
		if (is_last || (heap.end - next <= 2 * SMALLEST_CHUNK &&
				!is_header(after.words[1], heap.end - next)))
			break;
		header = after.words[1];
		at = next;
	}
	return true;
}

// The first chunk has no free one before it, and a chain of good headers after it.
static void walk_heap(const struct walker *walker, struct range heap)
{
	for (uint64_t at = heap.start; at < MIN(heap.start + LARGEST_PREAMBLE, heap.end);
	     at += CHUNK_ALIGNMENT) {
		struct range chunks = { at, heap.end };
		if (read_words(walker, at, 2).words[1] & CHUNK_PREVIOUS_IN_USE &&
		    walk_chunks(walker, chunks, CHUNKS_AS_PROOF, NULL)) {
			walk_chunks(walker, chunks, UINT64_MAX, walker->visit);
			return;
		}
	}
}

// Returns the size of what glibc has mapped at `at`, or 0.
static uint64_t walk_mapped(const struct walker *walker, uint64_t at, uint64_t room)
{
	struct word_copy head = read_words(walker, at, 3);
	uint64_t size = glibc_mapping_size(at, head.words);
	if (!size || size > room)
		return 0;
	if (head.words[0])
		walk_heap(walker, (struct range){ at, at + size });
	else
		walker->visit(walker->context, (struct range){ at + CHUNK_HEADER_BYTES, at + size },
			      true);
	return size;
}

void glibc_each_chunk(const struct snapshot *snapshot, struct scanner *scanner, chunk_visit *visit,
		      void *context)
{
	const struct walker walker = { scanner, visit, context };
	const struct mapping *end = snapshot->mappings + snapshot->mapping_count;
	for (const struct mapping *mapping = snapshot->mappings; mapping < end; mapping++) {
		struct range rest = { mapping->start, mapping->end };
		if (is_break_heap(mapping)) {
			// After a fork, or with pages locked or advised, it is several mappings.
			while (mapping + 1 < end && is_break_heap(mapping + 1))
				rest.end = (++mapping)->end;
			walk_heap(&walker, rest);
			continue;
		}
		// The kernel merges neighbouring mappings, so one may hold other things too.
		while (is_private_anonymous(mapping) && rest.start < rest.end)
			rest.start += walk_mapped(&walker, rest.start, rest.end - rest.start)
					      ?: HEAP_PAGE_SIZE;
	}
}

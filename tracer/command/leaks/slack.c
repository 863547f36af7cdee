// Tells whether a program may know its blocks' usable sizes, and what those are.
#include "tracer/command/leaks/slack.h"

#include <string.h>

#include "tracer/protocol/chunk_header.h"

enum { WORD = sizeof(uint64_t), SMALLEST_STEP = 16, USUAL_CLASSES_PER_DOUBLING = 4 };

static bool tells_usable_size(const char *function)
{
	static const char *const parts[] = { "usable_size", "_with_usize", "sallocx",
					     "nallocx",	    "smallocx",	   "xallocx",
					     "malloc_size", "_good_size",  "size_returning" };
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		if (strstr(function, parts[i]))
			return true;
	}
	return false;
}

// Nothing tells whether a program calls an allocator that is linked into it.
static bool may_ask(const struct loaded_image *image)
{
	if (image->is_system || allocator_of_library(image->name))
		return false;
	return image->allocator ||
	       (image->file && module_imports_any(image->file, tells_usable_size));
}

struct slack_rule slack_rule_of(const struct target *target)
{
	const struct allocator_description *allocator = target->allocator;
	struct slack_rule rule = { .by_header = allocator ? allocator->has_chunk_headers
							  : target->has_glibc };
	if (!allocator || !allocator->has_chunk_headers)
		rule.classes_per_doubling = (allocator ? allocator->classes_per_doubling : 0)
						    ?: USUAL_CLASSES_PER_DOUBLING;
	FOR_EACH_IMAGE (image, target) {
		rule.is_used = rule.is_used || may_ask(image);
	}
	return rule;
}

static void take_word(void *context, G_GNUC_UNUSED uint64_t address, const uint64_t *words,
		      G_GNUC_UNUSED size_t count)
{
	*(uint64_t *)context = words[0];
}

static uint64_t size_by_header(struct scanner *scanner, const struct indexed_block *block)
{
	uint64_t header = 0;
	scanner_scan(scanner, (struct range){ block->address - WORD, block->address }, take_word,
		     &header);
	uint64_t size = chunk_usable_size(header);
	return size - block->size < 2 * HEAP_PAGE_SIZE ? size : block->size;
}

// An allocator may merge neighbouring classes. If the next block follows too closely for another
// to fit between, all of the gap is slack.
static uint64_t size_by_class(unsigned classes, const struct indexed_block *block, uint64_t room)
{
	if (block->size <= WORD)
		return WORD;
	if (room < block->size + block->size / 2)
		return room;
	uint64_t power = UINT64_C(1) << (g_bit_storage(block->size - 1) - 1);
	uint64_t step = MAX(power / classes, SMALLEST_STEP);
	return (block->size + step - 1) & -step;
}

uint64_t usable_size(struct slack_rule rule, struct scanner *scanner,
		     const struct indexed_block *block)
{
	uint64_t room = block[1].address - block->address;
	if (!rule.is_used || block->state != BLOCK_LIVE || block->outer != NO_ID ||
	    room <= block->size)
		return block->size;
	uint64_t size = rule.by_header ? size_by_header(scanner, block) : 0;
	if (rule.classes_per_doubling)
		size = MAX(size, size_by_class(rule.classes_per_doubling, block, room));
	return MIN(size, room);
}

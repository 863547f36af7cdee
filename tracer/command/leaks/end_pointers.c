// Tells an array's end from the start of the next block.
#include "tracer/command/leaks/end_pointers.h"

#include <string.h>

// Without optimization, the allocator's own layers take up the first few.
enum { FRAMES_SEARCHED = 4 };

bool spans_block(const struct block_index *index, const uint64_t words[3])
{
	uint64_t start = MIN(words[0], words[1]);
	uint32_t found;
	if (!block_index_may_hold(index, start) || !block_index_may_hold(index, words[2]))
		return false;
	block_index_find(index, &start, 1, &found);
	const struct indexed_block *block = found == NO_ID ? NULL : &index->blocks[found];
	return block && block->state == BLOCK_LIVE && block->address == start &&
	       block->size == words[2] - start && block[1].address == words[2];
}

// These are the classes of libstdc++ and libc++. A class that is only a template argument, as in
// std::map<int, std::vector<int>>, does not count.
static bool is_container_method(const char *function)
{
	static const char *const classes[] = { "::_Vector_base<", "::vector<", "::_Deque_base<",
					       "::__split_buffer<" };
	const char *name = strstr(function, "std::");
	const char *arguments = name ? strchr(name, '<') : NULL;
	for (size_t i = 0; arguments && i < G_N_ELEMENTS(classes); i++) {
		if (g_strstr_len(name, arguments + 1 - name, classes[i]))
			return true;
	}
	return false;
}

static bool is_allocator_method(const char *function)
{
	return strstr(function, "allocate");
}

// The first function that is more than a layer of the allocator decides.
bool allocates_for_container(const struct target *target, const struct site_info *site)
{
	for (uint32_t i = 0; i < MIN(site->depth, FRAMES_SEARCHED); i++) {
		const struct frame_info *frame =
			catalog_symbolize(target->catalog, site->frames[i]);
		for (uint32_t k = 0; k < frame->location_count; k++) {
			const char *function = frame->locations[k].function;
			if (function && is_container_method(function))
				return true;
			if (!function || !is_allocator_method(function))
				return false;
		}
	}
	return false;
}

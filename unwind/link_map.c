// Reads the loader's list from the target. Libraries are added at its end, between a call of the
// hook in the state RT_ADD and one in the state RT_CONSISTENT.
#include "unwind/link_map.h"

#include <link.h>
#include <unistd.h>

enum { MAX_ENTRIES = 1 << 16 }; // A damaged list may go round.

static void note_list(const struct symbol *symbol, void *ret_offset)
{
	if (g_str_equal(symbol->name, "_r_debug"))
		*(uint64_t *)ret_offset = symbol->offset;
}

static uint64_t find_list(const struct maps *maps)
{
	size_t count;
	const struct image *const *images = maps_images(maps, &count);

	while (count-- > 0) {
		uint64_t offset = 0;

		if (g_str_has_prefix(module_soname(images[count]->module), "ld-linux"))
			module_each_variable(images[count]->module, false, note_list, &offset);
		if (offset)
			return images[count]->bias + offset;
	}
	return 0;
}

static bool read_entry(int memory_fd, uint64_t address, struct link_map *ret)
{
	return pread(memory_fd, ret, sizeof(*ret), (off_t)address) == sizeof(*ret);
}

// Lists the entries after the cursor, or after the program's own, and moves the cursor past them.
static GArray *read_new_entries(struct link_map_cursor *cursor, const struct r_debug *list,
				int memory_fd)
{
	g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(uint64_t));
	uint64_t address = cursor->last_entry ?: (uintptr_t)list->r_map;
	struct link_map entry;

	cursor->last_entry = 0;
	if (!read_entry(memory_fd, address, &entry))
		return NULL;
	while (entry.l_next) {
		address = (uintptr_t)entry.l_next;
		if (addresses->len == MAX_ENTRIES || !read_entry(memory_fd, address, &entry))
			return NULL;
		g_array_append_vals(addresses, &entry.l_ld, 1);
	}
	cursor->last_entry = address;
	return g_steal_pointer(&addresses);
}

GArray *link_map_news(struct link_map_cursor *cursor, const struct maps *maps, int memory_fd)
{
	bool was_adding = cursor->is_adding;
	bool was_following = cursor->last_entry != 0;
	struct r_debug list;

	if (!cursor->has_sought_list)
		cursor->list = find_list(maps);
	cursor->has_sought_list = true;
	cursor->is_adding = false;
	if (cursor->list &&
	    pread(memory_fd, &list, sizeof(list), (off_t)cursor->list) == sizeof(list)) {
		cursor->is_adding = list.r_state == RT_ADD;
		if (cursor->is_adding && !was_adding)
			return g_array_new(false, false, sizeof(uint64_t));
		if (list.r_state == RT_CONSISTENT && was_adding) {
			g_autoptr(GArray) added = read_new_entries(cursor, &list, memory_fd);

			return was_following ? g_steal_pointer(&added) : NULL;
		}
	}
	// An entry may be gone, or the change is in another namespace's list.
	cursor->last_entry = 0;
	return NULL;
}

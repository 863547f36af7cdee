// Looks for what makes a fork harmful to a process, or makes the child differ from it.
#include "tracer/supervisor/control/copy_safety.h"

#include <sys/mman.h>

#include "tracer/base/headroom.h"
#include "tracer/base/pagemap.h"
#include "tracer/base/procfs.h"
#include "tracer/base/text.h"
#include "tracer/protocol/snapshot.h"
#include "tracer/supervisor/process/space.h"

// A smaller process is checked in about the time that a fork and a second stop would take.
enum { SMALLEST_COPIED = 16 << 20 };
enum { MAX_PAGES_SEARCHED = 1024 };

// A fork may wait for the handler of such a descriptor, which may be a frozen thread.
static bool may_have_userfaultfd(pid_t tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/fd", tid);
	g_autoptr(GDir) descriptors = g_dir_open(path, 0, NULL);
	for (const char *number; descriptors && (number = g_dir_read_name(descriptors));) {
		g_autofree char *name = g_strconcat("fd/", number, NULL);
		g_autofree char *file = proc_read_link(tid, name);
		if (g_strcmp0(file, "anon_inode:[userfaultfd]") == 0)
			return true;
	}
	return !descriptors;
}

bool forks_into_own_namespace(pid_t tid)
{
	g_autofree char *own = proc_read_link(tid, "ns/pid");
	g_autofree char *children = proc_read_link(tid, "ns/pid_for_children");
	return g_strcmp0(own, children) == 0;
}

static uint64_t headroom_of(pid_t tid)
{
	g_autofree char *membership = proc_read(tid, "cgroup", NULL);
	g_autofree char *meminfo = NULL;
	g_autofree char *overcommit = NULL;
	if (!g_file_get_contents("/proc/meminfo", &meminfo, NULL, NULL) ||
	    !g_file_get_contents("/proc/sys/vm/overcommit_memory", &overcommit, NULL, NULL))
		return 0;
	uint64_t in_cgroup = cgroup_headroom(membership, "/sys/fs/cgroup");
	uint64_t on_machine = machine_headroom(meminfo, overcommit);
	return MIN(in_cgroup, on_machine);
}

// The process may write to every page while the copy lasts, and may grow a little too. Memory that
// is locked, pinned or in huge pages of the reserved kind must not come to be shared.
uint64_t copy_cost(const struct space *space, uint64_t promised)
{
	pid_t tid = space_live_tid(space);
	g_autofree char *status = proc_read(tid, "status", NULL);
	uint64_t size = (text_labelled_number(status, "RssAnon:") +
			 text_labelled_number(status, "VmSwap:")) *
			1024;
	uint64_t cost = size + size / 4 + text_labelled_number(status, "VmPTE:") * 1024;
	if (size < SMALLEST_COPIED || text_labelled_number(status, "VmLck:") ||
	    text_labelled_number(status, "VmPin:") ||
	    text_labelled_number(status, "HugetlbPages:") || headroom_of(tid) < promised + cost ||
	    may_have_userfaultfd(tid))
		return 0;
	return cost;
}

struct page_search {
	const struct space *space;
	size_t pages;
	bool is_plain;
};

static bool search_page(uint64_t address, G_GNUC_UNUSED uint64_t state, void *context)
{
	struct page_search *search = context;
	uint64_t words[HEAP_PAGE_SIZE / sizeof(uint64_t)];
	size_t count = space_read(search->space, address, words, sizeof(words)) / sizeof(*words);
	search->is_plain = ++search->pages <= MAX_PAGES_SEARCHED;
	for (size_t i = 0; search->is_plain && i < count; i++) {
		const struct mapping *target =
			words[i] ? maps_mapping_at(search->space->maps, words[i]) : NULL;
		search->is_plain = !target || !(target->protection & PROT_WRITE);
	}
	return search->is_plain;
}

static void search_mapping(struct page_search *search, int pagemap, const struct mapping *mapping)
{
	if (!pagemap_each(pagemap, (struct range){ mapping->start, mapping->end },
			  PAGEMAP_PRESENT | PAGEMAP_SWAPPED, search_page, search))
		search->is_plain = false;
}

bool shared_memory_is_plain(const struct space *space, const GArray *mappings, int pagemap)
{
	struct page_search search = { space, .is_plain = true };
	for (guint i = 0; search.is_plain && i < mappings->len; i++) {
		const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
		if (mapping->shared && mapping->protection & PROT_WRITE &&
		    !mapping_is_device(mapping))
			search_mapping(&search, pagemap, mapping);
	}
	return search.is_plain;
}

static bool find_written_page(uint64_t address, uint64_t state, void *found)
{
	if (!(state & PAGEMAP_FILE))
		*(uint64_t *)found = address;
	return state & PAGEMAP_FILE;
}

static uint64_t first_written_page(int pagemap, struct range range)
{
	uint64_t found = 0;
	pagemap_each(pagemap, range, PAGEMAP_PRESENT | PAGEMAP_SWAPPED, find_written_page, &found);
	return found;
}

// A mapping is left out whole or not at all, so one page tells. smaps would say so too, but takes
// as long as the fork.
bool missing_memory_is_plain(const struct space *space, const GArray *mappings, int pagemap,
			     int copy_pagemap)
{
	struct page_search search = { space, .is_plain = true };
	for (guint i = 0; search.is_plain && i < mappings->len; i++) {
		const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
		bool may_be_written = mapping->protection & PROT_WRITE ||
				      (mapping->protection && !mapping->inode);
		if (mapping->shared || !may_be_written || mapping_is_device(mapping))
			continue;
		uint64_t page =
			first_written_page(pagemap, (struct range){ mapping->start, mapping->end });
		if (page && !first_written_page(copy_pagemap, (struct range){ page, page + 1 }))
			search_mapping(&search, pagemap, mapping);
	}
	return search.is_plain;
}

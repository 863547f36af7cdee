// Sums the threads' counters of accessors, and keeps those of translations that are gone.
#include "tracer/supervisor/counters/accessor_readout.h"

#include <fcntl.h>
#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/supervisor/counters/readout.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/frames.h"
#include "tracer/supervisor/process/space.h"

// A JIT compiler makes code at new addresses for ever.
enum { MAX_RETIRED = 1 << 16 };

enum { PROBES_AHEAD = 16 };

struct retired_accessor {
	struct probe probe;
	uint64_t count;
};

struct accessor_sums {
	uint64_t *counts;
	size_t length;
};

static void add_counts(void *context, int64_t gs_offset, const uint64_t *words, size_t count)
{
	const struct accessor_sums *sums = context;
	for (size_t i = 0; i < count; i++) {
		size_t accessor = (accessor_offset(0) - gs_offset) / sizeof(*words) - i;
		if (words[i] && accessor < sums->length)
			sums->counts[accessor] += words[i];
	}
}

static int64_t lowest_counter(const GArray *probes)
{
	return accessor_offset(probes->len) & -HEAP_PAGE_SIZE;
}

// Returns a count for each probe.
static uint64_t *read_counts(struct space *space, int pagemap_fd, const GArray *probes)
{
	struct accessor_sums sums = { g_new0(uint64_t, probes->len + 1), probes->len };
	visit_counters(space, pagemap_fd, lowest_counter(probes), SHADOW_DIRECTORY, add_counts,
		       &sums);
	return sums.counts;
}

// A member's own counter lacks the times that its head counted for it.
static uint64_t count_of(const GArray *probes, const uint64_t *counts, size_t index)
{
	const struct probe *probe = &g_array_index(probes, struct probe, index);
	if (probe->member_count)
		return 0;
	return counts[index] + (probe->member_number ? counts[index - probe->member_number] : 0);
}

static void list_accessor(struct space *space, GArray *accessors, const struct probe *probe,
			  uint64_t count)
{
	struct accessor accessor = {
		frame_of_instruction(space, probe->module, probe->offset),
		probe->load ? count : 0,
		probe->store ? count : 0,
		probe->instruction,
		probe->is_repeated ? string_discount(count, probe->width) : 0,
	};
	g_array_append_val(accessors, accessor);
}

GArray *read_accessors(struct space *space, int pagemap_fd)
{
	const GArray *probes = space->agent->cache->probes;
	GArray *accessors = g_array_new(false, false, sizeof(struct accessor));
	g_autofree uint64_t *counts = read_counts(space, pagemap_fd, probes);
	for (size_t i = 0; i < probes->len; i++) {
		const struct probe *ahead = &g_array_index(probes, struct probe,
							   MIN(i + PROBES_AHEAD, probes->len - 1));
		prefetch_frame_of_instruction(space, ahead->module, ahead->offset);
		uint64_t count = count_of(probes, counts, i);
		if (count)
			list_accessor(space, accessors, &g_array_index(probes, struct probe, i),
				      count);
	}
	GHashTable *table = space->agent->retired_accessors;
	g_autoptr(GList) retired = table ? g_hash_table_get_keys(table) : NULL;
	for (const GList *item = retired; item; item = item->next) {
		const struct retired_accessor *accessor = item->data;
		list_accessor(space, accessors, &accessor->probe, accessor->count);
	}
	return accessors;
}

static guint hash_probe(const void *pointer)
{
	const struct probe *probe = pointer;
	return probe->offset ^ probe->module << 24;
}

// A report has one row for each address, whatever instructions have lain there.
static gboolean counts_alike(const void *left, const void *right)
{
	const struct probe *a = left, *b = right;
	return a->offset == b->offset && a->module == b->module && a->load == b->load &&
	       a->store == b->store && a->width == b->width && a->is_repeated == b->is_repeated;
}

static void add_retired(GHashTable *table, const struct probe *probe, uint64_t count)
{
	struct retired_accessor *known = g_hash_table_lookup(table, probe);
	if (known)
		known->count += count;
	else
		g_hash_table_add(table, g_memdup2(&(struct retired_accessor){ *probe, count },
						  sizeof(*known)));
}

static int by_falling_count(const void *left, const void *right)
{
	const struct retired_accessor *a = left, *b = right;
	return (a->count < b->count) - (a->count > b->count);
}

static void keep_busiest(struct space *space, GHashTable *table)
{
	if (g_hash_table_size(table) <= 2 * MAX_RETIRED)
		return;
	g_autoptr(GList) all = g_list_sort(g_hash_table_get_keys(table), by_falling_count);
	for (const GList *item = g_list_nth(all, MAX_RETIRED); item; item = item->next)
		g_hash_table_remove(table, item->data);
	space_note(space, false,
		   "It replaced so much code that the least busy instructions are no longer "
		   "listed. The counts of pages and sites are whole.");
}

static void clear_counters(struct space *space, const GArray *probes, const uint64_t *counts)
{
	static const uint8_t zeros[HEAP_PAGE_SIZE];
	int64_t cleared = 0;
	for (uint32_t i = 0; i < probes->len; i++) {
		int64_t page = accessor_offset(i) & -HEAP_PAGE_SIZE;
		if (!counts[i] || page == cleared)
			continue;
		for (uint32_t area = 0; area < space->agent->areas->len; area++) {
			uint8_t bytes[HEAP_PAGE_SIZE];
			uint64_t address = gs_base_of(space->agent->base, area) + page;
			// Writing to a page that this thread has not touched would give it memory.
			if (space_read(space, address, bytes, sizeof(bytes)) &&
			    memcmp(bytes, zeros, sizeof(bytes)) != 0)
				space_write(space, address, zeros, sizeof(zeros));
		}
		cleared = page;
	}
}

void retire_accessors(struct space *space, const GArray *probes)
{
	struct agent_link *link = space->agent;
	if (!link->counts_accesses)
		return;
	if (!link->retired_accessors)
		link->retired_accessors =
			g_hash_table_new_full(hash_probe, counts_alike, g_free, NULL);
	int pagemap_fd = proc_open(space_live_tid(space), "pagemap", O_RDONLY);
	g_autofree uint64_t *counts = read_counts(space, pagemap_fd, probes);
	if (pagemap_fd >= 0)
		close(pagemap_fd);
	for (size_t i = 0; i < probes->len; i++) {
		uint64_t count = count_of(probes, counts, i);
		if (count)
			add_retired(link->retired_accessors,
				    &g_array_index(probes, struct probe, i), count);
	}
	clear_counters(space, probes, counts);
	keep_busiest(space, link->retired_accessors);
}

// Reads which pages are resident from /proc/PID/pagemap, which does not hold the process up.
#include "tracer/command/memory/resident_pages.h"

#include <stdlib.h>
#include <unistd.h>

#include "tracer/base/bisect.h"
#include "tracer/base/pagemap.h"
#include "tracer/base/procfs.h"
#include "tracer/base/ranges.h"
#include "tracer/base/text.h"

// A page that is only read is the kernel's page of zeros, which RSS leaves out. The page map shows
// it like one shared with a fork, so only smaps can tell. That is slow, and a few do not matter.
enum { DOUBTFUL_PAGES_IGNORED = 32 };

struct reader {
	struct resident_pages *pages;
	const struct snapshot *snapshot;
	char *smaps; // Read on first need.
	const char *smaps_at; // Mappings are looked up in order of address.
	GArray *doubtful; // The addresses in the current mapping that may be the page of zeros.
	uint64_t present; // How many of its pages are present.
};

static struct resident_page *table_for(struct resident_pages *pages, uint64_t address)
{
	uint64_t *number = map_insert(&pages->table_numbers, address / TABLE_SPAN);
	if (!*number) {
		g_ptr_array_add(pages->tables, g_new0(struct resident_page, PAGES_PER_TABLE));
		*number = pages->tables->len;
		ranges_add(pages->spans, address & -(uint64_t)TABLE_SPAN,
			   (address | (TABLE_SPAN - 1)) + 1);
	}
	return pages->tables->pdata[*number - 1];
}

static bool note_page(uint64_t address, uint64_t state, void *context)
{
	struct reader *reader = context;
	struct resident_page *page =
		&table_for(reader->pages, address)[address % TABLE_SPAN / HEAP_PAGE_SIZE];
	page->use = PAGE_UNKNOWN;
	reader->present++;
	if (!(state & (PAGEMAP_EXCLUSIVE | PAGEMAP_FILE)))
		g_array_append_val(reader->doubtful, address);
	return true;
}

// Returns the mapping's resident pages by smaps, or UINT64_MAX if it has been unmapped since. A
// process that runs on may also have extended it, which only raises the count.
static uint64_t true_page_count(struct reader *reader, const struct mapping *mapping)
{
	if (!reader->smaps)
		reader->smaps_at = reader->smaps = proc_read(reader->snapshot->tid, "smaps", NULL);
	uint64_t count = UINT64_MAX;
	for (const char *line = reader->smaps_at, *next; (next = strchr(line, '\n'));
	     line = next + 1) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 16);
		if (*rest != '-' || strtoull(rest + 1, NULL, 16) <= mapping->start)
			continue;
		reader->smaps_at = line;
		if (start >= mapping->end)
			break;
		count = (count == UINT64_MAX ? 0 : count) +
			text_labelled_number(line, "Rss:") * 1024 / HEAP_PAGE_SIZE;
	}
	return count;
}

static bool begins_with_zeros(const struct reader *reader, uint64_t address)
{
	uint64_t words[32], zeros[G_N_ELEMENTS(words)] = { 0 };
	return pread(reader->snapshot->memory_fd, words, sizeof(words), (off_t)address) ==
		       sizeof(words) &&
	       memcmp(words, zeros, sizeof(words)) == 0;
}

// smaps tells only how many of the doubtful pages are zeros, so the first that look so are taken.
static void drop_zero_pages(struct reader *reader, const struct mapping *mapping)
{
	const GArray *doubtful = reader->doubtful;
	if (doubtful->len <= DOUBTFUL_PAGES_IGNORED || mapping_is_device(mapping))
		return;
	uint64_t resident = true_page_count(reader, mapping);
	if (resident >= reader->present || reader->present - resident <= DOUBTFUL_PAGES_IGNORED)
		return;
	for (guint i = 0; i < doubtful->len && reader->present > resident; i++) {
		uint64_t address = g_array_index(doubtful, uint64_t, i);
		if (begins_with_zeros(reader, address)) {
			resident_page_at(reader->pages, address)->use = PAGE_ABSENT;
			reader->present--;
		}
	}
}

bool resident_pages_read(struct resident_pages *pages, const struct snapshot *snapshot)
{
	*pages = (struct resident_pages){ .tables = g_ptr_array_new_with_free_func(g_free),
					  .spans = ranges_new() };
	g_autoptr(GArray) doubtful = g_array_new(false, false, sizeof(uint64_t));
	struct reader reader = { pages, snapshot, .doubtful = doubtful };
	bool is_alive = true;
	for (size_t i = 0; is_alive && i < snapshot->mapping_count; i++) {
		const struct mapping *mapping = &snapshot->mappings[i];
		// Reservations can span terabytes. The kernel's own pages have no entries.
		if (!mapping->protection || g_str_has_prefix(mapping->name, "[vsyscall"))
			continue;
		reader.present = 0;
		g_array_set_size(doubtful, 0);
		is_alive = pagemap_each(snapshot->pagemap_fd,
					(struct range){ mapping->start, mapping->end },
					PAGEMAP_PRESENT, note_page, &reader);
		drop_zero_pages(&reader, mapping);
	}
	g_free(reader.smaps);
	ranges_normalize(pages->spans);
	return is_alive;
}

void resident_pages_clear(struct resident_pages *pages)
{
	map_clear(&pages->table_numbers);
	g_ptr_array_unref(pages->tables);
	g_array_unref(pages->spans);
}

// A range may be vast, if the program has overwritten its record, so a gap is crossed in one step.
static uint64_t end_of_gap(const struct resident_pages *pages, uint64_t address)
{
	const GArray *spans = pages->spans;
	if (!spans->len)
		return UINT64_MAX;
	size_t next = address < range_at(spans, 0).start
			      ? 0
			      : LAST_UP_TO(spans, struct range, start, address) + 1;
	return next < spans->len ? range_at(spans, next).start - 1 : UINT64_MAX;
}

bool resident_pages_next(const struct resident_pages *pages, struct page_walk *walk)
{
	for (struct range *rest = &walk->rest; rest->start < rest->end;) {
		uint64_t at = rest->start;
		walk->page = resident_page_at(pages, at);
		bool has_table = walk->page || map_find(&pages->table_numbers, at / TABLE_SPAN);
		uint64_t last = has_table ? at | (HEAP_PAGE_SIZE - 1) : end_of_gap(pages, at);
		rest->start = MIN(last, rest->end - 1) + 1;
		walk->part = (struct range){ at, rest->start };
		if (walk->page)
			return true;
	}
	return false;
}

void resident_pages_claim(struct resident_pages *pages, struct range range, enum page_use use)
{
	for (struct page_walk walk = { .rest = range }; resident_pages_next(pages, &walk);) {
		if (walk.page->use == PAGE_UNKNOWN)
			walk.page->use = use;
	}
}

// Reads a process's memory through a window, leaving out the pages that it has never touched.
#include "tracer/inspect/scanner.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tracer/base/error.h"
#include "tracer/base/pagemap.h"
#include "tracer/base/ranges.h"
#include "tracer/inspect/shared_pages.h"
#include "tracer/protocol/event.h"

enum { WINDOW_PAGES = 64, PAGEMAP_PAGES = 1024, WORD = sizeof(uint64_t) };

#define PAGE_MASK (-(uint64_t)HEAP_PAGE_SIZE)

struct scanner {
	const struct snapshot *snapshot;
	GArray *safe; // The mappings that may be read.
	GArray *shared; // Those of them that are shared and writable.
	struct shared_pages shared_pages;
	struct range window; // What `words` holds.
	struct range mapped; // What `pagemap` describes.
	bool read_something;
	bool gone;
	int last_error;
	uint64_t words[WINDOW_PAGES * HEAP_PAGE_SIZE / WORD];
	uint64_t pagemap[PAGEMAP_PAGES];
};

struct scanner *scanner_new(const struct snapshot *snapshot)
{
	struct scanner *scanner = g_new0(struct scanner, 1);
	scanner->snapshot = snapshot;
	scanner->safe = ranges_new();
	scanner->shared = ranges_new();
	for (size_t i = 0; i < snapshot->mapping_count; i++) {
		const struct mapping *mapping = &snapshot->mappings[i];
		if (mapping_is_device(mapping))
			continue;
		ranges_add(scanner->safe, mapping->start, mapping->end);
		if (mapping->shared && mapping->protection & PROT_WRITE)
			ranges_add(scanner->shared, mapping->start, mapping->end);
	}
	return scanner;
}

void scanner_free(struct scanner *scanner)
{
	g_array_unref(scanner->safe);
	g_array_unref(scanner->shared);
	shared_pages_clear(&scanner->shared_pages);
	g_free(scanner);
}

void scanner_absorb(struct scanner *scanner, struct scanner *other)
{
	scanner->read_something |= other->read_something;
	scanner->gone |= other->gone;
	scanner->last_error = scanner->last_error ?: other->last_error;
	scanner_free(other);
}

// Where the kernel does not tell, a page is worth reading.
static uint64_t page_state(struct scanner *scanner, uint64_t page)
{
	if (page < scanner->mapped.start || page >= scanner->mapped.end) {
		ssize_t size =
			pread(scanner->snapshot->pagemap_fd, scanner->pagemap,
			      sizeof(scanner->pagemap), (off_t)(page / HEAP_PAGE_SIZE * WORD));
		for (ssize_t i = MAX(size, 0) / WORD; i < PAGEMAP_PAGES; i++)
			scanner->pagemap[i] = PAGEMAP_SWAPPED;
		scanner->mapped =
			(struct range){ page, page + (uint64_t)PAGEMAP_PAGES * HEAP_PAGE_SIZE };
	}
	return scanner->pagemap[(page - scanner->mapped.start) / HEAP_PAGE_SIZE];
}

static size_t read_memory(struct scanner *scanner, uint64_t address, void *ret, size_t size)
{
	ssize_t count = pread(scanner->snapshot->memory_fd, ret, size, (off_t)address);
	scanner->read_something |= count > 0;
	scanner->gone |= count == 0;
	if (count < 0)
		scanner->last_error = errno;
	return (size_t)MAX(count, 0);
}

// Over twice as fast as the file, but it refuses pages that the process itself cannot read, and
// would give the process its own copy of each page that it shares with a fork.
static bool read_exclusive_pages(struct scanner *scanner, struct range pages)
{
	size_t size = pages.end - pages.start;
	// NOLINTNEXTLINE(performance-no-int-to-ptr): for the kernel.
	struct iovec from = { (void *)pages.start, size }, to = { scanner->words, size };
	bool is_read =
		process_vm_readv(scanner->snapshot->tid, &to, 1, &from, 1, 0) == (ssize_t)size;
	scanner->read_something |= is_read;
	return is_read;
}

static bool is_touched(struct scanner *scanner, uint64_t page)
{
	return page_state(scanner, page) & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED);
}

// Reads the touched pages from `page` on. Returns false if there is none there.
static bool move_window(struct scanner *scanner, uint64_t page, uint64_t limit)
{
	uint64_t end = page, common = PAGEMAP_EXCLUSIVE;
	for (; end < limit && end - page < sizeof(scanner->words); end += HEAP_PAGE_SIZE) {
		uint64_t state = page_state(scanner, end);
		if (!(state & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED)))
			break;
		common &= state;
	}
	if (end == page)
		return false;
	scanner->window = (struct range){ page, end };
	if (!common || !read_exclusive_pages(scanner, scanner->window))
		scanner->window.end = page + read_memory(scanner, page, scanner->words, end - page);
	return scanner->window.end > page;
}

// Returns where the scan goes on: at `address`, if it has moved the window there.
static uint64_t pass_absent_pages(struct scanner *scanner, uint64_t address)
{
	uint64_t page = address & PAGE_MASK;
	struct range absent = { page, page + HEAP_PAGE_SIZE };
	if (!scanner->shared->len || !ranges_contain(scanner->shared, page))
		return absent.end;
	const struct mapping *mapping = snapshot_mapping_at(scanner->snapshot, page);
	while (absent.end < MIN(mapping->end, page + sizeof(scanner->words)) &&
	       !is_touched(scanner, absent.end))
		absent.end += HEAP_PAGE_SIZE;
	scanner->window = (struct range){ 0 };
	enum shared_read outcome = shared_pages_read(&scanner->shared_pages, scanner->snapshot,
						     mapping, &absent, scanner->words);
	if (outcome == SHARED_READ ||
	    (outcome == SHARED_UNOPENED &&
	     read_memory(scanner, page, scanner->words, HEAP_PAGE_SIZE) == HEAP_PAGE_SIZE))
		scanner->window =
			(struct range){ page, outcome == SHARED_READ ? absent.end
								     : page + HEAP_PAGE_SIZE };
	return scanner->window.end ? address : absent.end;
}

void scanner_scan(struct scanner *scanner, struct range range, scanner_visit *visit, void *context)
{
	uint64_t address = (range.start + WORD - 1) & -(uint64_t)WORD;
	uint64_t end = range.end & -(uint64_t)WORD;
	struct range safe = { 0 };
	while (address < end && !scanner->gone) {
		if (address >= scanner->window.start && address < scanner->window.end) {
			uint64_t stop = MIN(end, scanner->window.end);
			visit(context, address,
			      scanner->words + (address - scanner->window.start) / WORD,
			      (stop - address) / WORD);
			address = stop;
		} else if (address >= safe.end) {
			guint next = ranges_seek(scanner->safe, address);
			if (next == scanner->safe->len)
				return;
			safe = range_at(scanner->safe, next);
			address = MAX(address, safe.start);
		} else if (!move_window(scanner, address & PAGE_MASK, safe.end)) {
			address = pass_absent_pages(scanner, address);
		}
	}
}

bool scanner_read(struct scanner *scanner, uint64_t address, void *ret, size_t size)
{
	return ranges_contain(scanner->safe, address) &&
	       ranges_contain(scanner->safe, address + size - 1) &&
	       read_memory(scanner, address, ret, size) == size;
}

void scanner_add_touched(struct scanner *scanner, struct range range, GArray *set)
{
	for (uint64_t page = range.start & PAGE_MASK; page < range.end; page += HEAP_PAGE_SIZE) {
		if (is_touched(scanner, page))
			ranges_add(set, MAX(page, range.start),
				   MIN(page + HEAP_PAGE_SIZE, range.end));
	}
}

bool scanner_check(const struct scanner *scanner, GError **error)
{
	if (scanner->gone)
		return fail(error, "the process ended during the leak check");
	if (scanner->read_something)
		return true;
	errno = scanner->last_error ? scanner->last_error : ESRCH;
	return fail_errno(error, "cannot read the process's memory to check for leaks");
}

static int compare_with_mapping(const void *key, const void *element)
{
	uint64_t address = *(const uint64_t *)key;
	const struct mapping *mapping = element;
	return (address >= mapping->end) - (address < mapping->start);
}

const struct mapping *snapshot_mapping_at(const struct snapshot *snapshot, uint64_t address)
{
	return bsearch(&address, snapshot->mappings, snapshot->mapping_count,
		       sizeof(*snapshot->mappings), compare_with_mapping);
}

bool is_break_heap(const struct mapping *mapping)
{
	return mapping && g_str_equal(mapping->name, "[heap]");
}

bool is_private_anonymous(const struct mapping *mapping)
{
	return mapping->protection == (PROT_READ | PROT_WRITE) && !mapping->shared &&
	       (!*mapping->name || g_str_has_prefix(mapping->name, "[anon:"));
}

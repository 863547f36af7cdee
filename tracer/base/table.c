// Allocates large zeroed tables.
#include "tracer/base/table.h"

#include <glib.h>
#include <stdint.h>
#include <sys/mman.h>

enum { HUGE_PAGE_SIZE = 2 << 20 };

// Applies `advice` to the huge pages that lie wholly in the table.
static void advise(char *table, size_t size, int advice)
{
	size_t lead = -(uintptr_t)table % HUGE_PAGE_SIZE;
	if (size >= lead + HUGE_PAGE_SIZE)
		madvise(table + lead, (size - lead) & -(size_t)HUGE_PAGE_SIZE, advice);
}

void *table_alloc(size_t count, size_t size)
{
	char *table = g_malloc0_n(MAX(count, 1), size);
	advise(table, count * size, MADV_HUGEPAGE);
	return table;
}

void table_discard(void *table, size_t size)
{
	advise(table, size, MADV_DONTNEED);
}

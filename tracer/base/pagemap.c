// Walks a process's page map in batches.
#include "tracer/base/pagemap.h"

#include <glib.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, BATCH = 2048 };

bool pagemap_each(int fd, struct range range, uint64_t wanted, page_visitor *visit, void *context)
{
	uint64_t states[BATCH], end = (range.end + PAGE_BYTES - 1) / PAGE_BYTES;
	for (uint64_t first = range.start / PAGE_BYTES; first < end; first += BATCH) {
		size_t count = MIN(end - first, BATCH), size = count * sizeof(*states);
		if (pread(fd, states, size, (off_t)(first * sizeof(*states))) != (ssize_t)size)
			return false;
		for (size_t i = 0; i < count; i++) {
			if (states[i] & wanted &&
			    !visit((first + i) * PAGE_BYTES, states[i], context))
				return true;
		}
	}
	return true;
}

static bool add_page(G_GNUC_UNUSED uint64_t address, G_GNUC_UNUSED uint64_t state, void *bytes)
{
	*(uint64_t *)bytes += PAGE_BYTES;
	return true;
}

uint64_t pagemap_present_bytes(int fd, struct range range)
{
	uint64_t bytes = 0;
	pagemap_each(fd, range, PAGEMAP_PRESENT, add_page, &bytes);
	return bytes;
}

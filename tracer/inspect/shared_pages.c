// Opens the file behind a shared mapping, and reads the parts of it that hold data.
#include "tracer/inspect/shared_pages.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tracer/protocol/event.h"
#include "unwind/elf_file.h"

// A mapping with more data than this is a database, not a place for pointers.
enum { MOST_DATA = 256 << 20, LARGEST_UNOPENED = 1 << 20, STAT_BLOCK_SIZE = 512 };

// Only a privileged tracer may follow the first path, and the second needs the file's name.
static int open_backing_file(pid_t tid, const struct mapping *mapping)
{
	g_autofree char *direct = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid,
						  mapping->start, mapping->end);
	g_autofree char *named = g_strdup_printf("/proc/%d/root%s", tid, mapping->name);
	int fd = open_regular_file(direct);
	if (fd >= 0)
		return fd;
	struct stat status;
	bool is_same = stat(named, &status) == 0 && status.st_ino == mapping->inode;
	return is_same ? open_regular_file(named) : -1;
}

static bool is_too_large(int fd, const struct mapping *mapping)
{
	struct stat status;
	return mapping->end - mapping->start > MOST_DATA &&
	       (fstat(fd, &status) != 0 || status.st_blocks > MOST_DATA / STAT_BLOCK_SIZE);
}

enum shared_read shared_pages_read(struct shared_pages *pages, const struct snapshot *snapshot,
				   const struct mapping *mapping, struct range *range, void *ret)
{
	if (pages->mapping != mapping) {
		shared_pages_clear(pages);
		*pages =
			(struct shared_pages){ mapping, open_backing_file(snapshot->tid, mapping) };
		if (pages->fd >= 0 && is_too_large(pages->fd, mapping))
			close(g_steal_fd(&pages->fd));
	}
	if (pages->fd < 0)
		return mapping->end - mapping->start <= LARGEST_UNOPENED ? SHARED_UNOPENED
									 : SHARED_SKIP;
	off_t position = (off_t)(mapping->file_offset + range->start - mapping->start);
	off_t data = lseek(pages->fd, position, SEEK_DATA);
	if (data < 0 && errno == ENXIO)
		return SHARED_SKIP;
	if (data >= position + HEAP_PAGE_SIZE) {
		range->end = MIN(range->end, range->start + ((data - position) & -HEAP_PAGE_SIZE));
		return SHARED_SKIP;
	}
	memset(ret, 0, range->end - range->start);
	return pread(pages->fd, ret, range->end - range->start, position) > 0 ? SHARED_READ
									      : SHARED_SKIP;
}

void shared_pages_clear(struct shared_pages *pages)
{
	if (pages->mapping && pages->fd >= 0)
		close(pages->fd);
	*pages = (struct shared_pages){ NULL, -1 };
}

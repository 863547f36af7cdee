// Maps the header of each pool once, and listens to its bell.
#include "tracer/command/collect/pool_view.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tracer/protocol/doorbell.h"

struct pool_view {
	struct pool_views *views;
	ino_t inode;
	int fd;
	struct pool_header *header;
	struct doorbell *doorbell;
};

void pool_views_init(struct pool_views *views, int wake_fd)
{
	*views = (struct pool_views){ g_hash_table_new(NULL, NULL), wake_fd };
}

void pool_views_clear(struct pool_views *views)
{
	g_hash_table_unref(views->by_inode);
}

void pool_views_set_polling(struct pool_views *views, bool polling)
{
	GHashTableIter iterator;
	g_hash_table_iter_init(&iterator, views->by_inode);
	for (struct pool_view *view; g_hash_table_iter_next(&iterator, NULL, (void **)&view);)
		store_release(&view->header->records.watched, polling);
}

void *pool_view_map(const struct pool_view *view, uint64_t offset, uint64_t size)
{
	void *memory =
		view ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, view->fd, (off_t)offset)
		     : MAP_FAILED;
	return memory == MAP_FAILED ? NULL : memory;
}

struct pool_view *pool_view_open(struct pool_views *views, int fd)
{
	struct stat file;
	if (fd < 0 || fstat(fd, &file) != 0)
		return NULL;
	struct pool_view *known =
		g_hash_table_lookup(views->by_inode, GSIZE_TO_POINTER(file.st_ino));
	struct pool_view view = { .views = views, .inode = file.st_ino, .fd = fd };
	view.header = known ? NULL : pool_view_map(&view, 0, POOL_HEADER_SIZE);
	if (!view.header) {
		close(fd);
		return known ? g_rc_box_acquire(known) : NULL;
	}
	view.doorbell = doorbell_create(&view.header->records, views->wake_fd);
	known = g_rc_box_dup(sizeof(view), &view);
	g_hash_table_insert(views->by_inode, GSIZE_TO_POINTER(view.inode), known);
	return known;
}

static void close_view(void *pointer)
{
	struct pool_view *view = pointer;
	g_hash_table_remove(view->views->by_inode, GSIZE_TO_POINTER(view->inode));
	doorbell_destroy(view->doorbell);
	munmap(view->header, POOL_HEADER_SIZE);
	close(view->fd);
}

void pool_view_release(struct pool_view *view)
{
	if (view)
		g_rc_box_release_full(view, close_view);
}

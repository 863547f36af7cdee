// Maps the header of each file once, and listens to its bell.
#include "tracer/command/collect/channel_view.h"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tracer/protocol/doorbell.h"

struct channel_view {
	struct channel_views *views;
	ino_t inode;
	int fd;
	struct channel_file_header *header;
	struct doorbell *doorbell;
};

void channel_views_init(struct channel_views *views, int wake_fd)
{
	*views = (struct channel_views){ g_hash_table_new(NULL, NULL), wake_fd };
}

void channel_views_clear(struct channel_views *views)
{
	g_hash_table_unref(views->by_inode);
}

void channel_views_set_polling(struct channel_views *views, bool polling)
{
	GHashTableIter iterator;
	g_hash_table_iter_init(&iterator, views->by_inode);
	for (struct channel_view *view; g_hash_table_iter_next(&iterator, NULL, (void **)&view);)
		store_release(&view->header->records.watched,
			      polling ? BELL_POLLED : BELL_UNWATCHED);
}

void *channel_view_map(const struct channel_view *view, uint64_t offset, uint64_t size)
{
	void *memory =
		view ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, view->fd, (off_t)offset)
		     : MAP_FAILED;
	return memory == MAP_FAILED ? NULL : memory;
}

// Should no doorbell's thread start, the command's own timeout still brings it round.
static void wake_command(void *views)
{
	eventfd_write(((struct channel_views *)views)->wake_fd, 1);
}

struct channel_view *channel_view_open(struct channel_views *views, int fd)
{
	struct stat file;
	if (fd < 0 || fstat(fd, &file) != 0)
		return NULL;
	struct channel_view *known =
		g_hash_table_lookup(views->by_inode, GSIZE_TO_POINTER(file.st_ino));
	struct channel_view view = { .views = views, .inode = file.st_ino, .fd = fd };
	view.header = known ? NULL : channel_view_map(&view, 0, CHANNEL_FILE_HEADER_SIZE);
	if (!view.header) {
		close(fd);
		return known ? g_rc_box_acquire(known) : NULL;
	}
	view.doorbell = doorbell_create(&view.header->records, wake_command, views);
	known = g_rc_box_dup(sizeof(view), &view);
	g_hash_table_insert(views->by_inode, GSIZE_TO_POINTER(view.inode), known);
	return known;
}

static void close_view(void *pointer)
{
	struct channel_view *view = pointer;
	g_hash_table_remove(view->views->by_inode, GSIZE_TO_POINTER(view->inode));
	doorbell_destroy(view->doorbell);
	munmap(view->header, CHANNEL_FILE_HEADER_SIZE);
	close(view->fd);
}

void channel_view_release(struct channel_view *view)
{
	if (view)
		g_rc_box_release_full(view, close_view);
}

// Queues what is written to pipes, sockets and terminals, and drains each on its own thread.
#include "tracer/command/output/backlog.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tracer/base/for_each.h"
#include "tracer/base/write_all.h"

enum { CAPACITY = 32 << 20, PATIENCE = G_USEC_PER_SEC };

struct backlog {
	int fd;
	char *name;
	struct stat file;
	bool can_block; // Otherwise it never gets a thread.
	GThread *thread;

	GMutex lock; // It guards the fields below.
	GCond changed;
	GQueue parts; // Each is a GBytes.
	size_t size; // This much is not yet written.
	size_t ceiling; // Above this size, a write waits.
	gint64 waited; // It has waited this long for the reader since tracing ended.
	int error;
	bool closing;
};

struct backlogs {
	GPtrArray *all; // The first is that of stderr.
};

// A pipe takes PIPE_BUF bytes in one piece, so the program's own output cannot split a line. Small
// pieces also show the progress of a slow reader.
static size_t piece_size(const char *data, size_t size)
{
	if (size <= PIPE_BUF)
		return size;
	const char *newline = memrchr(data, '\n', PIPE_BUF);
	return newline ? (size_t)(newline + 1 - data) : PIPE_BUF;
}

static void write_part(struct backlog *backlog, GBytes *part)
{
	size_t left;
	for (const char *data = g_bytes_get_data(part, &left); left > 0;) {
		size_t size = piece_size(data, left);
		int error = backlog_error(backlog);
		if (!error && !write_all(backlog->fd, data, size))
			error = errno;
		data += size;
		left -= size;
		g_mutex_lock(&backlog->lock);
		backlog->error = error;
		backlog->size -= size;
		g_mutex_unlock(&backlog->lock);
	}
	g_bytes_unref(part);
}

// Returns NULL once the backlog is closing and nothing is left.
static GBytes *await_part(struct backlog *backlog)
{
	g_mutex_lock(&backlog->lock);
	g_cond_broadcast(&backlog->changed);
	while (g_queue_is_empty(&backlog->parts) && !backlog->closing)
		g_cond_wait(&backlog->changed, &backlog->lock);
	GBytes *part = g_queue_pop_head(&backlog->parts);
	g_mutex_unlock(&backlog->lock);
	return part;
}

static void *run_writer(void *backlog)
{
	for (GBytes *part; (part = await_part(backlog));)
		write_part(backlog, part);
	return NULL;
}

static void unblock_ending_signals(void)
{
	sigset_t ending;
	sigemptyset(&ending);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGTERM);
	sigaddset(&ending, SIGHUP);
	pthread_sigmask(SIG_UNBLOCK, &ending, NULL);
}

// The caller holds the lock. Signals wait a little, or a Ctrl-C too many would cost the report
// although its reader is there.
static void await_reader(struct backlog *backlog, size_t size)
{
	while (backlog->size > size) {
		gint64 start = g_get_monotonic_time();
		g_cond_wait_until(&backlog->changed, &backlog->lock, start + PATIENCE);
		backlog->waited += g_get_monotonic_time() - start;
		if (backlog->waited >= PATIENCE)
			unblock_ending_signals();
	}
}

void backlog_write(struct backlog *backlog, const void *data, size_t size)
{
	g_mutex_lock(&backlog->lock);
	if (backlog->thread) {
		await_reader(backlog, backlog->ceiling);
		backlog->size += size;
		g_queue_push_tail(&backlog->parts, g_bytes_new(data, size));
		g_cond_broadcast(&backlog->changed);
	} else if (!backlog->error && !write_all(backlog->fd, data, size)) {
		backlog->error = errno;
	}
	g_mutex_unlock(&backlog->lock);
}

int backlog_error(struct backlog *backlog)
{
	g_mutex_lock(&backlog->lock);
	int error = backlog->error;
	g_mutex_unlock(&backlog->lock);
	return error;
}

static void finish(struct backlog *backlog)
{
	if (!backlog->thread)
		return;
	g_mutex_lock(&backlog->lock);
	await_reader(backlog, 0);
	backlog->closing = true;
	g_cond_broadcast(&backlog->changed);
	g_mutex_unlock(&backlog->lock);
	g_thread_join(g_steal_pointer(&backlog->thread));
}

static void destroy(void *pointer)
{
	struct backlog *backlog = pointer;
	finish(backlog);
	if (backlog->fd >= 0)
		close(backlog->fd);
	g_mutex_clear(&backlog->lock);
	g_cond_clear(&backlog->changed);
	g_free(backlog->name);
	g_free(backlog);
}

struct backlogs *backlogs_new(void)
{
	struct backlogs *backlogs = g_new(struct backlogs, 1);
	backlogs->all = g_ptr_array_new_with_free_func(destroy);
	backlogs_open(backlogs, STDERR_FILENO, "standard error");
	return backlogs;
}

void backlogs_destroy(struct backlogs *backlogs)
{
	g_ptr_array_unref(backlogs->all);
	g_free(backlogs);
}

struct backlog *backlogs_open(struct backlogs *backlogs, int fd, const char *name)
{
	struct stat file = { 0 };
	bool can_block = fstat(fd, &file) == 0 &&
			 (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode) || isatty(fd));
	for (guint i = 0; can_block && i < backlogs->all->len; i++) {
		struct backlog *old = backlogs->all->pdata[i];
		if (old->file.st_dev == file.st_dev && old->file.st_ino == file.st_ino)
			return old;
	}
	struct backlog *backlog = g_new(struct backlog, 1);
	*backlog = (struct backlog){ .fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1),
				     .name = g_strdup(name),
				     .file = file,
				     .can_block = can_block,
				     .ceiling = SIZE_MAX };
	backlog->error = backlog->fd < 0 ? errno : 0;
	g_mutex_init(&backlog->lock);
	g_cond_init(&backlog->changed);
	g_ptr_array_add(backlogs->all, backlog);
	return backlog;
}

struct backlog *backlogs_stderr(const struct backlogs *backlogs)
{
	return backlogs->all->pdata[0];
}

void backlogs_start(struct backlogs *backlogs)
{
	FOR_EACH (struct backlog *, backlog, backlogs->all) {
		if (backlog->can_block)
			backlog->thread = g_thread_new("backlog", run_writer, backlog);
	}
}

const char *backlogs_find_full(const struct backlogs *backlogs)
{
	FOR_EACH (struct backlog *, backlog, backlogs->all) {
		if (!backlog->thread)
			continue;
		g_mutex_lock(&backlog->lock);
		bool found = backlog->size >= CAPACITY;
		g_mutex_unlock(&backlog->lock);
		if (found)
			return backlog->name;
	}
	return NULL;
}

void backlogs_wind_down(struct backlogs *backlogs)
{
	FOR_EACH (struct backlog *, backlog, backlogs->all) {
		g_mutex_lock(&backlog->lock);
		// The end of a log or trace still fits, so it holds up no other output.
		backlog->ceiling = backlog->size + CAPACITY;
		g_mutex_unlock(&backlog->lock);
	}
}

void backlogs_finish(struct backlogs *backlogs)
{
	for (guint i = 0; i < backlogs->all->len; i++)
		finish(backlogs->all->pdata[i]);
}

// Calls libdebuginfod on a thread for each file.
#include "unwind/download.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

struct download {
	char *build_id;
	GMutex lock;
	GCond changed;
	bool has_ended;
	int fd;
};

static int fetch(const char *build_id)
{
	// The library is loaded on demand: with curl and thirty others it would slow down every
	// start.
	void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);

	if (!library)
		return -1;

	void *(*begin)(void) = dlsym(library, "debuginfod_begin");
	int (*find)(void *client, const char *build_id, int zero_for_hex, char **ret_path) =
		dlsym(library, "debuginfod_find_debuginfo");
	void (*end)(void *client) = dlsym(library, "debuginfod_end");
	void *client = begin();
	int fd = -1;

	if (client) {
		fd = find(client, build_id, 0, NULL);
		end(client);
	}
	dlclose(library);
	return MAX(fd, -1);
}

static void *run_download(void *argument)
{
	struct download *download = argument;
	int fd = fetch(download->build_id);

	g_mutex_lock(&download->lock);
	download->fd = fd;
	download->has_ended = true;
	g_cond_broadcast(&download->changed);
	g_mutex_unlock(&download->lock);
	download_release(download);
	return NULL;
}

struct download *download_start(const char *build_id)
{
	const char *urls = g_getenv("DEBUGINFOD_URLS");

	if (!urls || !*urls || !*build_id)
		return NULL;

	struct download *download = g_atomic_rc_box_new0(struct download);

	download->build_id = g_strdup(build_id);
	download->fd = -1;
	g_mutex_init(&download->lock);
	g_cond_init(&download->changed);

	GThread *thread =
		g_thread_try_new("download", run_download, g_atomic_rc_box_acquire(download), NULL);

	if (thread)
		g_thread_unref(thread);
	else
		run_download(download);
	return download;
}

static void clear_download(void *pointer)
{
	struct download *download = pointer;

	if (download->fd >= 0)
		close(download->fd);
	g_cond_clear(&download->changed);
	g_mutex_clear(&download->lock);
	g_free(download->build_id);
}

void download_release(struct download *download)
{
	if (download)
		g_atomic_rc_box_release_full(download, clear_download);
}

bool download_await(struct download *download, int64_t *patience)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&download->lock);

	while (!download->has_ended && (!patience || *patience > 0)) {
		int64_t start = g_get_monotonic_time();

		g_cond_wait_until(&download->changed, &download->lock,
				  start + (patience ? *patience : G_TIME_SPAN_HOUR));
		if (patience)
			*patience -= g_get_monotonic_time() - start;
	}
	return download->has_ended;
}

int download_open(struct download *download)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&download->lock);

	return fcntl(download->fd, F_DUPFD_CLOEXEC, 0);
}

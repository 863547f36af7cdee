// Usage: service [busy|sandboxed|undumpable|headless]
// A process to attach to. It waits in epoll_wait, fails on EINTR, and answers each one-letter
// command on its input with a line. A busy one also keeps starting threads that allocate.
#include "tests/stress/seccomp.h"
#include <malloc.h>
#include <sys/epoll.h>

enum { BATCH = 10, OLD_SIZE = 4 * PAGE, SHARED_SIZE = 8 << 20 };
void *old_blocks[BATCH];
char *old_array;
void **cache;
static long threads_run;

static void *brief_worker(void *seed)
{
	churn((intptr_t)seed, 30);
	return NULL;
}

static void *spawner(void *arg)
{
	for (;; ADD(threads_run, 1)) {
		join_thread(start_thread(brief_worker, threads_run));
		usleep(200);
	}
}

NOINLINE static void lose_blocks(void)
{
	for (int i = 0; i < BATCH; i++)
		memset(malloc(1000), 0, 1000);
}

// The new entries hang from a block that is older than any attach.
NOINLINE static void grow_cache(void)
{
	for (int i = 0; i < BATCH; i++) {
		void **entry = calloc(1, 2000);
		*entry = *cache;
		*cache = entry;
	}
}

NOINLINE static void wipe_dead_stack(void)
{
	char area[PAGE];
	explicit_bzero(area, sizeof area);
}

static void share_with_child(void)
{
	memset(xmalloc(SHARED_SIZE), 1, SHARED_SIZE);
	if (fork() == 0)
		pause();
}

static void obey(char command)
{
	if (command == 's')
		share_with_child();
	if (command == 'l')
		lose_blocks();
	if (command == 'c')
		churn(0, 100000);
	if (command == 'g')
		grow_cache();
	for (int i = 0; command == 'f' && i < BATCH; i++)
		free(old_blocks[i]);
	for (int i = 0; command == 't' && i < BATCH; i++)
		STORE(old_array[PAGE], 1);
	wipe_dead_stack();

	// An answer proves that the other threads are running too.
	for (long seen = LOAD(threads_run); seen && LOAD(threads_run) < seen + 2;)
		CHECK_EQ(usleep(100), 0);
}

static void *serve(void *arg)
{
	struct epoll_event event = { .events = EPOLLIN };
	int poller = epoll_create1(0);
	CHECK_EQ(epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event), 0);
	for (char command = 0;;) {
		ok("service");
		CHECK_EQ(epoll_wait(poller, &event, 1, -1), 1);
		if (read(STDIN_FILENO, &command, 1) != 1)
			exit(0);
		obey(command);
	}
}

int main(int argc, char **argv)
{
	const char *variant = argc > 1 ? argv[1] : "";
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // For Yama, where there is one.
	mallopt(M_ARENA_MAX, 1); // Keeps its own mappings steady.
	for (int i = 0; i < BATCH; i++)
		old_blocks[i] = xmalloc(64);
	old_array = aligned_alloc(PAGE, OLD_SIZE);
	cache = calloc(1, sizeof *cache);

	if (strcmp(variant, "busy") == 0) {
		start_thread(spawner, 0);
		while (!LOAD(threads_run))
			usleep(100);
	} else if (strcmp(variant, "sandboxed") == 0) {
		INSTALL_FILTER(ON_CALL(mmap, KILL_PROCESS), ON_CALL(memfd_create, KILL_PROCESS),
			       VERDICT(ALLOW));
	} else if (strcmp(variant, "undumpable") == 0) {
		prctl(PR_SET_DUMPABLE, 0);
	} else if (strcmp(variant, "headless") == 0) {
		start_thread(serve, 0);
		pthread_exit(NULL);
	}
	serve(NULL);
}

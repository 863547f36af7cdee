// A forked child loses blocks through those that it has inherited, in the way that its argument
// names. Whatever the parent does after the fork is not the child's concern.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct fixture {
	long pad[4];
	char *text;
};
static struct fixture *volatile fixture;
static void *volatile sink, *volatile pooled;
static const char *scenario;

static int is(const char *name)
{
	return strcmp(scenario, name) == 0;
}

__attribute__((noinline)) static void set_up(void)
{
	fixture = calloc(1, sizeof(*fixture));
}

__attribute__((noinline)) static void forget_text(void)
{
	fixture->text = malloc(123);
	free(fixture);
}

__attribute__((noinline)) static void lose_in_parent(void)
{
	sink = malloc(500);
	sink = NULL;
}

// The "pool" scenario names this with --allocator.
__attribute__((noinline)) void *pool_take(size_t size)
{
	static char pool[64];
	return size <= sizeof(pool) ? pool : NULL;
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

static void run_child(int parent_is_done)
{
	if (is("orphan"))
		(void)!read(parent_is_done, &(char){ 0 }, 1);
	if (is("grandchild") && fork()) {
		free(fixture);
		wait(NULL);
	} else if (is("free") || is("threaded")) {
		forget_text();
	}
	if (is("pool"))
		fixture->text = malloc(123);
	else if (!is("keep"))
		fixture = NULL;
	exit(0);
}

int main(int argc, char **argv)
{
	int ends[2];
	pthread_t thread;
	scenario = argv[argc - 1];
	if (pipe(ends) || (is("threaded") && pthread_create(&thread, NULL, idle, NULL)))
		return 1;
	pooled = is("pool") ? pool_take(8) : NULL;
	set_up();
	lose_in_parent();
	if (!fork()) {
		close(ends[1]);
		run_child(ends[0]);
	}
	free(fixture);
	lose_in_parent();
	if (!is("orphan"))
		wait(NULL);
	return 0;
}

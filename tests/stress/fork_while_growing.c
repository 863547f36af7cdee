// Forks while other threads grow the heap, start threads, load a library and take profiling
// signals.
// report: leaks
#include "stress.h"
#include <dlfcn.h>

static int stop;

static void *nothing(void *arg)
{
	return arg;
}

static void *grow(void *arg)
{
	for (int n = 1; n < 20000 && !LOAD(stop); n++) {
		char *block = xmalloc(3000 + n % 5000);
		*block = 1;
		if (n % 3)
			free(block);
		if (n % 500 == 0)
			join_thread(start_thread(nothing, 0));
	}
	return arg;
}

static void *reload(void *arg)
{
	while (!LOAD(stop))
		CHECK_EQ(dlclose(dlopen("libz.so.1", RTLD_NOW)), 0);
	return arg;
}

static void tick(int sig, siginfo_t *info, void *context)
{
}

int main(void)
{
	on_signal(SIGPROF, tick, SA_RESTART);
	CHECK_EQ(setitimer(ITIMER_PROF, &(struct itimerval){ { 0, 500 }, { 0, 500 } }, NULL), 0);
	pthread_t threads[] = { start_thread(grow, 0), start_thread(grow, 0),
				start_thread(reload, 0) };
	for (int i = 0; i < 10; i++) {
		pid_t child = fork();
		for (int n = 0; child == 0; n++) {
			*(char *)xmalloc(5000) = 1;
			if (n == 200)
				_exit(0);
		}
		expect_exit(child, 0);
	}
	STORE(stop, 1);
	for (int i = 0; i < 3; i++)
		join_thread(threads[i]);
	return ok("fork_while_growing");
}

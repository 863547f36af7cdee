// Locks its memory, as databases do, and prints how many KiB that is once it has threads.
#include "tests/programs/await_tracer.h"
#include "tests/stress/stress.h"

enum { THREADS = 8 };

static pthread_barrier_t barrier;

static void *work(void *unused)
{
	free(xmalloc(100));
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	return unused;
}

static long locked_kib(void)
{
	char status[4096] = "";
	CHECK(read(open("/proc/self/status", O_RDONLY), status, sizeof(status) - 1) > 0);
	return atol(strstr(status, "VmLck:") + strlen("VmLck:"));
}

int main(void)
{
	pthread_t threads[THREADS];
	pthread_attr_t small;
	CHECK_EQ(mlockall(MCL_CURRENT | MCL_FUTURE), 0);
	await_tracer();
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 16);
	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		CHECK_EQ(pthread_create(&threads[i], &small, work, NULL), 0);
	pthread_barrier_wait(&barrier);
	printf("%ld\n", locked_kib());
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	return 0;
}

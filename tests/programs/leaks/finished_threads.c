// Threads that are joined or detached leave their arguments and results in their descriptors. 666
// bytes are lost. The result of the thread that nobody has joined yet is not.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { THREADS = 5 };

static pthread_barrier_t all_started;
static _Atomic pid_t ids[THREADS];
static atomic_int started;

static void start(void)
{
	ids[started++] = (pid_t)syscall(SYS_gettid);
	pthread_barrier_wait(&all_started);
}

static void *drops(void *block)
{
	start();
	return block ? NULL : block;
}

static void *gives(void *size)
{
	start();
	return malloc((size_t)size);
}

static void *frees(void *block)
{
	start();
	free(block);
	return NULL;
}

__attribute__((noinline)) static void run(void)
{
	pthread_t joined[3], detached, unjoined;
	pthread_barrier_init(&all_started, NULL, THREADS + 1);
	pthread_create(&joined[0], NULL, drops, malloc(111));
	pthread_create(&joined[1], NULL, gives, (void *)222);
	pthread_create(&joined[2], NULL, frees, malloc(40));
	pthread_create(&detached, NULL, drops, malloc(333));
	pthread_create(&unjoined, NULL, gives, (void *)444);
	pthread_detach(detached);
	pthread_barrier_wait(&all_started);
	for (int i = 0; i < 3; i++)
		pthread_join(joined[i], NULL);
	for (int i = 0; i < THREADS; i++) {
		while (syscall(SYS_tgkill, getpid(), ids[i], 0) == 0)
			usleep(1000);
	}
}

int main(void)
{
	run();
	return 0;
}

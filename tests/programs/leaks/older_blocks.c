// After an attach, new blocks hang from older ones: from a thread's stack that malloc gave, from a
// block that stays, and from one that is freed into the thread's cache.
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/programs/await_tracer.h"

enum { STACK_SIZE = 100 << 10 };

static void *volatile *volatile older[2];
static sem_t traced, kept;

static void *keep_on_stack(void *unused)
{
	sem_wait(&traced);
	void *volatile block = calloc(1, 200);
	sem_post(&kept);
	while (block)
		pause();
	return unused;
}

__attribute__((noinline)) static void keep_in_older(void)
{
	older[0][5] = calloc(1, 300);
}

__attribute__((noinline)) static void lose_with_older(void)
{
	older[1][5] = calloc(1, 100);
	free((void *)older[1]);
	older[1] = NULL;
}

int main(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sem_init(&traced, 0, 0);
	sem_init(&kept, 0, 0);
	older[0] = calloc(1, 64);
	older[1] = calloc(1, 64);
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, malloc(STACK_SIZE), STACK_SIZE);
	pthread_create(&thread, &attributes, keep_on_stack, NULL);
	await_tracer();
	sem_post(&traced);
	sem_wait(&kept);
	keep_in_older();
	lose_with_older();
	return 0;
}

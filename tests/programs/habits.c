// Sites whose temporaries, sizes, lifetimes and cold bytes are known.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define SITE __attribute__((noinline)) static

enum { PAGE = 4096, KEPT = 101 };

void *volatile kept[KEPT];
void *volatile sink;

SITE void scratch(void)
{
	for (volatile int i = 0; i < 1000; i++)
		free(sink = malloc(48));
}

// Only the block that was allocated last is a temporary, in whichever order they are freed.
SITE void pairs(void)
{
	for (volatile int i = 0; i < 200; i++) {
		kept[i % 2] = malloc(2000);
		if (i % 2) {
			free(kept[0]);
			free(kept[1]);
		}
	}
}

// It makes 90 small blocks, 10 larger ones and one huge one, and they all live for 50 ms or more.
SITE void varied(void)
{
	for (volatile int i = 0; i < KEPT; i++)
		kept[i] = malloc(i < 90 ? 20 + i % 5 : i < 100 ? 5000 : 1 << 20);
	sink = calloc(1, 1);
	usleep(50000);
	for (int i = 0; i < KEPT; i++)
		free(kept[i]);
}

static pthread_barrier_t turn;

SITE void *other_thread(void *unused)
{
	pthread_barrier_wait(&turn);
	free(sink = malloc(1));
	return unused;
}

// What another thread allocates meanwhile does not count.
SITE void interleaved(void)
{
	pthread_t thread;
	pthread_barrier_init(&turn, NULL, 2);
	pthread_create(&thread, NULL, other_thread, NULL);
	void *volatile block = malloc(7);
	pthread_barrier_wait(&turn);
	pthread_join(thread, NULL);
	free(block);
}

SITE void sparse(void)
{
	volatile char *block = kept[0] = aligned_alloc(PAGE, 64 * PAGE);
	for (int page = 0; page < 16; page++)
		for (int i = 0; i <= page; i++)
			block[2 * page * PAGE + i] += 1;
}

SITE void write_only(void)
{
	volatile char *block = malloc(2 * PAGE);
	block[0] = 1;
	free((void *)block);
}

SITE void *moved(void)
{
	volatile char *volatile block = malloc(3 * PAGE);
	block[0] = 1;
	return (void *)block;
}

int main(void)
{
	scratch();
	pairs();
	varied();
	interleaved();
	sparse();
	write_only();
	volatile char *grown = kept[1] = realloc(moved(), 4 * PAGE);
	return grown[0] != 1;
}

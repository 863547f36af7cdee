// usage: threaded_churn ROUNDS
// In each round, two new threads replace blocks in live sets of a fixed size. Prints the resident
// KiB of private memory, which hold the tracer's tables too.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { LIVE_BLOCKS = 1000, TURNS = 10000 };

static void *churn(void *seed)
{
	volatile char *blocks[LIVE_BLOCKS] = { 0 };
	unsigned state = (unsigned)(size_t)seed;

	for (int i = 0; i < TURNS; i++) {
		size_t slot = rand_r(&state) % LIVE_BLOCKS, size = 16 + rand_r(&state) % 500;

		free((void *)blocks[slot]);
		blocks[slot] = malloc(size);
		blocks[slot][0] = blocks[slot][size - 1] = 1;
	}
	for (int i = 0; i < LIVE_BLOCKS; i++)
		free((void *)blocks[i]);
	return NULL;
}

int main(int argc, char **argv)
{
	char line[256];

	for (size_t round = argc > 1 ? strtoul(argv[1], NULL, 10) : 1; round > 0; round--) {
		pthread_t threads[2];

		for (size_t i = 0; i < 2; i++)
			pthread_create(&threads[i], NULL, churn, (void *)(2 * round + i));
		for (size_t i = 0; i < 2; i++)
			pthread_join(threads[i], NULL);
	}

	FILE *status = fopen("/proc/self/status", "r");

	for (long size; fgets(line, sizeof(line), status);) {
		if (sscanf(line, "RssAnon: %ld", &size) == 1)
			printf("%ld\n", size);
	}
	return fclose(status);
}

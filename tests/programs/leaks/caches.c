// A service with a bounded cache. With the argument "hoard" it fills the cache at once when a
// tracer comes, and then hoards more blocks of the same site. Otherwise the cache is full from the
// start, and it only replaces the entries.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 10000, ENTRIES = 4000, HOARDED_PER_SECOND = 500 };

void *cache[ENTRIES];
void **hoard;

static int is_traced(void)
{
	char text[4096] = "";
	FILE *status = fopen("/proc/self/status", "r");
	(void)!fread(text, 1, sizeof(text) - 1, status);
	fclose(status);
	return !strstr(text, "TracerPid:\t0");
}

static long blocks_due(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * HOARDED_PER_SECOND + now.tv_nsec * HOARDED_PER_SECOND / 1000000000;
}

// The pace follows the clock, so it is steady however the process is scheduled.
static void serve(int hoards)
{
	for (long next = blocks_due() - (hoards ? ENTRIES : 0), turn = 0;; next++, turn++) {
		while (next > blocks_due())
			usleep(1000);
		void **block = memset(malloc(SIZE), 1, SIZE);
		if (hoards && turn >= ENTRIES) {
			*block = hoard;
			hoard = block;
		} else {
			free(cache[turn % ENTRIES]);
			cache[turn % ENTRIES] = block;
		}
	}
}

int main(int argc, char **argv)
{
	int hoards = strcmp(argv[argc - 1], "hoard") == 0;
	for (int i = 0; !hoards && i < ENTRIES; i++)
		cache[i] = memset(malloc(SIZE), 1, SIZE);
	puts("ready");
	fflush(stdout);
	while (!is_traced())
		usleep(1000);
	usleep(100000);
	serve(hoards);
}

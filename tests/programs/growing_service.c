// A service with a large flat pool, a cache that grows unread, a slow leak, and older memory that
// holds the only pointers to newer blocks. It runs until it is killed.
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { CAPACITY = 1 << 20, TICKS_PER_POOL = 16 };

static void *volatile *cache;
static void *volatile pool;
static void *volatile sink;

__attribute__((noinline)) static void renew_pool(void)
{
	free(pool);
	pool = malloc(8 << 20);
}

__attribute__((noinline)) static void grow_cache(int tick)
{
	cache[tick] = malloc(200);
}

__attribute__((noinline)) static void drip(void)
{
	sink = malloc(40);
	sink = NULL;
}

int main(void)
{
	cache = calloc(CAPACITY, sizeof(*cache));
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	if (write(1, "ready\n", 6) != 6)
		return 1;
	// The counter is volatile so that no compiler peels a turn off, which would double the
	// sites.
	for (volatile int tick = 0; tick < CAPACITY; tick++) {
		if (tick % TICKS_PER_POOL == 0)
			renew_pool();
		grow_cache(tick);
		drip();
		usleep(1000);
	}
	return 0;
}

// Uses jemalloc's own functions: growth in place, sized frees, and arenas that end with their
// blocks.
#include <jemalloc/jemalloc.h>

#include "tests/programs/allocators/allocators.h"

static void **volatile table;

static void grow_in_place(void)
{
	table = mallocx(16384, 0);
	size_t size = xallocx(table, 32768, 0, 0);
	CHECK(size >= 32768);
	for (size_t i = 0; i < size / sizeof(void *); i += 16)
		table[i] = malloc(24);
	void *small = mallocx(8, 0);
	CHECK(xallocx(small, 4096, 0, 0) < 4096);
	sdallocx(small, 8, 0);
}

static unsigned create_arena(void)
{
	unsigned arena;
	size_t size = sizeof(arena);
	CHECK(!mallctl("arenas.create", &arena, &size, NULL, 0));
	return arena;
}

static void fill(unsigned arena)
{
	int flags = MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE;
	for (int i = 0; i < 50; i++)
		held = mallocx(100, flags);
	held = rallocx(mallocx(8, 0), 3000, flags);
}

static int control_by_name(unsigned arena, const char *action)
{
	char name[64];
	snprintf(name, sizeof(name), "arena.%u.%s", arena, action);
	return mallctl(name, NULL, NULL, NULL, 0);
}

static int control_by_mib(unsigned arena, const char *name)
{
	size_t mib[3], count = 3;
	CHECK(!mallctlnametomib(name, mib, &count));
	mib[1] = arena;
	return mallctlbymib(mib, count, NULL, NULL, NULL, 0);
}

static void end_arenas(void)
{
	unsigned kept = create_arena();
	LEAK(90, mallocx(90, MALLOCX_ARENA(kept) | MALLOCX_TCACHE_NONE));
	CHECK(!control_by_name(kept, "purge") && !control_by_mib(kept, "arena.0.purge"));
	LEAK(91, mallocx(91, MALLOCX_ARENA(0) | MALLOCX_TCACHE_NONE));
	CHECK(control_by_name(0, "reset") != 0);

	unsigned arena = create_arena();
	fill(arena);
	CHECK(!control_by_name(arena, "reset"));
	fill(arena);
	CHECK(!control_by_name(arena, "destroy"));
	fill(arena = create_arena());
	CHECK(!control_by_mib(arena, "arena.0.destroy"));
}

static void end_a_threads_arena(void)
{
	unsigned arena = create_arena(), previous;
	size_t size = sizeof(previous), mib[2], count = 2;
	bool off = false;
	CHECK(!mallctl("thread.tcache.enabled", NULL, NULL, &off, sizeof(off)));
	CHECK(!mallctl("thread.arena", &previous, &size, &arena, sizeof(arena)));
	held = malloc(500);
	CHECK(!mallctlnametomib("thread.arena", mib, &count));
	CHECK(!mallctlbymib(mib, count, NULL, NULL, &previous, sizeof(previous)));
	LEAK(92, malloc(92));
	CHECK(!control_by_name(arena, "destroy"));
}

int main(void)
{
	grow_in_place();
	end_arenas();
	end_a_threads_arena();
	LEAK(93, rallocx(mallocx(8, MALLOCX_ZERO), 93, 0));
}

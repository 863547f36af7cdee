// Usage: sliding_accesses ROUNDS [storm]
// Slides groups of accesses, a byte at a time, over small blocks of two sites and the gaps between
// them, optionally under a timer's signals. It prints how many loads and stores each site must
// have, and then how many accesses each instruction.
#include "tests/stress/stress.h"

enum { BLOCKS = 200, MAX_MEMBERS = 6, REACH = 256 };

#define LOAD(distance) "movzbl " #distance "(%rdi),%eax;"
#define UPDATE(distance) "orb $0," #distance "(%rdi);"

ASM_FUNC(aligned_pair, LOAD(0) LOAD(16) "ret");
ASM_FUNC(unaligned_pair, LOAD(3) UPDATE(0) "ret");
ASM_FUNC(same_address, LOAD(5) UPDATE(5) "ret");
ASM_FUNC(aligned_inner, LOAD(0) LOAD(8) UPDATE(24) LOAD(64) LOAD(40) "ret");
ASM_FUNC(unaligned_inner, LOAD(0) LOAD(2) LOAD(13) UPDATE(30) LOAD(61) LOAD(67) "ret");
ASM_FUNC(moving, LOAD(0) "add $9,%rdi;" LOAD(1) "dec %rdi;" UPDATE(100) "ret");

void aligned_pair(char *), unaligned_pair(char *), same_address(char *), aligned_inner(char *),
	unaligned_inner(char *), moving(char *);

static struct group {
	void (*run)(char *);
	int count;
	int distances[MAX_MEMBERS];
	int updating_member;
	long hits[MAX_MEMBERS];
} groups[] = {
	{ aligned_pair, 2, { 0, 16 }, -1 },
	{ unaligned_pair, 2, { 3, 0 }, 1 },
	{ same_address, 2, { 5, 5 }, 1 },
	{ aligned_inner, 5, { 0, 8, 24, 64, 40 }, 2 },
	{ unaligned_inner, 6, { 0, 2, 13, 30, 61, 67 }, 3 },
	{ moving, 3, { 0, 10, 108 }, 2 },
};

// For each 8 bytes from the first block on, the number of the site that has them, or 0.
static char sites[BLOCKS * 32 + REACH];
static long loads[3], stores[3];
static volatile int timer_expired;

NOINLINE static char *first_site(size_t size)
{
	char *block = malloc(size);
	CHECK(block);
	return block;
}

NOINLINE static char *second_site(size_t size)
{
	char *block = malloc(size);
	CHECK(block);
	return block;
}

static void tick(int sig, siginfo_t *info, void *context)
{
	timer_expired = 1;
}

static void run_at(struct group *group, char *start, size_t offset)
{
	if (timer_expired) {
		timer_expired = 0;
		ualarm(20, 0);
	}
	group->run(start + offset);
	for (int i = 0; i < group->count; i++) {
		int site = (unsigned char)sites[(offset + group->distances[i]) / 8];
		loads[site]++;
		stores[site] += i == group->updating_member;
		group->hits[i] += site != 0;
	}
}

int main(int argc, char **argv)
{
	char *start = NULL, *block = NULL;
	uint64_t state = 1;
	for (int i = 0; i < BLOCKS; i++) {
		size_t size = 8 + next_random(&state) % 20 * 8;
		int site = 1 + (next_random(&state) % 4 == 0);
		block = (site == 1 ? first_site : second_site)(size);
		start = start ?: block;
		CHECK((size_t)(block - start) < 8 * (sizeof(sites) - REACH));
		memset(sites + (block - start) / 8, site, size / 8);
	}
	on_signal(SIGALRM, tick, SA_RESTART);
	timer_expired = argc > 2;
	struct group *end = groups + sizeof(groups) / sizeof(*groups);
	for (long round = atol(argv[1]); round > 0; round--) {
		for (struct group *group = groups; group < end; group++) {
			for (long offset = 0; offset < block - start; offset++)
				run_at(group, start, offset);
		}
	}
	printf("%ld %ld %ld %ld\n", loads[1], stores[1], loads[2], stores[2]);
	for (struct group *group = groups; group < end; group++) {
		for (int i = 0; i < group->count; i++)
			printf("%ld ", group->hits[i]);
	}
	return 0;
}

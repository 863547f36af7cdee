// Usage: sharing SCENARIO THREADS [ROUNDS]
// Each scenario has its threads use the heap in a way that is contention or only looks like it.
#include "tests/stress/stress.h"

enum { TURNS = 20000, LINE = 64, MAX_THREADS = 8, LIVES = 20 };

struct tally {
	volatile long hits;
};

struct padded_tally {
	volatile long hits;
	char padding[LINE - sizeof(long)];
};

static const char *scenario;
static long thread_count;
static pthread_barrier_t barrier;
static void *block;
static void *neighbours[MAX_THREADS];

static int is(const char *name)
{
	return strcmp(scenario, name) == 0;
}

__attribute__((noipa)) static void *make_block(size_t size)
{
	void *made = aligned_alloc(LINE, size);
	memset(made, 0, size);
	return made;
}

__attribute__((noipa)) static void count(struct tally *tally, long turns)
{
	for (long i = 0; i < turns; i++)
		tally->hits++; // counts
}

__attribute__((noipa)) static void count_atomically(struct tally *tally)
{
	for (long i = 0; i < TURNS; i++)
		__atomic_fetch_add(&tally->hits, 1, __ATOMIC_RELAXED);
}

__attribute__((noipa)) static void look(const struct tally *tally)
{
	for (long i = 0; i < TURNS; i++)
		(void)tally->hits;
}

// Each thread in turn gets the same address, from the first one's allocator.
static void reuse(long index)
{
	for (long life = 0; life < LIVES; life++) {
		if (index == 0) {
			free(block);
			block = malloc(2 * sizeof(struct tally));
		}
		pthread_barrier_wait(&barrier);
		if (life % thread_count == index)
			count((struct tally *)block + life % 2, TURNS / LIVES);
		pthread_barrier_wait(&barrier);
	}
}

static void hand_off(long index)
{
	if (index == 0)
		count(block, TURNS);
	pthread_barrier_wait(&barrier);
	if (index != 0)
		look(block);
}

static void write_beside_readers(long index)
{
	for (int round = 0; round < 2; round++) {
		if (index == 0)
			count(block, TURNS);
		else
			look((struct tally *)block + index);
		pthread_barrier_wait(&barrier);
	}
}

static void *work(void *argument)
{
	long index = (long)argument;
	pthread_barrier_wait(&barrier);
	if (is("packed"))
		count((struct tally *)block + index, TURNS);
	else if (is("padded"))
		count((struct tally *)((struct padded_tally *)block + index), TURNS);
	else if (is("shared"))
		count_atomically(block);
	else if (is("neighbours"))
		count(neighbours[index], TURNS);
	else if (is("readers"))
		write_beside_readers(index);
	else if (is("hand_off"))
		hand_off(index);
	else
		reuse(index);
	return NULL;
}

// Finds two blocks in one line, for the first two threads. The others get lines of their own.
static void make_neighbours(void)
{
	neighbours[1] = calloc(1, sizeof(struct tally));
	while (((uintptr_t)neighbours[0] ^ (uintptr_t)neighbours[1]) >= LINE) {
		neighbours[0] = neighbours[1];
		neighbours[1] = calloc(1, sizeof(struct tally));
	}
	for (long i = 2; i < thread_count; i++)
		neighbours[i] = aligned_alloc(LINE, LINE);
}

int main(int argc, char **argv)
{
	pthread_t threads[MAX_THREADS];
	scenario = argv[1];
	thread_count = strtol(argv[2], NULL, 10);
	block = make_block(MAX_THREADS * sizeof(struct padded_tally));
	make_neighbours();
	pthread_barrier_init(&barrier, NULL, thread_count);
	for (long round = argc > 3 ? strtol(argv[3], NULL, 10) : 1; round > 0; round--) {
		for (long i = 0; i < thread_count; i++)
			CHECK_EQ(pthread_create(&threads[i], NULL, work, (void *)i), 0);
		for (long i = 0; i < thread_count; i++)
			pthread_join(threads[i], NULL);
	}
	printf("%ld\n", ((struct tally *)block)->hits);
	free(block);
	return 0;
}

// Short-lived threads hand blocks to each other, and new threads reuse the stacks of joined ones.
// Everything is freed exactly once.
#include "tests/stress/stress.h"

enum { ROUNDS = 100, PAIRS = 4 };

static int items;

static void *produce(void *unused)
{
	void **batch = xmalloc(items * sizeof(*batch));
	for (int i = 0; i < items; i++)
		batch[i] = xmalloc(4);
	return unused ? NULL : batch;
}

static void *consume(void *producer)
{
	void **batch = join_thread((pthread_t)producer);
	for (int i = 0; i < items; i++)
		free(batch[i]);
	free(batch);
	return NULL;
}

int main(int argc, char **argv)
{
	static pthread_t consumers[ROUNDS * PAIRS];
	items = atoi(argv[argc - 1]);
	for (int first = 0; first < ROUNDS * PAIRS; first += PAIRS) {
		pthread_t producers[PAIRS];
		for (int i = 0; i < PAIRS; i++)
			producers[i] = start_thread(produce, 0);
		for (int i = 0; i < PAIRS; i++)
			consumers[first + i] = start_thread(consume, (intptr_t)producers[i]);
	}
	for (int i = 0; i < ROUNDS * PAIRS; i++)
		join_thread(consumers[i]);
	return ok("short_threads");
}

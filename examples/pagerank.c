// Ranks the pages of a random web with two threads. Its data is laid out as people first write it,
// and docs/layout.md follows the report to a faster layout.
// Usage: pagerank [PAGES]
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 2, LINKS = 8, ROUNDS = 20 };

struct page {
	double share; // Of its rank, for each page that it links to.
	char url[112];
	double rank;
};

struct worker {
	long first, end;
	atomic_long done; // For a progress bar.
	pthread_t thread;
};

static struct page *pages;
static int (*linked_from)[LINKS];

static void *gather(void *argument)
{
	struct worker *worker = argument;
	for (long i = worker->first; i < worker->end; i++) {
		double rank = 0.15;
		for (int link = 0; link < LINKS; link++)
			rank += 0.85 * pages[linked_from[i][link]].share;
		pages[i].rank = rank;
		worker->done++;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1000000;
	pages = calloc(count, sizeof(*pages));
	linked_from = calloc(count, sizeof(*linked_from));
	struct worker *workers = aligned_alloc(64, THREADS * sizeof(*workers));
	for (long i = 0; i < count; i++) {
		pages[i].rank = (double)(i % 3);
		for (int link = 0; link < LINKS; link++)
			linked_from[i][link] = (int)(random() % count);
	}
	for (int round = 0; round < ROUNDS; round++) {
		for (long i = 0; i < count; i++)
			pages[i].share = pages[i].rank / LINKS;
		for (int i = 0; i < THREADS; i++) {
			workers[i] = (struct worker){ count * i / THREADS,
						      count * (i + 1) / THREADS, 0, 0 };
			pthread_create(&workers[i].thread, NULL, gather, &workers[i]);
		}
		for (int i = 0; i < THREADS; i++)
			pthread_join(workers[i].thread, NULL);
	}
	double total = 0;
	for (long i = 0; i < count; i++)
		total += pages[i].rank;
	printf("total rank %.3f\n", total);
	free(workers);
	free(linked_from);
	free(pages);
	return 0;
}

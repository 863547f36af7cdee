// Uses the toy allocator in the way that its argument names. With STANDARD_ONLY it never calls
// toy_take() or toy_give(), and has one real leak and one real double free.
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/allocators/toy_allocator.h"

static void **volatile held;

#ifdef STANDARD_ONLY
int main(void)
{
	held = malloc(100);
	held = malloc(10);
	free(held);
	free(held);
	// The same block comes twice.
	held = malloc(10);
	held = malloc(10);
	return !toy_count();
}
#else
static void free_both_kinds(void)
{
	for (int i = 0; i < 100; i++) {
		free(malloc(10));
		free(toy_take(10));
	}
}

static void hold_in_unseen_block(void)
{
	held = toy_take(100 * sizeof(void *));
	for (int i = 0; i < 100; i++)
		held[i] = malloc(50);
}

int main(int argc, char **argv)
{
	const char *way = argv[1];
	free(malloc(2000));
	if (!strcmp(way, "leak")) {
		for (int i = 0; i < 100; i++)
			held = toy_take(1000);
	} else if (!strcmp(way, "large-leak")) {
		for (int i = 0; i < 20000; i++)
			held = toy_take(4000);
	} else if (!strcmp(way, "hold")) {
		hold_in_unseen_block();
	} else if (!strcmp(way, "reuse")) {
		free_both_kinds();
	} else if (!strcmp(way, "mix")) {
		hold_in_unseen_block();
		free_both_kinds();
		free(toy_take(300));
	} else if (!strcmp(way, "give")) {
		for (int i = 0; i < 100; i++)
			toy_give(malloc(10 + 16 * (i % 50)));
	} else if (!strcmp(way, "fork")) {
		free(toy_take(300));
		if (!fork())
			free_both_kinds();
		wait(NULL);
	}
}
#endif

// Usage: chatterer [PAIRS]
// Allocates and frees as fast as it can: so many pairs, or until its input ends. Now and then it
// prints a line to stderr, and answers any input on stdout. With -DNOISY it also makes calls that
// fail, with random sizes that no trace can compress.
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { PAIRS_PER_ROUND = 1000 };

static void allocate_round(void)
{
	for (int i = 0; i < PAIRS_PER_ROUND; i++)
		free(malloc(77));
#ifdef NOISY
	for (int i = 0; i < 100 * PAIRS_PER_ROUND; i++)
		if (malloc(1UL << 63 | (size_t)random() << 32 | (size_t)random()))
			abort();
#endif
	dprintf(STDERR_FILENO, "round\n");
}

int main(int argc, char **argv)
{
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // For Yama, where there is one.
	if (argc > 1) {
		for (long done = 0; done < atol(argv[1]); done += PAIRS_PER_ROUND)
			allocate_round();
		return 0;
	}
	dprintf(STDOUT_FILENO, "ready\n");
	for (char byte;; allocate_round()) {
		if (poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 0) == 0)
			continue;
		if (read(STDIN_FILENO, &byte, 1) != 1)
			return 0;
		dprintf(STDOUT_FILENO, "here\n");
	}
}

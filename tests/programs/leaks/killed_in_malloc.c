// Each child exits while its threads allocate. One of them is often at a breakpoint then, and holds
// its new block in a register alone.
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHILDREN = 150, THREADS = 3 };

static void *allocate_for_ever(void *unused)
{
	for (size_t size = 1;; size = size * 5 % 997)
		free(malloc(size));
	return unused;
}

int main(void)
{
	for (int child = 0; child < CHILDREN; child++) {
		if (fork() == 0) {
			pthread_t thread;
			for (int i = 0; i < THREADS; i++)
				pthread_create(&thread, NULL, allocate_for_ever, NULL);
			usleep(2000 + child * 7);
			_exit(0);
		}
		wait(NULL);
	}
	return 0;
}

// Keeps two lists in a mapping that it divides up itself, and is killed. The nodes of `journal`
// take 12 MiB and each hold a block; those of `settings` take 1 MiB.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { NODE_SIZE = 1024, NODES = 13 * 1024 };

struct node {
	struct node *next;
	void *block;
};

static struct node *volatile journal, *volatile settings;

static __attribute__((noinline)) void fill_arena(void)
{
	char *arena = mmap(NULL, (size_t)NODES * NODE_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t i = 0; i < NODES; i++) {
		struct node *node = memset(arena + i * NODE_SIZE, 0, NODE_SIZE);

		if (i % 13) {
			*node = (struct node){ journal, malloc(16) };
			journal = node;
		} else {
			node->next = settings;
			settings = node;
		}
	}
}

int main(void)
{
	fill_arena();
	return raise(SIGTERM);
}

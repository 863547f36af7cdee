// Clones that are no threads and have no TLS of their own share memory and run beside their parent.
// report: leaks
#include "stress.h"

enum { ADDITIONS = 200000, STACK = 64 * 1024 };

static int add(void *cell)
{
	for (int i = 0; i < ADDITIONS; i++)
		ADD(*(long *)cell, 1);
	return 3;
}

int main(void)
{
	static const int flags[] = { CLONE_VM | SIGCHLD, CLONE_VM,
				     CLONE_VM | CLONE_FILES | CLONE_SIGHAND, 0 };
	char *stack = xmalloc(STACK);
	for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
		long *cell = calloc(1, sizeof *cell);
		int status, child = clone(add, stack + STACK, flags[i], cell);
		add(cell);
		churn(i, 200);
		CHECK_EQ(waitpid(child, &status, __WALL), child);
		CHECK_EQ(status, 3 << 8);
		CHECK_EQ(*cell, flags[i] & CLONE_VM ? 2 * ADDITIONS : ADDITIONS);
		free(cell);
	}
	return ok("process_bare_clone");
}

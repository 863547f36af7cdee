// Holds so much memory that a leak check takes many milliseconds, and then only computes.
#include "tests/stress/stress.h"

enum { SIZE = 64 << 20, STEPS = 200000000 };

void *held;

int main(void)
{
	held = memset(xmalloc(SIZE), 1, SIZE);
	for (long i = 0; i < STEPS; i++)
		KEEP(i);
	return ok("slow_to_check");
}

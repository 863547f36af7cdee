// Frees a block, does so many other things that the tracer's table outgrows it, and frees it again.
// flags: -w -ljemalloc
#include <cstdlib>
#include <vector>

#define STEP extern "C" __attribute__((noinline)) void

static void *volatile block, *volatile neighbour;
static volatile int steps;

STEP release(void *pointer)
{
	free(pointer);
	steps = 1;
}

STEP close_session()
{
	release(block);
	steps = 2;
}

STEP handle_error()
{
	close_session();
	steps = 3;
}

// Each size has addresses of its own.
STEP churn(size_t size, size_t count)
{
	std::vector<void *> blocks(count);
	for (void *&each : blocks)
		each = malloc(size);
	for (void *each : blocks)
		release(each);
}

int main(int, char **argv)
{
	size_t count = atoi(argv[1]);
	churn(16, count);
	// A neighbour keeps the page from being put to another use.
	neighbour = malloc(3000);
	block = malloc(3000);
	handle_error();
	for (size_t size = 32; size <= 64; size += 16)
		churn(size, count);
	close_session();
	_Exit(0);
}

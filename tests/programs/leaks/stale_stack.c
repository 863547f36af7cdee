// Copies of a lost pointer remain in stack memory that the frames of the way out, which the
// argument names, cover without writing. 77 bytes are lost, and main() still holds 500.
#include <assert.h>
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((noinline)) static void lose(void)
{
	char *volatile slots[512];
	char *block = malloc(77);
	for (int i = 0; i < 512; i++)
		slots[i] = block;
	(void)slots;
}

int main(int argc, char **argv)
{
	const char *way = argv[argc - 1];
	char *volatile held = malloc(500);
	lose();
	if (!strcmp(way, "exit"))
		exit(0);
	if (!strcmp(way, "quick_exit"))
		quick_exit(0);
	if (!strcmp(way, "abort"))
		abort();
	if (!strcmp(way, "raise"))
		raise(SIGTERM);
	if (!strcmp(way, "errx"))
		errx(0, "done");
	assert(strcmp(way, "assert") != 0);
	_exit(!held);
}

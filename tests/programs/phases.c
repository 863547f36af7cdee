// Holds a large block. For each number on its input, it touches that many of its pages and answers.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE = 4096, PAGES = 4096 };

int main(void)
{
	volatile char *block = memset(malloc((size_t)PAGES * PAGE), 1, (size_t)PAGES * PAGE);
	char line[32] = "0";
	do {
		for (long page = strtol(line, NULL, 10); page-- > 0;)
			block[page * PAGE]++;
		puts("ok");
		fflush(stdout);
	} while (fgets(line, sizeof(line), stdin));
	free((void *)block);
	return 0;
}

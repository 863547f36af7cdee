// Usage: patches_itself [NUMBER]
// Prints the result of a function of its own, into which it has first written NUMBER. It writes
// through /proc, so that its mappings are the same in every run.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__asm__(".pushsection .text\n.balign 4096\n.fill 64\n"
	"number: mov $0, %eax; ret\n"
	".balign 4096\n.popsection");
int number(void);

int main(int argc, char **argv)
{
	char value = (char)(argc > 1 ? atoi(argv[1]) : 0);
	if (pwrite(open("/proc/self/mem", O_WRONLY), &value, 1, (off_t)number + 1) != 1)
		return 1;
	int (*volatile call)(void) = number;
	printf("%d\n", call());
	return 0;
}

// Allocates once, and then reads its block for a third of a second without another call.
#include <stdlib.h>
#include <unistd.h>

int main(void)
{
	volatile char *block = calloc(1, 1);
	for (int round = 0; round < 30; round++) {
		usleep(10000);
		for (int i = 0; i < 1000; i++)
			(void)*block;
	}
	return *block;
}

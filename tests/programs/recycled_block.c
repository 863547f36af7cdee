// The tracer clears what looks like a link in a new block, and no other leftover.
#include <stdint.h>
#include <stdlib.h>

int main(void)
{
	volatile uintptr_t *block = malloc(64);
	block[2] = (uintptr_t)block;
	block[3] = 0x91;
	free((void *)block);
	block = malloc(64);
	return block[2] != 0 || block[3] != 0x91;
}

// A library that needs no relocation, so that it runs wherever it is mapped. It has allocator
// functions of its own, and calls both them and the one that it is given.
// flags: -shared -fPIC -nostdlib -Wl,-Bsymbolic,-e,enter,-z,noseparate-code,-z,norelro
#include <stddef.h>

typedef void *allocator(size_t size);

#define KEEP(x) __asm__ volatile("" : : "r"(x) : "memory")

__attribute__((noipa)) void *valloc(size_t size, allocator *allocate)
{
	char *block = allocate(size);
	KEEP(block);
	return block;
}

__attribute__((noipa)) static void descend(allocator *allocate, int depth)
{
	char frame[depth + 1];
	KEEP(frame);
	if (depth)
		descend(allocate, depth - 1);
	*(volatile char *)allocate(10) = 1;
	*(volatile char *)valloc(20, allocate) = 2;
}

void enter(allocator *allocate)
{
	descend(allocate, 2);
	*(volatile char *)allocate(30) = 3;
}

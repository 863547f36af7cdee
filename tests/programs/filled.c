// One buffer is filled once by `rep stosb`, and another ten times by vector stores.
#include <emmintrin.h>
#include <stdlib.h>

enum { SIZE = 1 << 20 };

__attribute__((noipa)) static void fill_once(void)
{
	char *buffer = malloc(SIZE), *next = buffer;
	size_t count = SIZE;
	__asm__ volatile("rep stosb" : "+D"(next), "+c"(count) : "a"(1) : "memory");
}

__attribute__((noipa)) static void fill_often(void)
{
	volatile __m128i *buffer = malloc(SIZE);
	for (int round = 0; round < 10; round++) {
		for (size_t i = 0; i < SIZE / sizeof(*buffer); i++)
			buffer[i] = _mm_setzero_si128();
	}
}

int main(void)
{
	fill_once();
	fill_often();
	return 0;
}

// Loses 99 bytes, which its own LeakSanitizer suppressions accept, and 7 bytes, which they do not.
// FORM chooses how the function comes by its result.
#include <stdlib.h>

#define ENTRIES "# From the vendor.\nleak:vendor_init\n"

void *volatile sink;
char array[] = ENTRIES;
const char *pointer = ENTRIES;

const char *__lsan_default_suppressions(void)
{
#if FORM == 1
	return array;
#elif FORM == 2
	return pointer;
#elif FORM == 3
	const char *local = ENTRIES;
	return local;
#elif FORM == 4
	return getenv("STRICT") ? "" : ENTRIES;
#elif FORM == 5
	return "leak:vendor_init\nleek:other\n";
#elif FORM == 6
	array[17] = '#';
	return array;
#else
	return ENTRIES;
#endif
}

__attribute__((noinline)) void vendor_init(void)
{
	sink = malloc(99);
	sink = NULL;
}

int main(void)
{
	vendor_init();
	sink = malloc(7);
	sink = NULL;
	return 0;
}

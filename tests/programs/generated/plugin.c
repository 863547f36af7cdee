// A library whose one function, called NAME, is an allocation site of the generated programs.
// flags: -shared -fPIC -fno-optimize-sibling-calls
#include <stdlib.h>

#ifndef NAME
#define NAME site_first_plugin
#endif

void *NAME(size_t size);
void *NAME(size_t size)
{
	return malloc(size);
}

// A library that allocates through the function that it is given.
// flags: -shared -fPIC
#include <stddef.h>

void *plugin(size_t size, void *(*allocate)(size_t));
void *plugin(size_t size, void *(*allocate)(size_t))
{
	void *volatile block = allocate(size);

	return block;
}

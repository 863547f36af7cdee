// A malloc that counts its calls and passes them on, beside a function that changes the count.
#include <stddef.h>

void *__libc_malloc(size_t size);

static size_t calls;
static void *volatile held;

__attribute__((noipa)) void *malloc(size_t size)
{
	calls++;
	return __libc_malloc(size);
}

__attribute__((noipa)) static void discount(void)
{
	calls--;
}

int main(void)
{
	held = malloc(10);
	discount();
}

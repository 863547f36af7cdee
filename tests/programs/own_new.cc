// Replaces only operator new, which is inlined. The C++ library's operator delete frees its blocks.
// flags: -w
#include <cstdlib>

static int *volatile block;

__attribute__((always_inline, used)) inline void *operator new(std::size_t size)
{
	return std::malloc(size);
}

int main()
{
	block = static_cast<int *>(operator new(sizeof(int)));
	operator delete(block);
}

// A replaced operator new keeps the size in a header. NEW_INLINING and DELETE_INLINING are
// attributes, which stand for the compiler's choices.
#ifndef NEW_INLINING
#define NEW_INLINING noinline
#define DELETE_INLINING noinline
#endif

#include <cstdlib>
#include <new>
#include <string>
#include <vector>

static std::size_t in_use;
static char *volatile leaked;

__attribute__((NEW_INLINING, used)) inline void *operator new(std::size_t size)
{
	auto *header = static_cast<std::size_t *>(std::malloc(size + 16));
	if (!header)
		throw std::bad_alloc();
	in_use += *header = size;
	return header + 2;
}

__attribute__((DELETE_INLINING, used)) inline void operator delete(void *block) noexcept
{
	if (!block)
		return;
	auto *header = static_cast<std::size_t *>(block) - 2;
	in_use -= *header;
	std::free(header);
}

__attribute__((DELETE_INLINING, used)) inline void operator delete(void *block,
								   std::size_t) noexcept
{
	operator delete(block);
}

int main()
{
	{
		std::vector<std::string> lines;
		lines.reserve(100);
		for (int i = 0; i < 100; i++)
			lines.push_back(std::string(40 + i, 'x'));
		operator delete(leaked = static_cast<char *>(operator new(0)));
	}
	leaked = static_cast<char *>(operator new(1000)); // leak
	leaked = nullptr;
	return in_use != 1000;
}

// Allocates through the C++ library, through an installed one, and in a namespace named as Rust's.
// flags: -lz
#include <map>
#include <string>
#include <zlib.h>

namespace core
{
__attribute__((noinline)) static char *reserve()
{
	char *volatile block = new char[20000]; // own
	return block;
}
} // namespace core

int *volatile number;

int main()
{
	z_stream stream = {};
	deflateInit(&stream, 1); // zlib
	std::map<int, std::string> names;
	for (int i = 0; i < 500; i++)
		names[i].append(100, 'x'); // map
	char *volatile own = core::reserve();
	delete[] own;
#pragma GCC unroll 3
	for (int i = 0; i < 3; i++) {
		number = new int[1];
		operator delete(number);
	}
	return deflateEnd(&stream);
}

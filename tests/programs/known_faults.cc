// Leaks through every sort of function that a suppression has to name, and misuses the heap.
// With an argument it makes one more fault, which entries for the others must not hide.
// flags: -w -fno-optimize-sibling-calls
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

static void *volatile sink;

static void *checked_malloc(size_t size)
{
	sink = malloc(size);
	return sink;
}

// Optimization gives it a suffix such as ".constprop.0".
__attribute__((noinline)) static void cloned(int size, int unused)
{
	checked_malloc(size);
}

namespace store
{
template <class Item> void make()
{
	sink = std::make_unique<Item>().release();
}

struct Table {
	Table()
	{
		sink = new char[31];
	}

	void operator<<(int size)
	{
		sink = calloc(1, size);
	}
};

void fill()
{
	auto *names = new std::map<int, std::vector<std::string>>;
	for (int i = 0; i < 3; i++)
		(*names)[i].push_back(std::string(40, 'x'));
	sink = names;
}
} // namespace store

void copy_new_name()
{
	sink = strdup("a new leak beneath a function that has an accepted one");
}

void use_libc(bool more)
{
	void *block;
	sink = strdup("name");
	asprintf(reinterpret_cast<char **>(&block), "%d", 7);
	sink = nullptr;
	sink = realloc(sink, 9);
	sink = realloc(sink, 900);
	posix_memalign(&block, 64, 70);
	sink = aligned_alloc(64, 128);
	block = nullptr;
	if (more)
		copy_new_name();
}

void mismatch()
{
	sink = new int[4];
	delete static_cast<int *>(sink);
}

void mismatch_again()
{
	sink = new int[5];
	delete static_cast<int *>(sink);
}

void run(const char *extra)
{
	cloned(11, 0);
	store::make<long>();
	store::Table() << 12;
	store::fill();
	[] { sink = malloc(13); }();
	use_libc(strcmp(extra, "callee") == 0);
	mismatch();
	if (strcmp(extra, "caller") == 0)
		checked_malloc(14);
	if (strcmp(extra, "misuse") == 0)
		mismatch_again();
	sink = nullptr;
}

int main(int count, char **arguments)
{
	std::thread(run, count > 1 ? arguments[1] : "").join();
}

// Misuses the heap across threads and forks, or uses it at length, as its argument says.
// flags: -w -std=c++17 -fno-optimize-sibling-calls
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "tests/programs/accesses/cases.h"

#define STEP __attribute__((noinline)) static

STEP char *make()
{
	return filled(40);
}

STEP void drop(char *block)
{
	free(block);
}

STEP void touch(char *block)
{
	for (int i = 0; i < HIDE(1000); i++)
		USE(HIDE(block)[12]);
}

CASE(three_threads)
{
	char *block;
	std::thread([&] { block = make(); }).join();
	std::thread([&] { drop(block); }).join();
	touch(block);
}

CASE(inherited)
{
	char *block = make();
	if (fork() == 0) {
		drop(block);
		touch(block);
		_exit(0);
	}
	wait(NULL);
	drop(block);
}

CASE(bad_frees)
{
	char *block = make();
	drop(block + 16);
	drop(block);
	drop(block);
}

CASE(one_of_each)
{
	touch(freed(make()));
	USE(strlen(freed(text_of(9))));
	USE(write(-1, freed(make()), 4));
}

// A pointer in a freed block keeps nothing alive.
CASE(leak_behind_a_freed_block)
{
	char **holder = (char **)filled(64);
	holder[5] = make();
	drop((char *)HIDE(holder));
}

// Gigabytes pass through the quarantine, by free and by realloc alone.
CASE(much_is_freed)
{
	for (int i = 0; i < 300000; i++)
		drop(filled(i % 100 ? 50 : 300000));
	char *resized = NULL;
	for (int i = 0; i < 2000; i++)
		resized = (char *)memset(realloc(resized, 500000 + i), 1, 500000);
	drop(resized);
	struct rusage usage;
	CHECK(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss < 150 << 10);
}

// Every kind of changed call is under way again and again, with sized deletes among them.
CASE(busy)
{
	enum { SLOTS = 64, TURNS = 400000 };
	struct item {
		char text[100];
	} * items[SLOTS] = {};
	char *texts[SLOTS] = {};
	size_t sizes[SLOTS] = {};
	for (unsigned turn = 0; turn < TURNS; turn++) {
		unsigned slot = turn * 37 % SLOTS;
		size_t size = 1 + turn * 7919 % 3001, kept = std::min(size, sizes[slot]);
		char *text = texts[slot] = (char *)realloc(texts[slot], sizes[slot] = size);
		CHECK(!kept || (text[0] == (char)slot && text[kept - 1] == (char)slot));
		memset(text, slot, size);
		CHECK(!items[slot] || items[slot]->text[99] == (char)slot);
		delete items[slot];
		items[slot] = (item *)memset(new item, slot, sizeof(item));
	}
	for (int slot = 0; slot < SLOTS; slot++) {
		drop(texts[slot]);
		delete items[slot];
	}
}

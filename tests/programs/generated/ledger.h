// The heap blocks of a generated program, and the ledger of all that it does with them.
//
// Each site is a function of its own name, so the ledger says what the report must say of it. A
// process counts only what concerns its own blocks, and not those that it has inherited by a fork.
#pragma once

#include "tests/stress/stress.h"

enum Site {
	MALLOC,
	CALLOC,
	ALIGNED,
	NEW,
	NEW_ARRAY,
	REALLOC,
	FIRST_PLUGIN,
	SECOND_PLUGIN,
	LOST,
	INDIRECT,
	SITE_COUNT
};

static const char *const site_names[SITE_COUNT] = {
	"site_malloc",	"site_calloc",	     "site_aligned",	   "site_new",	"site_new_array",
	"site_realloc", "site_first_plugin", "site_second_plugin", "site_lost", "site_indirect",
};

enum { MAX_THREADS = 1 << 15 };

static struct Ledger {
	pid_t pid;
	struct {
		long allocations, frees, bytes_allocated, loads, stores;
	} sites[SITE_COUNT];
	long inherited_frees, failed_calls;
	int thread_count;
} ledger;

static struct ThreadEntry {
	pid_t tid;
	long allocations;
} thread_entries[MAX_THREADS];

static __thread ThreadEntry *this_thread;

static inline void enter_thread()
{
	int index = ADD(ledger.thread_count, 1) - 1;
	CHECK(index < MAX_THREADS);
	thread_entries[index] = { gettid(), 0 };
	this_thread = &thread_entries[index];
}

static inline void open_ledger()
{
	ledger = { getpid() };
	enter_thread();
}

// Appends one line of JSON to the output, which other processes share. Nothing is allocated.
static inline void print_ledger(const char *end, bool is_last = false)
{
	static char text[4096 + 24 * MAX_THREADS];
	char *at = text;
	at += sprintf(at, R"({"pid": %d, "end": %s, "inherited_frees": %ld, "failed_calls": %ld)",
		      ledger.pid, end, ledger.inherited_frees, ledger.failed_calls);
	at += sprintf(at, R"(, "is_last": %d)", is_last);
	for (int i = 0; i < SITE_COUNT; i++)
		at += sprintf(at,
			      R"(%s"%s": {"allocations": %ld, "frees": %ld, )"
			      R"("bytes_allocated": %ld, "loads": %ld, "stores": %ld})",
			      i ? ", " : R"(, "sites": {)", site_names[i],
			      ledger.sites[i].allocations, ledger.sites[i].frees,
			      ledger.sites[i].bytes_allocated, ledger.sites[i].loads,
			      ledger.sites[i].stores);
	for (int i = 0; i < ledger.thread_count; i++)
		at += sprintf(at, "%s[%d, %ld]", i ? ", " : R"(}, "threads": [)",
			      thread_entries[i].tid, thread_entries[i].allocations);
	at += sprintf(at, "]}\n");
	CHECK_EQ(write(1, text, at - text), at - text);
}

#define SITE \
	extern "C" NOINLINE __attribute__((optimize("no-optimize-sibling-calls"))) inline void *

SITE site_malloc(size_t size)
{
	return malloc(size);
}

SITE site_calloc(size_t size)
{
	return calloc(size / 8, 8);
}

SITE site_aligned(size_t size)
{
	void *block;
	return posix_memalign(&block, 64, size) == 0 ? block : nullptr;
}

SITE site_new(size_t size)
{
	return operator new(size);
}

SITE site_new_array(size_t size)
{
	return operator new[](size);
}

SITE site_realloc(void *old, size_t size)
{
	return realloc(old, size);
}

SITE site_lost(void *old, size_t size)
{
	return realloc(old, size);
}

SITE site_indirect(void *old, size_t size)
{
	return realloc(old, size);
}

static inline void count_allocation(Site site, size_t size)
{
	ADD(ledger.sites[site].allocations, 1);
	ADD(ledger.sites[site].bytes_allocated, size);
	ADD(this_thread->allocations, 1);
}

// Up to this many of a block's words, evenly spaced, hold a pattern that is no pointer.
enum { MARKED_WORDS = 24 };

struct Block {
	volatile uint64_t *words;
	size_t size;
	Site site;
	pid_t owner;

	bool is_own() const
	{
		return owner == ledger.pid;
	}

	size_t stride() const
	{
		return size / 8 / MARKED_WORDS + 1;
	}

	void fill() const
	{
		long stores = 0;
		for (size_t i = 0; i < size / 8; i += stride(), stores++)
			words[i] = ~(size + i);
		ADD(ledger.sites[site].stores, is_own() ? stores : 0);
	}

	void verify() const
	{
		long loads = 0;
		for (size_t i = 0; i < size / 8; i += stride(), loads++)
			CHECK_EQ(words[i], ~(size + i));
		ADD(ledger.sites[site].loads, is_own() ? loads : 0);
	}

	void count_free() const
	{
		verify();
		if (words)
			ADD(*(is_own() ? &ledger.sites[site].frees : &ledger.inherited_frees), 1);
	}

	// An empty block may be released too.
	void release()
	{
		count_free();
		if (site == NEW)
			operator delete((void *)words);
		else if (site == NEW_ARRAY)
			operator delete[]((void *)words);
		else
			free((void *)words);
		*this = {};
	}

	void adopt(void *fresh, size_t fresh_size, Site from)
	{
		CHECK(fresh);
		*this = { (uint64_t *)fresh, fresh_size, from, ledger.pid };
		count_allocation(site, size);
		fill();
	}

	void resize(size_t new_size)
	{
		if (site == NEW || site == NEW_ARRAY)
			release();
		count_free();
		adopt(site_realloc((void *)words, new_size), new_size, REALLOC);
	}
};

// Counts a program's own allocations, for tests to compare with the tracer's report.
//
// It is linked into the program with --wrap, and keeps its counts in the file that LEDGER names,
// so they survive forks, execs and kills. A call is counted as it begins and again as it ends: a
// report may or may not have one that a kill or a longjmp has cut short.
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/programs/await_tracer.h"

struct count {
	int64_t allocations, bytes;
};

static struct ledger {
	struct count begun, ended;
} unshared, *ledger = &unshared;

__attribute__((constructor)) static void open_ledger(void)
{
	int fd = getenv("LEDGER") ? open(getenv("LEDGER"), O_RDWR) : -1;
	if (fd >= 0) {
		ledger = (struct ledger *)mmap(NULL, sizeof(*ledger), PROT_READ | PROT_WRITE,
					       MAP_SHARED, fd, 0);
		close(fd);
	}
	// A static libc has allocated by now, which a tracer sees only if it launched the program.
	if (unshared.ended.allocations && !getenv("AWAIT_TRACER"))
		*ledger = unshared;
	await_tracer();
	unsetenv("AWAIT_TRACER");
}

static inline void add(struct count *count, int64_t allocations, size_t size)
{
	// A thread may be killed in between, and then its call must not seem to have ended.
	__atomic_add_fetch(&count->bytes, allocations * size, __ATOMIC_SEQ_CST);
	__atomic_add_fetch(&count->allocations, allocations, __ATOMIC_SEQ_CST);
}

// The asm labels keep the names unmangled when a C++ program has this file compiled as C++.
#define WRAP(name, parameters, arguments, size)                                     \
	void *real_##name parameters __asm__("__real_" #name);                      \
	void *wrap_##name parameters __asm__("__wrap_" #name);                      \
	void *wrap_##name parameters                                                \
	{                                                                           \
		add(&ledger->begun, 1, size);                                       \
		void *block = real_##name arguments;                                \
		add(block ? &ledger->ended : &ledger->begun, block ? 1 : -1, size); \
		return block;                                                       \
	}

WRAP(malloc, (size_t size), (size), size)
WRAP(calloc, (size_t count, size_t size), (count, size), (count * size))
WRAP(realloc, (void *old, size_t size), (old, size), size)
#ifdef __cplusplus
WRAP(_Znwm, (size_t size), (size), size)
WRAP(_Znam, (size_t size), (size), size)
#endif

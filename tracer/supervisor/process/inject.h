// Makes a thread run system calls of ours. It must be in a PTRACE_EVENT_STOP, and is in one again
// afterwards, with its registers and signal mask as they were. Under a seccomp filter that we
// have not tried and cannot suspend, the calls fail without being made.
#pragma once

#include "tracer/supervisor/process/state.h"

struct injection {
	struct thread *thread;
	uint64_t mask;
	bool began;
	bool suspends_seccomp;
	bool lost; // The thread has died meanwhile.
};

// Returns what the kernel does: a negative errno on failure.
long inject_call(struct injection *injection, long number, const uint64_t arguments[6]);
#define inject(injection, number, ...) \
	inject_call(injection, number, (const uint64_t[6]){ __VA_ARGS__ })

// Maps memory at exactly `address`; `fd` is -1 for zeros.
bool inject_map(struct injection *injection, uint64_t address, uint64_t size, int protection,
		int flags, long fd);

// Grows the mapping of *window bytes at `address` in place, if it is smaller than `size`.
bool inject_widen(struct injection *injection, uint64_t address, uint64_t *window, uint64_t size);

void injection_end(struct injection *injection);

#define INJECTION(name, into) \
	__attribute__((cleanup(injection_end))) struct injection name = { .thread = (into) }

// The address of a syscall instruction in the space, or 0.
uint64_t find_syscall_instruction(struct space *space);

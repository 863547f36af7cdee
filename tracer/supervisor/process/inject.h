// Makes a thread run system calls of ours. It must be in a PTRACE_EVENT_STOP, and is in one again
// afterwards, with its registers and signal mask as they were. Under a seccomp filter that we
// have not tried and cannot suspend, the calls fail without being made.
//
// Should the supervisor die at any point, the thread makes at most the current call and then
// restores itself.
#pragma once

#include "tracer/supervisor/process/state.h"

#define INJECTION_STUB_SIZE 32

// What the stub pops, below the thread's red zone.
struct injection_frame {
	uint64_t exit_call; // A child pops this in place of what follows, and so can only exit.
	uint64_t mask_call[5]; // Its number and arguments.
	uint64_t mask;
	uint64_t registers[9];
	uint64_t pc;
};

struct injection {
	struct thread *thread;
	uint64_t mask;
	uint64_t site; // Of the stub.
	uint8_t old_code[INJECTION_STUB_SIZE];
	struct injection_frame old_stack;
	pid_t child; // That inject_fork() has made.
	bool has_frame;
	bool trusts_filter; // Its calls are sure to be allowed.
	bool began;
	bool suspends_seccomp;
	bool lost; // The thread has died meanwhile, or does not answer.
};

// Returns what the kernel does: a negative errno on failure.
long inject_call(struct injection *injection, long number, const uint64_t arguments[6]);
#define inject(injection, number, ...) \
	inject_call(injection, number, (const uint64_t[6]){ __VA_ARGS__ })

// Lets calls be made that seccomp.c does not try filters with. Returns false if a filter might
// forbid them. With `is_needed`, --force takes that risk.
bool injection_allow_any_call(struct injection *injection, bool is_needed);
// Makes a child with a copy of the memory, without descriptors or an exit signal. It is left in a
// ptrace stop, and exits if it is ever resumed. Returns its id as the parent knows it.
long inject_fork(struct injection *injection);

// Maps memory at exactly `address`, and keeps it from being locked. `fd` is -1 for zeros.
bool inject_map(struct injection *injection, uint64_t address, uint64_t size, int protection,
		int flags, long fd);

// Grows the mapping of *window bytes at `address` in place, if it is smaller than `size`.
bool inject_widen(struct injection *injection, uint64_t address, uint64_t *window, uint64_t size);

void injection_end(struct injection *injection);

#define INJECTION(name, into) \
	__attribute__((cleanup(injection_end))) struct injection name = { .thread = (into) }

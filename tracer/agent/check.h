// The parts of the agent that serve --check-accesses.
#pragma once

#include "tracer/agent/agent.h"

#pragma GCC visibility push(hidden)

// poison.c

// Gives the thread its view of the poison.
void join_checks(struct agent_thread *thread);
// The address of the first poisoned byte of the range, or 0.
uint64_t find_poison(const struct agent_thread *thread, uint64_t start, uint64_t size);
void unpoison(struct agent_thread *thread, uint64_t start, uint64_t size);

// The block is padded already. `front` bytes before it are poisoned too.
void begin_block(struct agent_thread *thread, uint64_t address, uint64_t size, unsigned front);
void stamp_block(struct agent_thread *thread, uint64_t address, union stamp allocation);
// `freed` must stay in place until the block is forgotten.
void poison_block(struct agent_thread *thread, const struct freed_block *freed);
void forget_block(struct agent_thread *thread, uint64_t address);
// Fetches the parts of the shadow that a block's end or next beginning needs.
void prefetch_block(const struct agent_thread *thread, uint64_t address);
// These return false if no block begins at `address`, or none is around or beside it.
bool find_block(const struct agent_thread *thread, uint64_t address, struct known_block *ret);
bool find_nearest_block(const struct agent_thread *thread, uint64_t address,
			struct known_block *ret);

// quarantine.c

// Poisons a live block, and keeps it for the function at `free`. Returns NULL if memory has run
// out.
struct freed_block *quarantine(struct agent_thread *thread, const struct freed_block *block,
			       uint64_t free);
// Returns a block that is due to be freed, or 0. A thread asks until it gets none.
uint64_t leave_quarantine(struct agent_thread *thread, bool is_first, uint64_t *ret_free);
// Returns a padded block of the allocator that has the function `free`, or 0.
uint64_t take_reusable_block(struct agent_thread *thread, uint64_t size, uint64_t free);

// guarded_calls.c

// The thread is at a hook, which the recorder has seen. Returns how to leave the agent.
unsigned guard_entry(struct agent_thread *thread, const struct cached_hook *cached);
// The thread has returned to `pc` from within the allocator, which the recorder has yet to see.
unsigned guard_return(struct agent_thread *thread, uint64_t pc);

// check.c

// What is being checked.
struct checked_place {
	uint64_t pc;
	const char *call; // The name of the routine or system call, or NULL.
	bool is_system_call;
	bool is_in_libc;
};

// Reports the range from its first bad byte on, if it has one.
void check_range(struct agent_thread *thread, const struct checked_place *place, uint64_t start,
		 uint64_t size, bool store);
void check_instruction(struct agent_thread *thread, const struct checked_insn *insn);

// check_routines.c

// `at` is aligned. A page that cannot be read ends a search, as it will end the routine.
bool is_readable(uint64_t at);
// How many characters a search for `wanted` or `other` reads, if it stops after `limit`.
uint64_t search_length(uint64_t at, uint64_t limit, unsigned width, uint32_t wanted,
		       uint32_t other);
void check_routine(struct agent_thread *thread, const struct routine *routine, uint64_t pc);

// check_syscalls.c

// The thread is about to make the call.
void check_syscall(struct agent_thread *thread);

#pragma GCC visibility pop

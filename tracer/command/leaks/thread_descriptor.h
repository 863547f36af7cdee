// Reads the descriptor that glibc and musl put at a thread's thread pointer, above its thread-local
// storage and its stack. Its layout changes between versions, so fields are found by what the
// library publishes for debuggers, or by their structure.
#pragma once

#include "tracer/command/leaks/target.h"

enum { DESCRIPTOR_SIZE = 2304 };

struct thread_descriptor {
	uint64_t address;
	uint64_t words[DESCRIPTOR_SIZE / sizeof(uint64_t)];
};

// Returns false if there is none: a finished thread's stack may have been put to another use since.
bool descriptor_read(const struct target *target, uint64_t thread_pointer,
		     struct thread_descriptor *ret);

// Returns the thread's stack, up to the end of the descriptor. Empty unless it holds
// `stack_pointer`.
struct range descriptor_stack(const struct target *target,
			      const struct thread_descriptor *descriptor, uint64_t stack_pointer);

// glibc's lists of the threads that are running or are yet to be joined.
struct thread_lists {
	uint64_t link_offset; // In a descriptor.
	bool is_published;
	struct map members; // The addresses of their links.
};

// The caller clears `members`.
struct thread_lists thread_lists_read(const struct target *target);

// What has become of a finished thread's stack.
enum stack_fate {
	STACK_AWAITS_JOIN, // The descriptor still holds the thread's result.
	STACK_CACHED, // The library keeps it for another thread.
	STACK_RETURNED, // The program supplied it, and may use it for anything now.
};

enum stack_fate descriptor_fate(const struct target *target, const struct thread_lists *lists,
				const struct thread_descriptor *descriptor);

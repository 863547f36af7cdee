// A stopped process, as the leak check needs it. All calls made so far have been delivered.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "tracer/base/range.h"
#include "unwind/maps.h"
#include "unwind/unwind_rule.h"

struct thread_snapshot {
	// Where the live part of its stack begins, red zone included. For a thread inside exit()
	// or its like, the frame of the caller. For a finished thread, where it was last.
	uint64_t stack_pointer;
	uint64_t stack_top; // Its first stack pointer, or 0 if we did not see it start.
	uint64_t thread_pointer; // The FS base.
	bool finished; // Another thread may have been given its stack since.
	uint32_t id;
	struct unwind_frame frame; // The innermost of those that are live.
	bool is_exact; // Its pc is the next instruction, not a return address.
	// Its share of the snapshot's `root_words`.
	uint32_t first_root_word;
	uint32_t root_word_count;
};

struct snapshot {
	pid_t tid; // Any of its threads.
	int memory_fd; // /proc/PID/mem
	int pagemap_fd; // /proc/PID/pagemap, or -1.
	const struct mapping *mappings; // In order of address, without the tracer's own.
	size_t mapping_count;
	// Memory that was obtained inside allocator calls (mmap, mremap, brk) and not given back,
	// in order of address.
	const struct range *allocator_memory;
	size_t allocator_memory_count;
	// Likewise what the program has mapped for itself.
	const struct range *own_memory;
	size_t own_count;
	bool has_called_exit;
	const struct thread_snapshot *threads;
	size_t thread_count;
	// The live registers of all threads, and blocks on their way into or out of the allocator.
	const uint64_t *root_words;
	size_t root_word_count;
};

// Returns whether reading the mapping could do anything more than give its bytes.
bool mapping_is_device(const struct mapping *mapping);

// Unwinds a stack of another process with libunwind-ptrace.
//
// The caller supplies the registers, so the thread need only hold still: it may be in a ptrace
// stop or waiting in the agent.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "disasm/registers.h"
#include "unwind/maps.h"
#include "unwind/unwind_rule.h"

struct remote_frame {
	uint64_t pc;
	// Beyond the first frame, only rsp and the callee-saved registers are known.
	uint64_t registers[GPR_COUNT];
	bool exact; // `pc` is the next instruction to run, not a return address.
	struct unwind_rule rule; // unwind_remote() sets this.
};

struct unwinder;

// The result borrows `maps` and `memory_fd`, which is /proc/PID/mem.
struct unwinder *unwinder_create(const struct maps *maps, pid_t pid, int memory_fd);
void unwinder_destroy(struct unwinder *unwinder);

// This must be called when an image is unloaded.
void unwinder_flush(struct unwinder *unwinder);

// Returns the rule of the frame that continues at `pc`, which is a return address unless `exact`.
struct unwind_rule unwinder_rule_at(struct unwinder *unwinder, uint64_t pc, bool exact);

// Writes `first` and its callers to `ret` and returns their number. The frames are those that
// following the rules gives, wherever rules suffice. *ret_complete is false if the walk
// ended before the outermost frame, for lack of room or of information. A guess is
// believed only if it leads into a mapping that the maps show to be executable.
size_t unwind_remote(struct unwinder *unwinder, const struct remote_frame *first, size_t capacity,
		     struct remote_frame *ret, bool *ret_complete);

// Numbers the frames of all processes, and tells the command of each once.
#pragma once

#include "tracer/supervisor/process/state.h"

struct frame_table *frame_table_create(void);

struct known_frame {
	uint32_t id;
	bool watched; // One of its functions matches --watch.
	bool needs_libunwind; // Its unwind rule has led the agent astray.
};

struct known_frame frame_at(struct space *space, uint64_t pc, bool exact);
// Returns the frame of an instruction that accesses memory. `module` may be NO_ID.
uint32_t frame_of_instruction(struct space *space, uint32_t module, uint64_t offset);
void prefetch_frame_of_instruction(const struct space *space, uint32_t module, uint64_t offset);
// From now on the frame needs libunwind.
void frame_distrust_rule(struct space *space, uint64_t pc, bool exact);

// Names the frames of generated code that the process's perf map has come to cover since they were
// announced. Java writes that file only when it is told to, or as it exits.
void name_generated_frames(struct space *space);
void generated_code_destroy(struct generated_code *code);

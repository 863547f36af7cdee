// Numbers the modules, allocators and frames of all processes, and tells the command of each once.
#pragma once

#include "tracer/supervisor/process/state.h"
#include "tracer/supervisor/survey/survey.h"
#include "unwind/remote.h"

struct known_module {
	uint32_t id;
	struct survey survey;
};

struct registry *registry_create(void);

struct known_module *registry_module(struct space *space, struct module *module);
// Returns whether any module so far has had a function for options->allocators[index].
bool registry_has_custom_allocator(const struct registry *registry, size_t index);

struct known_frame {
	uint32_t id;
	bool watched; // One of its functions matches --watch.
	bool needs_libunwind; // Its unwind rule has led the agent astray.
};

struct known_frame registry_frame(struct space *space, uint64_t pc, bool exact);
// Returns the frame of an instruction that accesses memory. `module` may be NO_ID.
uint32_t registry_instruction(struct space *space, uint32_t module, uint64_t offset);

// Unwinds the stack of an allocator call into `ret`, whose frames last until the next call.
void registry_unwind(struct space *space, const struct caller *caller, struct stack *ret);
// Does the same from any frame.
void registry_unwind_from(struct space *space, const struct remote_frame *first, struct stack *ret);

// Compares the stack that was last unwound with the frames that the agent has `walked`, which end
// with NO_ID or at the greatest depth. Returns NULL if they agree. Otherwise it returns the last
// frame that they share, which from now on needs libunwind.
const struct remote_frame *registry_compare_stack(struct space *space, const struct stack *unwound,
						  const uint32_t *walked);

// Names the frames of generated code that the process's perf map has come to cover since they were
// announced. Java writes that file only when it is told to, or as it exits.
void registry_name_generated_code(struct space *space);
void generated_code_destroy(struct generated_code *code);

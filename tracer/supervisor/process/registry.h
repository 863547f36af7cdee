// Numbers the modules, allocators and frames of all processes, and tells the command of each once.
#pragma once

#include "tracer/supervisor/process/state.h"
#include "tracer/supervisor/survey/survey.h"

struct known_module {
	uint32_t id;
	struct survey survey;
};

struct registry *registry_create(void);

struct known_module *registry_module(struct space *space, struct module *module);
// Whether any module so far has had a function for options->allocators[index].
bool registry_has_custom_allocator(const struct registry *registry, size_t index);

struct known_frame {
	uint32_t id;
	bool watched; // One of its functions matches --watch.
};

struct known_frame registry_frame(struct space *space, uint64_t pc, bool exact);
// For an instruction that accesses memory; `module` may be NO_ID.
uint32_t registry_instruction(struct supervisor *supervisor, uint32_t module, uint64_t offset);

// Unwinds the stack of an allocator call into `ret`, whose frames last until the next call.
void registry_unwind(struct space *space, const struct caller *caller, struct stack *ret);

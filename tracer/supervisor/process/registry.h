// Numbers the modules and allocators of all processes, and tells the command of each once.
#pragma once

#include "tracer/supervisor/process/state.h"
#include "tracer/supervisor/survey/check_survey.h"

struct known_module {
	uint32_t id;
	struct survey survey;
	struct map clear_entries; // By offset; see inward_jumps.h.
	struct check_survey *checks; // It is NULL without --check-accesses.
};

struct registry *registry_create(void);

struct known_module *registry_module(struct space *space, struct module *module);
// Returns whether any module so far has had a function for options->allocators[index].
bool registry_has_custom_allocator(const struct registry *registry, size_t index);

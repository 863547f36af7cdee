// The variables of the loaded modules, by address, with each thread's thread-local ones.
#pragma once

#include "tracer/command/leaks/target.h"

struct variables;

// It reads a module's symbols when they are first needed.
struct variables *variables_new(const struct target *target);
void variables_free(struct variables *variables);

struct variable {
	const struct loaded_image *image; // NULL for the values of pthread_setspecific().
	const struct thread_snapshot *thread; // NULL unless it is thread-local.
	const char *symbol; // NULL if no symbol covers it.
	uint64_t offset; // In the image, or in its block of thread-local storage.
	struct range memory; // Empty if there is no symbol.
};

// Adds to a set of ranges each thread's copy of the part `offsets` of a module's storage.
void variables_add_copies(const struct variables *variables, const struct loaded_image *image,
			  struct range offsets, GArray *set);

// Returns false if the address is neither in a module's data nor in a thread's own storage.
bool variable_at(struct variables *variables, uint64_t address, struct variable *ret);

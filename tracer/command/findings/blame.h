// Tells the user's code from library code, and walks a stack through the user's calls alone.
//
// The first of those calls takes the blame for the stack. Frames are symbolized no further than
// the walk goes, and each of them is judged only once.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "tracer/command/profile/profile.h"

// A place is one call in the source: a frame of the catalog, and one of the functions inlined at
// it.
struct place {
	uint32_t frame;
	uint32_t location;
	uint32_t folded; // The number of library calls that it stands for; 0 in the user's code.
};

// A label is how a place reads, as safe text. Places that read alike share one label.
struct place_label {
	const char *name; // The short function name, or else "libfoo.so+0x1a2b".
	const char *source; // "file.c:12", or else the module, or "" if the name has that.
	const char *text; // Both of those.
	uint32_t id; // Counts up from 1.
	bool named; // The function is known.
};

struct blame;

struct blame *blame_new(const struct profile *profile);
void blame_free(struct blame *blame);

// The result lasts as long as `blame`.
const struct place_label *blame_label(struct blame *blame, struct place place);

// Returns whether the place is in library code, which a walk passes over.
bool blame_is_library(struct blame *blame, struct place place);

struct blame_walk {
	const uint32_t *frames;
	uint32_t depth;
	uint32_t position; // Of `at` in the stack.
	struct place at;
	const struct place_label *label; // Of `at`; NULL once the walk has ended.
	// This is the library function that `at` called, if `folded` is not 0. See
	// blame_library_call().
	struct place library;
	// The stack has code of the user's build, so libraries that came with the system are
	// folded.
	bool folds_installed;
	bool has_named_caller;
};

// Starts at the place to blame, which is the innermost one if all are library code.
struct blame_walk blame_begin(struct blame *blame, const uint32_t *frames, uint32_t depth);
// Steps to the next caller that reads differently. The walk ends after main(). With `prefer_named`
// it passes over callers without a name, unless the stack has no named one.
void blame_step(struct blame *blame, struct blame_walk *walk, bool prefer_named);
// Mixes how the stack reads into `hash`, and returns 63 bits.
uint64_t blame_hash(struct blame *blame, const struct site_info *stack, uint64_t hash);
// Completes `walk->library`, which may take reading the library's debug information.
struct place blame_library_call(struct blame *blame, const struct blame_walk *walk);

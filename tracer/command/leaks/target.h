// The process under a leak check: its model, its stopped state, its memory and its loaded modules.
#pragma once

#include <glib.h>

#include "tracer/allocators/descriptions.h"
#include "tracer/command/heap/heap.h"
#include "tracer/inspect/scanner.h"

struct loaded_image {
	struct range span;
	uint64_t bias;
	struct module *file; // NULL if it could not be opened.
	const char *name;
	bool is_system; // It is the loader, or a C or C++ runtime.
	bool defines_malloc;
	const struct allocator_description *allocator; // NULL unless it defines one that we know.
};

struct target {
	const struct heap *heap;
	struct catalog *catalog;
	const struct snapshot *snapshot;
	struct scanner *scanner;
	GArray *images; // Of struct loaded_image, in order of address.
	// The allocator that serves the program, or NULL if it is none that we know.
	const struct allocator_description *allocator;
	bool has_glibc; // Its malloc may be at work beside that allocator, or beneath it.
};

void target_init(struct target *target, const struct heap *heap, const struct snapshot *snapshot);
void target_clear(struct target *target);

// Returns NULL if there is none.
const struct loaded_image *target_image_at(const struct target *target, uint64_t address);
// Returns the address of a variable of the C library or the loader, or 0.
uint64_t target_runtime_variable(const struct target *target, const char *name);
// Does the same for any module. The program's copy of a library's variable comes first.
uint64_t target_exported_variable(const struct target *target, const char *name);
// Returns the offset of a field of glibc's, by the name under which it is published for debuggers,
// such as "_thread_db_pthread_list". Returns false if it is not published.
bool target_published_offset(const struct target *target, const char *name, uint64_t *ret);
// Returns 0 if the word cannot be read.
uint64_t target_word(const struct target *target, uint64_t address);

// Returns the image after `image`, or the first if that is NULL, or NULL at the end.
static inline const struct loaded_image *target_next_image(const struct target *target,
							   const struct loaded_image *image)
{
	const struct loaded_image *all = (const void *)target->images->data;
	size_t next = image ? (size_t)(image - all) + 1 : 0;
	return next < target->images->len ? &all[next] : NULL;
}

#define FOR_EACH_IMAGE(image, target)                   \
	for (const struct loaded_image *(image) = NULL; \
	     ((image) = target_next_image(target, image));)

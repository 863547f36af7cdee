// What we know of each allocator and runtime, as plain data that the supervisor's survey and the
// command both read. Each has a file in this folder; a new one also gets a line in descriptions.c.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tracer/protocol/allocator_kind.h"
#include "tracer/protocol/call_form.h"

// A function that gets a breakpoint.
struct entry_point {
	const char *symbol;
	enum allocator_kind kind;
	uint8_t form; // An enum call_form, with its flags.
	enum allocator_family family;
	enum hook_role role;
};

enum site_role {
	ROLE_ORDINARY,
	ROLE_HOUSEKEEPING, // For the runtime's own needs, such as a locale. Checked like any other.
	ROLE_RUNTIME, // The runtime keeps these blocks for itself, and may point into their middle.
	ROLE_STDIO_BUFFER, // Likewise, and any pointer in one is left from an older block.
};

// The functions whose names begin with `prefix` allocate for the runtime, not for the program.
struct own_blocks {
	const char *prefix;
	enum site_role role;
};

// Every list ends with a zeroed element, and may be NULL.
struct allocator_description {
	const char *name;

	// How a module is known to hold it.
	const char *const *libraries; // Starts of the names of libraries that hold nothing else.
	const char *landmark; // A function that only it defines.
	const char *constant; // Text among its constants, which survives stripping.

	// Where several symbols name one function, the earliest gives it its name.
	const struct entry_point *entry_points;
	const char *const *prefixes; // A build may put one of these before every symbol.
	// In a module that lacks one of these texts, they are not hooked.
	const char *const *required_constants;
	bool is_inlined; // Many of its calls pass through no function.
	// Patterns for the names of its public functions, and for those among them that neither
	// give nor take a block. A program that uses any other one is not seen whole.
	const char *const *interface;
	const char *const *harmless;

	// Its internals.
	const struct own_blocks *own_blocks;
	const char *const *cache_flushers; // They pass cached blocks to free() a second time.
	const char *constructor; // The entry point in which it maps its tables of all blocks.
	bool has_static_tables; // Its tables of blocks lie in its module's data.
	uint8_t classes_per_doubling; // Of its size classes; 0 for the usual 4.
	bool has_chunk_headers; // See chunk_header.h.
	const char *const *data_prefixes; // Starts of the symbols of its variables.

	// What --check-accesses needs. The lists are of patterns.
	// So many bytes before a padded block are no other block's. Without any, it is not checked.
	uint8_t unowned_front;
	bool trusts_sizes; // A sized free goes wrong if the size is not that of the request.
	bool resizes_to_empty; // realloc(p, 0) gives a block.
	const char *const *usable_sizes; // These give a block's capacity, as malloc_usable_size.
	const char *const *good_sizes; // These give the capacity that a request would get.
	const char *const *heap_walkers; // These read the headers between blocks.
};

extern const struct allocator_description standard_description, glibc_description, musl_description,
	jemalloc_description, tcmalloc_description, google_tcmalloc_description,
	mimalloc_description, tbb_description, glib_description, redis_description,
	partition_alloc_description;

// This lists all descriptions, and then NULL.
extern const struct allocator_description *const allocator_descriptions[];

#define FOR_EACH_DESCRIPTION(each)                                                          \
	for (const struct allocator_description *const *each##_at = allocator_descriptions, \
						       *(each);                             \
	     ((each) = *each##_at); each##_at++)

// What a function's name says.
struct known_symbol {
	const struct allocator_description *allocator;
	const struct entry_point *entry_point; // Or NULL.
	size_t rank; // Of two names for one function, the lower is the better.
	bool is_landmark;
};

// Returns NULL if the name says nothing.
const struct known_symbol *known_symbol(const char *symbol);
// Returns the allocator of a library that holds nothing else, or NULL.
const struct allocator_description *allocator_of_library(const char *name);

// Returns the role of the blocks that a function of the runtime allocates. `function` may be NULL.
enum site_role role_of_function(const char *function);
bool is_cache_flusher(const char *function);

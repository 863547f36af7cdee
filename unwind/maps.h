// Knows what is mapped where in one address space, and which ELF modules the mappings belong to.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "unwind/module.h"

// The tracer gives this name to the files that it makes in a process, which are no modules.
#define OWN_FILE_NAME "ptrace-mtrace"

struct mapping {
	uint64_t start;
	uint64_t end;
	int protection; // Its bits are PROT_READ, PROT_WRITE and PROT_EXEC.
	bool shared;
	uint64_t file_offset;
	dev_t device;
	uint64_t inode; // It is 0 for anonymous memory.
	const char *name; // It is "" for anonymous memory, and lives until the next refresh.
};

bool mapping_is_vdso(const struct mapping *mapping);

// An image is one load of a module. Its address stays the same for as long as it is loaded.
struct image {
	struct module *module;
	uint64_t bias;
	uint64_t start;
	uint64_t end;
};

// The cache shares modules between address spaces: one file is one module for the cache's life.
struct module_cache;
struct module_cache *module_cache_create(void);
void module_cache_destroy(struct module_cache *cache);

struct maps;

// New maps are empty until their first refresh.
struct maps *maps_create(struct module_cache *cache);
// Copies the maps for a forked child. The copy has images of its own.
struct maps *maps_copy(const struct maps *maps);
void maps_destroy(struct maps *maps);

struct maps_observer {
	void (*unloaded)(const struct image *image, void *context);
	void (*loaded)(const struct image *image, void *context);
	void *context;
};

// Reads the mappings of the live thread `tid` again, then reports the images that went and those
// that came, in that order. Only a module with an executable mapping is an image; the vdso is one.
// `memory_fd` is /proc/tid/mem, for modules whose file cannot be opened. `observer` may be NULL.
// Returns false, with nothing changed, if the thread is gone.
bool maps_refresh(struct maps *maps, pid_t tid, int memory_fd,
		  const struct maps_observer *observer);

// The next two cost no more in a large process than in a small one. Each returns false if it cannot
// do its job; maps_refresh() must then do it.

// Refreshes only what lies from *start to *end, and widens those bounds to all that it has read.
bool maps_refresh_part(struct maps *maps, pid_t tid, int memory_fd, uint64_t *start, uint64_t *end,
		       const struct maps_observer *observer);
// Adds the libraries that the dynamic loader has loaded. Call it at each call of the loader's hook.
bool maps_follow_loader(struct maps *maps, pid_t tid, int memory_fd,
			const struct maps_observer *observer);

// See mapping_table_assume(). It also returns false within an image.
bool maps_assume(struct maps *maps, uint64_t start, uint64_t end, int protection);
// Returns whether `code` is an executable mapping of a file that no image accounts for.
bool maps_may_lack_image(const struct maps *maps, const struct mapping *code);

// These give their results in order of address.
const struct mapping *maps_mappings_within(const struct maps *maps, uint64_t start, uint64_t end,
					   size_t *ret_count);
const struct mapping *maps_mappings(const struct maps *maps, size_t *ret_count);
const struct image *const *maps_images(const struct maps *maps, size_t *ret_count);

// These return NULL if nothing lies at `address`.
const struct mapping *maps_mapping_at(const struct maps *maps, uint64_t address);
const struct image *maps_image_at(const struct maps *maps, uint64_t address);
// Returns whether the mapping at `address` has a bit of `protection`.
bool maps_allow(const struct maps *maps, uint64_t address, int protection);

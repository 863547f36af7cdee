// Which modules and sites of a trace belong to a runtime or an allocator, not to the program.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "tracer/allocators/descriptions.h"
#include "tracer/command/heap/catalog.h"

// Returns whether the module is the C library, the C++ library or the dynamic loader.
bool runtime_is_system_module(const struct catalog *catalog, uint32_t module);
// Returns whether the module is an allocator and nothing else, so that its data is no root.
bool runtime_is_allocator_module(const struct catalog *catalog, uint32_t module);

// Returns whether this call of free() may be glibc emptying the cache of a thread that ends.
bool runtime_flushes_cache(struct catalog *catalog, const struct site_info *site);

// Tells the roles of sites. Reads symbols but no debug information.
struct runtime_sites;
struct runtime_sites *runtime_sites_new(const struct catalog *catalog);
void runtime_sites_free(struct runtime_sites *sites);
enum site_role runtime_site_role(struct runtime_sites *sites, const struct site_info *site);

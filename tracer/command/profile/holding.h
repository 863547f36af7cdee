// Who holds the reachable blocks of a profile's process, and what the lost ones hang from.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tracer/protocol/verdict.h"

struct profile_root {
	const char *name;
	enum root_kind kind;
	int64_t retained_bytes; // What only this root keeps alive.
	int64_t held_bytes; // That, and the shared blocks that are nearest to it.
	int64_t mapped_bytes; // What is nearest to it of the program's own mappings.
};

// This holds the blocks of one site that one root holds by one path.
struct profile_holding {
	const struct profile_root *root;
	const struct profile_holding *parent; // NULL if the root points to them itself.
	uint32_t site; // An index into the process's sites, or NO_ID for older memory.
	int64_t blocks;
	int64_t bytes;
	int64_t total_bytes; // With all that is held through them.
	bool is_mapping; // In place of older memory, the step leads through own mappings.
};

// This holds the indirectly lost blocks of one site that hang from the lost blocks of another, or
// of itself.
struct profile_hanger {
	uint32_t site; // An index into the process's sites.
	bool in_cycle; // With those lost blocks.
	int64_t blocks;
	int64_t bytes;
};

// What a site has of these.
struct site_structure {
	const struct profile_holding **holdings; // Of its own blocks, the largest first.
	size_t holding_count;
	struct profile_hanger *hangers; // Of its lost blocks, the largest first.
	size_t hanger_count;
	int64_t cycles; // Its lost blocks that each stand for a cycle.
	bool inherited; // It is an ancestor's, and this process has lost some of its blocks.
};

struct process_structure {
	bool is_known; // A trace of version 1 has none, and nor has a difference.
	bool has_guessed_paths;
	struct profile_root *roots; // The most retained first.
	size_t root_count;
	struct profile_holding *holdings; // Each comes after its parent.
	size_t holding_count;
};

// Fills `ret` with the holdings on the way from the root, itself last. Returns how many.
size_t holding_path(const struct profile_holding *holding,
		    const struct profile_holding *ret[MAX_PATH_LENGTH]);
// Returns the name that the JSON uses.
const char *root_kind_name(enum root_kind kind);

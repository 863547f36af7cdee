// The outcome of a leak check, as an event carries it: what is lost, and who holds the rest. It
// names sites, never blocks, so its size does not follow the size of the heap.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A forked process may lose a block of an ancestor's. The site id of such a block is this plus an
// index into `inherited_sites`.
#define FIRST_INHERITED_SITE (UINT32_C(1) << 31)

struct inherited_site {
	uint32_t process;
	uint32_t site;
};

enum leak_kind { LEAK_LOST, LEAK_INDIRECT, LEAK_POSSIBLE, LEAK_REACHABLE, LEAK_KIND_COUNT };

// A set of the sites, each with a leak kind, whose blocks lead to some lost block. It is the union
// of two earlier sets and of its own site. Sets are numbered from 1, and 0 is the empty one.
struct ancestry {
	uint32_t site; // Or NO_ID.
	enum leak_kind kind;
	uint32_t parts[2];
};

// Several groups may have the same site, thread and kind.
struct leak_group {
	uint32_t site;
	uint32_t thread;
	enum leak_kind kind;
	uint64_t blocks;
	uint64_t bytes;
	// These are for lost and indirect blocks, if the verdict `has_structure`.
	uint32_t ancestry;
	uint32_t leader; // The site of the lost block that they hang from, or their own.
	bool in_cycle; // With that block.
};

// Where several roots lead to a block, one of an earlier kind is its holder; but a global variable
// and a thread-local one rank alike.
enum root_kind {
	ROOT_GLOBAL,
	ROOT_TLS,
	ROOT_STACK,
	ROOT_REGISTER,
	ROOT_MAPPING,
	ROOT_UNKNOWN,
	ROOT_KIND_COUNT,
};

struct root {
	const char *name;
	enum root_kind kind;
	uint64_t held_bytes; // Of the blocks whose shortest path begins here.
	uint64_t retained_bytes; // Of those of them that no other root of its rank leads to.
	uint64_t mapped_bytes; // Of the program's own mappings, as for `held_bytes`.
};

enum { MAX_PATH_LENGTH = 24 };

// The reachable blocks of one site whose shortest paths from a root pass through the same sites.
// The holdings form a tree under each root, of which the smallest branches are left out.
struct holding {
	uint32_t root;
	uint32_t parent; // An earlier holding, or NO_ID if the root points to the blocks itself.
	uint32_t site; // NO_ID for blocks from before an attach or a fork, and for mappings.
	uint64_t blocks;
	uint64_t bytes;
	uint64_t total_bytes; // With all that is held through them.
	bool is_mapping; // It is a step through the program's own mappings.
};

// It holds until the process's next call.
struct verdict {
	const struct leak_group *groups;
	size_t group_count;
	uint64_t resident_heap_bytes;

	bool has_structure; // The rest was measured; a trace of version 1 lacks it.
	bool has_guessed_paths; // Those through older blocks, whose bounds the allocator hides.
	const struct inherited_site *inherited_sites;
	size_t inherited_site_count;
	const struct ancestry *ancestries;
	size_t ancestry_count;
	const struct root *roots;
	size_t root_count;
	const struct holding *holdings;
	size_t holding_count;
};

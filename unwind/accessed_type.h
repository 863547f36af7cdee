// Finds the structure that an instruction accesses, from the DWARF of its function.
#pragma once

#include "unwind/module.h"

struct structure_member {
	uint32_t offset;
	uint32_t size; // 0 for a flexible array.
	const char *name; // Such as "position.x". Members of base classes have no prefix.
	bool is_array;
};

struct structure {
	const char *name;
	uint32_t size;
	struct structure_member *members; // In order of offset. They do not overlap.
	size_t member_count;
};

// Such names belong to the standard library, as those inside std::atomic and std::string do.
static inline bool is_reserved_name(const char *name)
{
	return name && name[0] == '_' && (name[1] == '_' || (name[1] >= 'A' && name[1] <= 'Z'));
}

struct accessed_type {
	const struct structure *structure; // It lives as long as the module. NULL if it is unknown.
	int64_t offset; // Of the access in it, less any index that was added on the way.
};

// `offset` is the instruction's. It never waits for debuginfod.
struct accessed_type module_accessed_type(struct module *module, uint64_t offset);

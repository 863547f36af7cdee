// What --layout adds to a profile: each site's fields, and the lines that threads contend for.
#pragma once

#include "tracer/protocol/event.h"

struct heap;
struct profile;
struct profile_process;

// A line has as many bytes as the masks of a `struct line_user` have bits.
enum { LINE_BYTES = 64 };

struct profile_line_user {
	const struct line_user *use;
	const struct thread_info *thread;
	uint32_t site; // An index into the process's sites, or NO_ID.
};

struct profile_line {
	uint64_t address;
	bool is_true;
	struct profile_line_user *users; // A thread's are adjacent.
	size_t user_count;
};

struct process_layout {
	bool measured;
	struct profile_line *lines; // The busiest first.
	size_t line_count;
};

// `site_indexes` leads from the first id of a site to its index in the process, or to NO_ID.
void build_layout(struct profile *profile, struct profile_process *process, const struct heap *heap,
		  const uint32_t *site_indexes);

// Returns the member that holds the byte at `offset`, in an element if there is a stride; or NULL.
const struct named_member *member_at(const struct site_fields *site, int64_t offset);
// Returns the member that the user finds at one byte of its line, or NULL.
const struct named_member *member_in_line(const struct profile_process *process,
					  const struct profile_line_user *user, unsigned byte);
// Returns the frame of an instruction that stands for the accesses, or NULL.
const uint32_t *typical_access(const struct field *field);
// Returns whether --focus leaves a site of the line in the report.
bool line_is_in_focus(const struct profile_process *process, const struct profile_line *line);
// Does the same as typical_access(), for a thread's use of a line.
const uint32_t *typical_line_access(const struct line_user *use);

// A flexible array runs on to the end of its block.
static inline bool is_flexible(const struct named_member *member)
{
	return member->offset + member->size >= INT32_MAX;
}

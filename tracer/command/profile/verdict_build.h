// Carries a leak check's verdict into a profile. Private to tracer/command/profile/.
#pragma once

#include "tracer/command/profile/profile.h"
#include "tracer/command/profile/site_index.h"
#include "tracer/command/suppressions/suppressor.h"

struct verdict_builder {
	struct profile *profile;
	// Its array of sites has room for the verdict's inherited ones too.
	struct profile_process *process;
	const struct heap *heap;
	const uint32_t *site_indexes; // From the first id of a site to its index, or NO_ID.
	struct profile_thread *threads;
	const uint32_t *thread_indexes; // From an owner to its place in `threads`.
};

// Sets the leaks of the process, its sites and their threads.
void build_leaks(const struct verdict_builder *builder, struct suppressor *suppressor);
// Sets the roots and the holdings.
void build_holders(const struct verdict_builder *builder);

// Returns the index of one of the process's own sites, or NO_ID.
static inline uint32_t own_site_index(const struct verdict_builder *builder, uint32_t id)
{
	return site_index(builder->heap, builder->site_indexes, id);
}

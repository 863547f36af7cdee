// Maps the agent into an address space, and takes it out again.
#pragma once

#include "tracer/supervisor/process/inject.h"
#include "tracer/supervisor/translate/cache.h"

struct agent_link {
	struct cache *cache;
	char *cache_key; // A reference-counted string; see spare_caches.h.
	uint64_t unrenewable_size; // A renewal of the cache has failed at this size.
	GHashTable *retired_accessors; // See accessor_readout.h. It may be NULL.
	struct mailboxes *mailboxes;
	uint64_t base;
	uint64_t cache_window; // How much of each file this process has mapped.
	uint64_t channel_window;
	GPtrArray *areas; // The thread in each, or NULL.
	struct regions *regions;
	struct range forget; // These two go with the next answer; see struct mailbox.
	bool forget_jumps;
	struct range latest_mappings[4]; // What agent_map() added last; the oldest makes way.
	unsigned mapping_count;
	uint32_t forks; // These two are as in struct access_checks.
	uint32_t unloads;
	bool checks_accesses;
	bool counts_accesses;
	bool counts_thread_locals;
	bool tracks_lines;
};

#define AGENT_ADDRESS(link, field) ((link)->base - AGENT_DATA_SIZE + offsetof(struct agent, field))
#define AREA_ADDRESS(link, area, field) (gs_base_of((link)->base, area) + THREAD_FIELD(field))
#define THREAD_ADDRESS(thread, field) AREA_ADDRESS((thread)->space->agent, (thread)->area, field)

#define FIELD_TYPE(type, field) __typeof__(((struct type *)0)->field)
#define agent_set(space, field, ...)                                                      \
	space_poke(space, AGENT_ADDRESS((space)->agent, field), FIELD_TYPE(agent, field), \
		   __VA_ARGS__)
#define area_set(thread, field, ...)                               \
	space_poke((thread)->space, THREAD_ADDRESS(thread, field), \
		   FIELD_TYPE(agent_thread, field), __VA_ARGS__)

// All of these that take a thread need it in a PTRACE_EVENT_STOP.

// Sets space->agent and space->channel_file. On failure the process is as it was.
bool agent_install(struct thread *thread, GError **error);
// The forked child has the parent's mappings already.
void agent_inherit(struct space *child, const struct space *parent);
// Makes the inherited agent record for the child.
void agent_adopt(struct space *child);
void agent_link_destroy(struct space *space);
void agent_remove(struct thread *thread);

// No thread is found in the area any more, but its counters stay.
void vacate_area(struct space *space, uint32_t area);

// Adds zeroed memory to one of the agent's parts.
bool agent_map(struct injection *injection, uint64_t start, uint64_t size);
// Adds a vacant area for a thread.
bool agent_add_area(struct injection *injection);
// Call before adding to the cache. Unless this gives up on the process, the cache then has room.
// Returns false if a process has yet to map that room, so that no translation may go there.
bool agent_make_room(struct space *space);
// Maps the part of the cache that has been added.
bool agent_widen_cache(struct thread *thread);
// Maps an empty cache in place of the process's own, which is returned. All threads must be frozen.
// Returns NULL on failure, and gives up on the process if that has left it without a cache.
struct cache *agent_replace_cache(struct thread *thread);

void agent_forget(struct agent_link *link, uint64_t start, uint64_t end);

// Returns the runs of mappings in the maps that are ours, as struct range.
GArray *agent_spans(const struct space *space);

// The model of one address space. Only heap/ changes it; the leak check, the measure of RSS and the
// builder of profiles read it, and all else uses model.h and profile.h.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/base/map.h"
#include "tracer/command/heap/arenas.h"
#include "tracer/command/heap/blocks.h"
#include "tracer/command/heap/crash_record.h"
#include "tracer/command/heap/evidence.h"
#include "tracer/command/heap/heat_log.h"
#include "tracer/command/heap/history.h"
#include "tracer/command/heap/inheritance.h"
#include "tracer/command/heap/layout_log.h"
#include "tracer/command/heap/memory_log.h"
#include "tracer/command/heap/misuse.h"
#include "tracer/command/heap/model.h"
#include "tracer/command/heap/occupancy.h"
#include "tracer/command/heap/owner.h"
#include "tracer/command/heap/pools.h"
#include "tracer/command/heap/verdicts.h"

// What a call needs to know of its site.
struct site_state {
	const struct site_info *info; // Shared by all ids of one site; its id is the first.
	uint32_t last_thread; // With last_owner, a cache of `owner_indexes`.
	uint32_t last_owner;
	enum allocator_kind kind;
	enum allocator_family family;
};

struct heap {
	const struct model *model;
	const GArray *observers; // The model's, of struct model_observer.
	struct process_info info;
	GPtrArray *command;
	struct process_end end;
	GArray *images; // Of struct image_info.
	GArray *hooked; // Of allocator ids.
	GPtrArray *notes;
	bool blind; // By a note, or by the evidence.
	bool misses_accesses; // By a note, its own or its parent's.
	struct call_evidence evidence;

	GArray *sites; // Of struct site_state, by id.
	GHashTable *site_infos; // The distinct ones.
	GArray *owners; // Of struct owner.
	struct map owner_indexes; // From site << 32 | thread, plus one.
	GArray *latest_blocks; // Of struct latest_block, one for each thread that allocated.
	struct map latest_indexes; // From a thread, plus one.

	struct blocks blocks; // Emptied when the process ends, as are the pools.
	struct inheritance inheritance;
	struct pools *pools; // NULL until a pool allocates.
	struct arenas *arenas; // NULL until one is used.
	struct map chunks; // The addresses of what allocators have allocated for their own use.
	struct map resizing; // From the block of each realloc under way to its thread.
	struct map overtaken; // From a thread to the block that its realloc has already lost.
	const struct call *call; // The one being applied.

	uint64_t allocations;
	uint64_t live_bytes;
	uint64_t peak_bytes;
	uint64_t peak_number;
	uint64_t peak_time;
	uint64_t unknown_frees;
	uint64_t failed_calls;
	struct history history;
	struct misuse_log misuses;
	struct occupancy final_occupancy; // Measured when the process ends.
	struct map final_cold_bytes; // Likewise; see cold.h.

	bool has_accesses; // They have been read at least once.
	struct page_rows page_accesses;
	struct page_discount *discounts;
	size_t discount_count;
	GArray *accessors; // Of struct accessor.
	struct verdict *verdict; // NULL unless one holds.
	uint64_t resident_bytes;
	struct memory_log memory;
	struct layout_log layout;
	struct heat_log heat;
	struct crash *crash; // Or NULL.
};

struct heap *heap_new(const struct model *model, const GArray *observers,
		      const struct process_info *info);
void heap_free(struct heap *heap);

// Consumes the events that belong to a process, except EVENT_THREAD.
bool heap_consume(struct heap *heap, const struct event *event, GError **error);
bool heap_apply_calls(struct heap *heap, const struct call_batch *batch, GError **error);
// The call being applied frees the block at `address`, if it is live, without naming it.
void heap_end_block(struct heap *heap, uint64_t address);
// Time has passed without a call.
void heap_advance(struct heap *heap, uint64_t time);

// Returns whether allocations may have gone unseen.
bool heap_is_blind(const struct heap *heap);

const struct heap *model_heap(const struct model *model, uint32_t process);
uint32_t model_thread_count(const struct model *model);

static inline struct site_state *heap_site(const struct heap *heap, uint32_t id)
{
	return &g_array_index(heap->sites, struct site_state, id);
}

static inline struct owner *heap_owner(const struct heap *heap, uint32_t index)
{
	return &g_array_index(heap->owners, struct owner, index);
}

static inline uint64_t owner_key(uint32_t site, uint32_t thread)
{
	return (uint64_t)site << 32 | thread;
}

// A stretch of a target's code, and where its translations are.
//
// Direct jumps are linked only within a region, so one process can drop a region without touching
// code that its relatives still run. A region is a module's read-only code, or else one page of
// code that can change, whose copies check the original's bytes as they run.
#pragma once

#include "tracer/agent/abi.h"
#include "tracer/base/map.h"
#include "unwind/module.h"

enum { CHUNKS_KEPT = 512 };

// Where a translation has taken the description of a hook from.
struct used_hook {
	uint64_t place; // It counts from the region's start.
	uint32_t offset; // Its cached_hook lies here in the cache.
};

// All that the translations of a module's code depend on.
struct reuse_notes {
	uint32_t settings; // Those of the translator, as bits.
	bool is_movable; // Nothing in the cache leads to its translations.
	bool is_inconsistent; // A page has read differently at two times.
	struct map checksums; // Of each page that was read, by its number in the region.
	GArray *hooks; // Of struct used_hook.
	GArray *addresses; // The offsets in the cache of the original addresses, as uint32_t.
	GArray *batches; // The numbers of its batches of recovery records, likewise.
	GArray *entries; // Of struct entry, while it is movable.
};

struct region {
	uint32_t id;
	uint32_t references;
	uint64_t start;
	uint64_t end;
	bool can_change;
	struct module *module; // NULL outside modules.
	uint32_t module_id;
	uint64_t bias;
	const struct code_checks *checks; // It is NULL without --check-accesses.
	// From a tagged pc to the first of the `links` that wait for it, plus one.
	struct map pending;
	GArray *links;
	struct map flag_returners; // Functions whose callers read the flags that they leave.
	struct page_labels **labels; // For each page, or NULL.
	struct code_chunk **chunks; // Bytes that were read lately, by page number.
	uint64_t emitted; // How many bytes of the cache its translations take.
	GArray *units; // If it can change: a struct changing_unit for each; see dead_code.h.
	struct reuse_notes *reuse_notes; // See reuse.h. NULL if the region cannot serve again.
};

// A jump or call that goes to a stub until its target is translated.
struct link {
	uint32_t displacement; // An offset in the cache.
	uint32_t next : 31; // The index, plus one, of another that has the same target.
	uint32_t is_call : 1;
};

// Reads original code, as it was before any breakpoint. Returns how many bytes it could read.
struct code_reader {
	size_t (*read)(void *context, uint64_t address, void *buffer, size_t size);
	void *context;
};

struct region *region_create(uint32_t id, uint64_t start, uint64_t end, bool can_change);
void region_keep_reuse_notes(struct region *region, uint32_t settings);
struct region *region_ref(struct region *region);
void region_unref(struct region *region);

static inline bool region_holds(const struct region *region, uint64_t address)
{
	return address >= region->start && address < region->end;
}

enum { CODE_CHUNK_SIZE = 4096 };

// With enough of what follows it to hold its last instruction.
struct code_chunk {
	uint64_t start;
	size_t size;
	uint8_t bytes[CODE_CHUNK_SIZE + 16];
};

// It lasts until the next call.
const struct code_chunk *region_chunk(struct region *region, uint64_t address,
				      const struct code_reader *reader);
void region_forget_bytes(struct region *region);
// Returns whether each page that was ever read for it has the same bytes from `start` on.
bool region_has_same_bytes(const struct region *region, uint64_t start,
			   const struct code_reader *reader);

// A place in the cache that direct jumps may be linked to.
struct label {
	uint32_t offset;
	uint16_t place; // Of the original, in its page.
	uint8_t code_context;
	bool has_call_prologue; // For calls; see transfer.h.
};

// Returns NULL if there is none. It lasts until the next is added.
const struct label *region_label(const struct region *region, uint64_t tagged_pc);
void region_add_label(struct region *region, uint64_t tagged_pc, uint32_t offset,
		      bool has_call_prologue);

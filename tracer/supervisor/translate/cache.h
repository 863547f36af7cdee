// The code cache: the agent, translated code and the table of its entry points, in one file.
//
// The supervisor writes it and targets map it read-only. Forked processes share it, so code is
// only ever added; each process has its own list of the regions that are valid for it.
#pragma once

#include "disasm/instruction_bytes.h"
#include "tracer/base/map.h"
#include "tracer/supervisor/translate/recovery_store.h"
#include "unwind/module.h"

enum { MAX_UPDATES = 8 };

// One memory operand whose accesses are counted, or the head of a group; see probe_group.h.
struct probe {
	uint64_t offset; // In its module; the address if `module` is NO_ID.
	uint32_t module;
	uint32_t updates_at; // In the cache: the first instruction that adds to a counter.
	// In the cache: the end of a head's code with its members', or of a member's instruction.
	uint32_t ends_at;
	uint16_t width;
	uint8_t member_count; // This many probes follow a head.
	uint8_t member_number; // A member is this far after its head.
	uint8_t update_ends[MAX_UPDATES]; // From `updates_at`;
	uint8_t saved_at; // From `updates_at`: from here on the cell is in `probed_cells`; or 0.
	uint8_t cell_place; // A head or a member saves it elsewhere; see saved_cell_offset().
	uint8_t operand : 1;
	bool load : 1;
	bool store : 1;
	bool is_repeated : 1;
	bool counts_fields : 1;
	bool leaves_field_in_r10 : 1; // Otherwise it is saved beside the cell.
	bool tracks_lines : 1;
	struct instruction_bytes instruction;
};

struct cache {
	uint32_t references;
	int fd;
	uint64_t size;
	uint64_t size_mapped_by_all; // Every process that runs from it has mapped this much.
	uint32_t populated; // The file has its pages up to here.
	uint8_t *memory;
	struct cache_header *header;
	struct output out; // Its base is the agent's address in the targets.
	struct recovery_store recoveries; // Those of `out` come here as each unit is finished.
	uint32_t entries; // As in the header, which is not trusted.
	uint32_t entry_count;
	uint32_t region_count;
	GArray *probes; // Indexed by accessor, which is also the order in the cache.
	GHashTable *changing_pages; // From an address to its struct region.
	GHashTable *module_regions; // The latest for each stretch of a module; see reuse.h.
};

// Takes `fd`, an empty file. NULL, with errno set, on failure.
struct cache *cache_create(int fd, uint64_t base, uint64_t size);
// Takes `fd`, an empty file, in place of the cache's own, which is left as it is. The new file gets
// all code, but no entries. On failure this sets errno, and the cache can only be released.
bool cache_move_to(struct cache *cache, int fd);
struct cache *cache_ref(struct cache *cache);
void cache_unref(struct cache *cache);

// Doubles `size`; each process must then map the new part. False at the limit.
bool cache_grow(struct cache *cache);
// Returns whether one more unit of code, and the entries to it, are sure to fit within `limit`
// bytes.
bool cache_has_room(const struct cache *cache, uint64_t limit);

// Has the kernel supply the next pages together, which spares both processes most page faults.
void cache_populate(struct cache *cache);
uint64_t cache_trampoline(const struct cache *cache, enum trampoline trampoline);
// Returns whether `address` lies in the agent or in translated code.
bool cache_holds(const struct cache *cache, uint64_t address);

// Returns the recovery records around `offset`, as an array of struct recovery.
GArray *cache_recoveries_around(struct cache *cache, uint32_t offset);

// Appends 8-byte-aligned data, and returns its offset.
uint32_t cache_add_data(struct cache *cache, const void *data, size_t size);

// 0 if there is none.
uint32_t cache_find_entry(const struct cache *cache, uint64_t tagged_pc, uint32_t region);
void cache_prefetch_entry(const struct cache *cache, uint64_t tagged_pc);
// The code must be complete: threads may enter at once. Replaces an older entry.
void cache_add_entry(struct cache *cache, struct entry entry);
// An empty slot of this table has no tagged pc.
const struct entry *cache_entry_table(const struct cache *cache, size_t *ret_length);
// How many bytes it holds besides the agent and the tables of entries.
uint64_t cache_code_size(const struct cache *cache);

// A unit has at most MAX_UNIT_LENGTH instructions, and each takes at most MAX_EXPANSION bytes.
enum { FIRST_CACHE_SIZE = 32 << 20, MAX_UNIT_LENGTH = 4096, MAX_EXPANSION = 768 };

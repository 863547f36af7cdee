// The breakpoints of one address space, and the bytes that they have replaced.
//
// A breakpoint takes one of three forms, by engine: an int3 (traps.c), a jump to the agent
// (patches.c), or a call of the agent compiled into the copy of the code.
#pragma once

#include "disasm/emit.h"
#include "tracer/supervisor/process/state.h"
#include "tracer/supervisor/translate/output.h"

enum { MAX_STUB_SIZE = 128 };

struct breakpoint {
	uint64_t address;
	bool is_entry; // Otherwise a trap on a return or an indirect jump inside the allocator.
	bool armed;
	struct hook hook;
	struct call_guard guard;
	uint64_t function_size;
	uint64_t room; // See struct hook_site.
	bool in_runtime;
	bool returns_unseen; // For traps: it is a free whose return needs no stop.
	uint8_t length; // How many bytes are replaced now.
	uint8_t original[JUMP_SIZE];
	uint8_t replacement[JUMP_SIZE];
	// Our code for it: a trap's displaced instruction, or the far jump that a patch leads to.
	uint64_t stub;
	uint8_t stub_size;
	uint8_t stub_code[MAX_STUB_SIZE];
	uint8_t stub_original[MAX_STUB_SIZE];
	GArray *stub_recoveries;
	// For a patch, by the offset of each instruction that it cuts off: see patch_detour().
	uint64_t detours[JUMP_SIZE];
	struct insn insn; // Under a trap.
};

struct breakpoints {
	GHashTable *by_address;
	struct map cached_hooks; // From an address to the offset of its cached_hook.
	GHashTable *exits; // For traps: from a function's address to a GArray of its ways out.
	// For patches: spans of the pages we have mapped, each as far as it is used.
	GArray *islands;
	// For traps: from the end of a code segment to how much lies past it.
	struct map slack_used;
	struct map sites; // For traps: from a stack's hash to its site, plus one.
	uint64_t program_break; // For traps: as the last brk call left it.
};

// Returns a copy of `parent`, or empty if that is NULL.
struct breakpoints *breakpoints_create(const struct breakpoints *parent);
void breakpoints_destroy(struct breakpoints *breakpoints);

struct breakpoint *breakpoint_at(const struct space *space, uint64_t address);
struct breakpoint *breakpoint_add(struct space *space, uint64_t address);
// Replaces the first `length` bytes of the code; 0 puts the original back.
bool breakpoint_write(struct space *space, struct breakpoint *breakpoint, const uint8_t *bytes,
		      size_t length);
// Writes the code that was emitted for its stub.
bool breakpoint_fill_stub(struct space *space, struct breakpoint *breakpoint,
			  const struct output *out);
// Returns an output for a stub at `address`.
struct output breakpoint_open_stub(struct breakpoint *breakpoint, uint64_t address);

#define FOR_EACH_BREAKPOINT(breakpoint, space)                                            \
	GHashTableIter breakpoint##_iterator;                                             \
	g_hash_table_iter_init(&breakpoint##_iterator, (space)->breakpoints->by_address); \
	for (struct breakpoint * (breakpoint);                                            \
	     g_hash_table_iter_next(&breakpoint##_iterator, NULL, (void **)&(breakpoint));)

void breakpoints_add_image(struct space *space, const struct image *image);
void breakpoints_remove_image(struct space *space, const struct image *image);
// Tells the command which allocators are hooked.
void breakpoints_announce(struct space *space);
// Returns whether the agent would have to copy restartable sequences.
bool would_copy_rseq(struct space *space, bool copies_all);
// Calls `arm` for each entry that is not set yet, but for those that only patches need.
void breakpoints_arm_each(struct space *space, void (*arm)(struct space *, struct breakpoint *));
// Puts every byte back. Returns false if a breakpoint remains, and so all that it leads to must
// stay.
bool breakpoints_restore(struct space *space);
// Call it after that, once no thread can be on the islands. `worker` is in a PTRACE_EVENT_STOP.
void breakpoints_unmap_islands(struct thread *worker);

size_t breakpoints_read_original(const struct space *space, uint64_t address, void *buffer,
				 size_t size);
bool decode_original(const struct space *space, uint64_t address, struct insn *ret);
// Returns false unless `pc` lies in a stub.
bool breakpoints_recovery_at(const struct space *space, uint64_t pc, struct recovery *ret);

// Returns where the dynamic loader lies, or an empty range.
struct range find_loader(const struct space *space);

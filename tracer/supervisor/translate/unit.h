// A unit of translation: the code of one function that direct jumps and return sites reach from one
// address. Translating much of it at once saves most of the trips to the supervisor.
#pragma once

#include "tracer/supervisor/translate/cache.h"
#include "tracer/supervisor/translate/region.h"

// What the translator needs to know of the process.
struct translator {
	struct cache *cache;
	struct decoder *decoder;
	struct code_reader reader;
	// From an address to the offset of its cached_hook.
	const struct map *hooks;
	bool owns_gs; // All code runs from the cache.
	bool counts_accesses;
	bool counts_fields;
	bool tracks_lines;
	bool counts_thread_locals; // Some thread's FS base lies in the heap.
};

enum node_kind {
	NODE_INSTRUCTION,
	NODE_HOOK,
	NODE_UNSUPPORTED, // The supervisor has the thread run the original, one step.
};

struct node {
	uint64_t tagged_pc;
	struct insn insn;
	uint32_t hook; // The offset of its cached_hook.
	uint32_t offset; // Of its translation.
	uint32_t member; // The index of its probe if a group counts it; otherwise 0.
	uint8_t kind; // enum node_kind
	bool is_label; // Something jumps here.
	bool is_entry; // The agent may send a thread here.
	bool is_return_site; // It follows a call or a system call.
	bool has_call_prologue; // For calls; see transfer.h.
};

enum edge_kind {
	EDGE_JUMP,
	EDGE_CALL, // To a call prologue.
	EDGE_INDIRECT_CALL, // To its second half; the tagged pc is the call's own.
	EDGE_STALE, // Taken when the code at `tagged_pc` has changed.
};

struct jump_edge {
	uint64_t tagged_pc;
	uint32_t displacement; // An offset in the cache.
	enum edge_kind kind;
};

enum { NODE_SLOTS = 2 * MAX_UNIT_LENGTH };

struct unit {
	const struct translator *translator;
	struct region *region;
	struct output *out;
	struct range function; // The most that the unit may cover.
	bool is_compiled; // It seems to be a compiler's work, which keeps to the ABI.
	bool returns_flags; // Its caller reads the flags that it leaves.
	// As the next instruction begins, these of r10 and r11 hold the program's values, and these
	// have yet to be saved.
	unsigned held_registers;
	unsigned unsaved_registers;
	GArray *edges; // Jumps that are yet to be aimed.
	struct node *nodes; // With room for MAX_UNIT_LENGTH.
	size_t node_count;
	uint16_t slots[NODE_SLOTS]; // A hash table of indexes in `nodes`, plus one.
};

static inline bool in_program(uint64_t tagged_pc)
{
	return context_of(tagged_pc) == CONTEXT_PROGRAM;
}

// Returns where the agent sends a thread to an entry.
static inline uint32_t entry_offset(const struct node *node)
{
	return node->offset - (in_program(node->tagged_pc) ? 0 : LANDING_PAD_SIZE);
}

// Reads the node at `tagged_pc`, without adding it.
void read_node(const struct unit *unit, uint64_t tagged_pc, struct node *ret);
// Adds `root` and what it reaches.
void discover(struct unit *unit, const struct node *root);

// Returns NULL if it is not in this unit.
struct node *node_at(const struct unit *unit, uint64_t tagged_pc);

// Returns the tagged pc of the instruction at `pc` when control passes there from `node`.
static inline uint64_t tag_from(const struct node *node, uint64_t pc)
{
	return tag_pc(pc, in_program(node->tagged_pc) ? CONTEXT_PROGRAM : CONTEXT_ALLOCATOR);
}

static inline bool falls_through(const struct node *node)
{
	if (node->kind != NODE_INSTRUCTION)
		return false;
	enum flow flow = node->insn.flow;
	return flow == FLOW_NEXT || flow == FLOW_BRANCH || flow == FLOW_COUNT_BRANCH ||
	       flow == FLOW_TRAP || flow == FLOW_HALT;
}

static inline bool is_call(const struct node *node)
{
	return node->kind == NODE_INSTRUCTION &&
	       (node->insn.flow == FLOW_CALL || node->insn.flow == FLOW_CALL_INDIRECT);
}

// Returns whether it accesses memory through GS.
bool uses_gs(const struct insn *insn);

// Returns whether the node before it in the unit is the instruction before it.
static inline bool continues_run(const struct unit *unit, const struct node *node)
{
	return node > unit->nodes && node[-1].kind == NODE_INSTRUCTION &&
	       insn_end(&node[-1].insn) == pc_of(node->tagged_pc);
}

// Returns the next instruction if only `node` leads to it and it is no transfer; otherwise NULL.
struct node *next_in_block(const struct unit *unit, const struct node *node);

// The jump or call just emitted is to be aimed later.
void add_edge(struct unit *unit, enum edge_kind kind, uint64_t tagged_pc);
// Emits a jump to the translation of `tagged_pc`.
void emit_edge(struct unit *unit, enum condition condition, uint64_t tagged_pc);

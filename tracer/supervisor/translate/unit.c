// Discovers a unit: decodes from its root along direct jumps, and classifies each instruction.
#include "tracer/supervisor/translate/unit.h"

#include "tracer/base/for_each.h"
#include "unwind/unwind_rule.h"

// Code that can change is translated again each time, so its units are kept small.
enum { MAX_CHANGING_UNIT_LENGTH = 256 };
// Compilers put unlikely blocks at the end of a function, and most of those never run. So a unit
// leaves out what begins more than this many bytes beyond all that it has.
enum { LONGEST_GAP = 64 };

bool uses_gs(const struct insn *insn)
{
	for (unsigned i = 0; i < insn->memory_count; i++) {
		if (insn->memory[i].segment == SEGMENT_GS)
			return insn->special != SPECIAL_LEA && insn->special != SPECIAL_NOP;
	}
	return false;
}

static bool is_supported(const struct unit *unit, const struct node *node)
{
	const struct insn *insn = &node->insn;
	if (insn->flow == FLOW_FAR || (is_rip_relative(insn) && insn->address32))
		return false;
	if (!unit->translator->owns_gs)
		return true;
	if (insn->special == SPECIAL_READ_GS_BASE || insn->special == SPECIAL_WRITE_GS_BASE)
		return in_program(node->tagged_pc) && insn->reg_width == 8;
	if (uses_gs(insn))
		return in_program(node->tagged_pc) && insn->flow == FLOW_NEXT &&
		       insn->modrm_offset && insn->memory_count == 1 && !is_rip_relative(insn) &&
		       (insn->special == SPECIAL_NONE || insn->special == SPECIAL_LOAD);
	return !loads_gs_selector(insn);
}

// The kernel sets a uprobe by writing an int3, or over a five-byte nop a call of a trampoline that
// cannot be read. It knows neither in a copy, so this takes the instruction from the file instead.
static bool see_through_uprobe(const struct unit *unit, struct insn *insn)
{
	static const uint8_t nop[JUMP_SIZE] = { 0x0f, 0x1f, 0x44, 0, 0 };
	const struct translator *translator = unit->translator;
	const struct region *region = unit->region;
	uint8_t bytes[INSN_MAX_LENGTH], byte;
	bool calls_out = insn->flow == FLOW_CALL && !region_holds(region, insn->target);
	if (!region->module || region->can_change || (insn->flow != FLOW_TRAP && !calls_out))
		return true;
	size_t size =
		module_read(region->module, insn->address - region->bias, bytes, sizeof(bytes));
	if (!size || (calls_out && (size < sizeof(nop) || memcmp(bytes, nop, sizeof(nop)) != 0 ||
				    translator->reader.read(translator->reader.context,
							    insn->target, &byte, 1))))
		return true;
	return decode(translator->decoder, bytes, size, insn->address, insn);
}

void read_node(const struct unit *unit, uint64_t tagged_pc, struct node *ret)
{
	const struct translator *translator = unit->translator;
	uint64_t pc = pc_of(tagged_pc);
	ret->tagged_pc = tagged_pc;
	ret->member = 0;
	ret->is_label = ret->is_entry = ret->is_return_site = ret->has_call_prologue = false;
	const uint64_t *hook =
		context_of(tagged_pc) == CONTEXT_ENTERED ? NULL : map_find(translator->hooks, pc);
	if (hook) {
		ret->kind = NODE_HOOK;
		ret->hook = *hook;
		return;
	}
	const struct code_chunk *chunk = region_chunk(unit->region, pc, &translator->reader);
	size_t skip = pc - chunk->start;
	bool decoded = skip < chunk->size && decode(translator->decoder, chunk->bytes + skip,
						    chunk->size - skip, pc, &ret->insn);
	ret->kind = decoded && see_through_uprobe(unit, &ret->insn) && is_supported(unit, ret)
			    ? NODE_INSTRUCTION
			    : NODE_UNSUPPORTED;
}

// Where the node at `tagged_pc` is listed, or would be.
static size_t slot_of(const struct unit *unit, uint64_t tagged_pc)
{
	size_t slot = tagged_pc % NODE_SLOTS;
	while (unit->slots[slot] && unit->nodes[unit->slots[slot] - 1].tagged_pc != tagged_pc)
		slot = (slot + 1) % NODE_SLOTS;
	return slot;
}

struct node *node_at(const struct unit *unit, uint64_t tagged_pc)
{
	uint16_t number = unit->slots[slot_of(unit, tagged_pc)];
	return number ? &unit->nodes[number - 1] : NULL;
}

struct node *next_in_block(const struct unit *unit, const struct node *node)
{
	struct node *next = &unit->nodes[node + 1 - unit->nodes];
	// Code that can change is checked between instructions, and popf may start single steps.
	if (unit->region->can_change || next == unit->nodes + unit->node_count ||
	    node->insn.flow != FLOW_NEXT || pops_flags(&node->insn))
		return NULL;
	return next->kind == NODE_INSTRUCTION && next->insn.flow == FLOW_NEXT && !next->is_label &&
			       continues_run(unit, next)
		       ? next
		       : NULL;
}

// Returns NULL if it is in this unit already, or is to be in another.
static struct node *add_node(struct unit *unit, uint64_t tagged_pc)
{
	size_t limit = unit->region->can_change ? MAX_CHANGING_UNIT_LENGTH : MAX_UNIT_LENGTH;
	size_t slot = slot_of(unit, tagged_pc);
	if (unit->slots[slot] || unit->node_count == limit ||
	    pc_of(tagged_pc) < unit->function.start || pc_of(tagged_pc) >= unit->function.end ||
	    region_label(unit->region, tagged_pc))
		return NULL;
	struct node *node = &unit->nodes[unit->node_count++];
	unit->slots[slot] = unit->node_count;
	read_node(unit, tagged_pc, node);
	return node;
}

// Adds the straight run of code after `node`, and queues the targets of its jumps.
static void extend_run(struct unit *unit, struct node *node, GArray *targets)
{
	while (node->kind == NODE_INSTRUCTION) {
		const struct insn *insn = &node->insn;
		if (insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH ||
		    insn->flow == FLOW_COUNT_BRANCH || insn->flow == FLOW_TRANSACTION) {
			uint64_t target = tag_from(node, insn->target);
			g_array_append_val(targets, target);
		}
		bool returns_here = is_call(node) || insn->flow == FLOW_SYSCALL;
		uint64_t next = tag_from(node, insn_end(insn));
		if (insn->flow == FLOW_HALT || (!returns_here && !falls_through(node)))
			return;
		node = add_node(unit, next);
		bool is_new = node;
		node = is_new ? node : node_at(unit, next);
		if (!node)
			return;
		node->is_return_site |= returns_here;
		node->is_entry |= returns_here && node->kind != NODE_UNSUPPORTED;
		node->is_label |= returns_here || !is_new;
		if (!is_new)
			return;
	}
}

// Much of what lies beyond never runs: cold parts, and what follows a call that does not return.
static void find_function(struct unit *unit, uint64_t pc)
{
	const struct region *region = unit->region;
	unit->function = (struct range){ region->start, region->end };
	if (!region->module || region->can_change)
		return;
	struct function_bounds bounds = module_function_bounds(region->module, pc - region->bias);
	unit->function.start = CLAMP(bounds.start + region->bias, region->start, pc);
	unit->function.end = CLAMP(bounds.end + region->bias, pc + 1, region->end);
	unit->is_compiled =
		unit->translator->owns_gs && module_has_cfi(region->module, pc - region->bias);
}

void discover(struct unit *unit, const struct node *root)
{
	g_autoptr(GArray) targets = g_array_sized_new(false, false, sizeof(uint64_t), 64);
	find_function(unit, pc_of(root->tagged_pc));
	unit->nodes[0] = *root;
	unit->nodes[0].is_entry = unit->nodes[0].is_label = true;
	unit->slots[slot_of(unit, root->tagged_pc)] = unit->node_count = 1;
	extend_run(unit, unit->nodes, targets);
	uint64_t reach = 0;
	for (size_t i = 0; i < targets->len; i++) {
		uint64_t tagged_pc = g_array_index(targets, uint64_t, i);
		reach = MAX(reach,
			    pc_of(unit->nodes[unit->node_count - 1].tagged_pc) + LONGEST_GAP);
		bool is_near = pc_of(tagged_pc) <= reach || !in_program(tagged_pc) ||
			       unit->region->can_change;
		struct node *node = is_near ? add_node(unit, tagged_pc) : NULL;
		if (node)
			extend_run(unit, node, targets);
	}
	// A target that was too far may since have been reached by a straight run.
	FOR_EACH_ELEMENT (const uint64_t, target, targets) {
		struct node *node = node_at(unit, *target);
		if (node)
			node->is_label = true;
	}
}

void add_edge(struct unit *unit, enum edge_kind kind, uint64_t tagged_pc)
{
	struct jump_edge edge = { tagged_pc, output_offset(unit->out) - 4, kind };
	g_array_append_val(unit->edges, edge);
	map_prefetch(&unit->region->pending, tagged_pc);
}

void emit_edge(struct unit *unit, enum condition condition, uint64_t tagged_pc)
{
	struct code *code = &unit->out->code;
	if (!node_at(unit, tagged_pc))
		emit_live_padding(code, condition == ALWAYS ? JUMP_SIZE : BRANCH_SIZE);
	emit_jump(code, condition, 0);
	add_edge(unit, EDGE_JUMP, tagged_pc);
}

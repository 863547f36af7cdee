// Follows a straight path from an instruction to the first one that reads or overwrites the flags.
#include "tracer/supervisor/translate/liveness.h"

enum { LOOKAHEAD = 24, CALLS_PASSED = 3 };

// What first happens to the flags on a straight path.
enum fate { READ, OVERWRITTEN, CALLED_WITH, TAIL_CALLED_WITH, RETURNED, UNKNOWN };

struct outlook {
	enum fate fate;
	// With CALLED_WITH, as tagged pcs. An indirect call has no callee.
	uint64_t callee;
	uint64_t return_site;
};

// Reads it into *spare if need be. Returns NULL if it cannot be known.
static const struct node *node_ahead(const struct unit *unit, uint64_t tagged_pc,
				     struct node *spare)
{
	// What follows in changing code may be different by the time that it runs.
	if (unit->region->can_change || !region_holds(unit->region, pc_of(tagged_pc)))
		return NULL;
	const struct node *node = node_at(unit, tagged_pc);
	if (node)
		return node;
	read_node(unit, tagged_pc, spare);
	return spare;
}

static struct outlook end_of_path(const struct node *node)
{
	const struct insn *insn = &node->insn;
	if (is_call(node))
		return (struct outlook){ CALLED_WITH,
					 insn->flow == FLOW_CALL ? tag_from(node, insn->target) : 0,
					 tag_from(node, insn_end(insn)) };
	// A jump through a global, as in the PLT.
	if (insn->flow == FLOW_JUMP_INDIRECT && is_rip_relative(insn))
		return (struct outlook){ .fate = TAIL_CALLED_WITH };
	return (struct outlook){ .fate = insn->flow == FLOW_RETURN ? RETURNED : UNKNOWN };
}

static struct outlook look_from(const struct unit *unit, const struct node *node)
{
	struct node spare;
	for (int i = 0; i < LOOKAHEAD && node && node->kind == NODE_INSTRUCTION; i++) {
		const struct insn *insn = &node->insn;
		if (insn->reads_flags || insn->kills_flags)
			return (struct outlook){ .fate = insn->reads_flags ? READ : OVERWRITTEN };
		if (insn->flow != FLOW_NEXT && insn->flow != FLOW_JUMP)
			return end_of_path(node);
		uint64_t next = insn->flow == FLOW_JUMP ? insn->target : insn_end(insn);
		node = node_ahead(unit, tag_from(node, next), &spare);
	}
	return (struct outlook){ .fate = node && node->kind == NODE_HOOK ? OVERWRITTEN : UNKNOWN };
}

static struct outlook look_from_pc(const struct unit *unit, uint64_t tagged_pc)
{
	struct node spare;
	return look_from(unit, node_ahead(unit, tagged_pc, &spare));
}

// Returns whether the flags are read once the calls that come next, or else this function, have
// returned.
static bool is_read_after_return(const struct unit *unit, struct outlook outlook)
{
	for (int i = 0; i < CALLS_PASSED && outlook.fate == CALLED_WITH; i++)
		outlook = look_from_pc(unit, outlook.return_site);
	bool leaves = outlook.fate == RETURNED || outlook.fate == TAIL_CALLED_WITH;
	return outlook.fate == READ || (leaves && unit->returns_flags);
}

// Returns whether it reads the flags that it is called with, or hands them straight back.
static bool is_kept_by_callee(const struct unit *unit, struct outlook outlook)
{
	enum fate fate = outlook.callee ? look_from_pc(unit, outlook.callee).fate : UNKNOWN;
	return fate == READ || fate == RETURNED;
}

void find_flag_returners(struct unit *unit)
{
	struct map *returners = &unit->region->flag_returners;
	unit->returns_flags = map_find(returners, pc_of(unit->nodes[0].tagged_pc)) ||
			      map_find(returners, unit->function.start);
	for (size_t i = 0; in_program(unit->nodes[0].tagged_pc) && i < unit->node_count; i++) {
		const struct node *node = &unit->nodes[i];
		enum flow flow = node->kind == NODE_INSTRUCTION ? node->insn.flow : FLOW_NEXT;
		if (flow == FLOW_CALL
			    ? is_read_after_return(unit, end_of_path(node))
			    : (flow == FLOW_JUMP || flow == FLOW_BRANCH) && unit->returns_flags)
			map_insert(returners, node->insn.target);
	}
}

bool flags_are_live(const struct unit *unit, const struct node *node)
{
	struct outlook outlook = look_from(unit, node);
	if (outlook.fate == OVERWRITTEN)
		return false;
	if (outlook.fate == READ || outlook.fate == UNKNOWN || !unit->is_compiled)
		return true;
	return is_read_after_return(unit, outlook) || is_kept_by_callee(unit, outlook);
}

// The flags that an epilogue's addition to rsp leaves can mean nothing to a caller.
static bool follows_stack_addition(const struct unit *unit, const struct node *node)
{
	for (; !node->is_label && continues_run(unit, node); node--) {
		if (!pops_register(&node[-1].insn))
			return adds_to_stack_pointer(&node[-1].insn);
	}
	return false;
}

// Nor can those from working out a jump's target, as a switch does.
static bool follows_target_arithmetic(const struct unit *unit, const struct node *node)
{
	if (node->insn.memory_count || node->is_label || !continues_run(unit, node))
		return false;
	const struct insn *before = &node[-1].insn;
	return before->kills_flags &&
	       (before->low_written | before->high_written) == 1 << node->insn.reg;
}

// An entry of the PLT passes no flags on, since the loader changes them when it binds the symbol.
static bool is_plt_jump(const struct unit *unit, const struct node *node)
{
	const struct region *region = unit->region;
	return is_rip_relative(&node->insn) && unit->node_count <= 2 && region->module &&
	       !region->can_change &&
	       module_is_plt(region->module, node->insn.address - region->bias);
}

bool transfer_keeps_flags(const struct unit *unit, const struct node *node)
{
	if (node->insn.flow == FLOW_RETURN)
		return !follows_stack_addition(unit, node) || flags_are_live(unit, node);
	if (is_call(node))
		return flags_are_live(unit, node);
	return !follows_target_arithmetic(unit, node) && !is_plt_jump(unit, node);
}

// Emits a unit's instructions in their original order, each by the emitter for its kind.
#include "tracer/supervisor/translate/translate.h"

#include "tracer/supervisor/translate/allocator_code.h"
#include "tracer/supervisor/translate/check_probe.h"
#include "tracer/supervisor/translate/dead_code.h"
#include "tracer/supervisor/translate/link.h"
#include "tracer/supervisor/translate/liveness.h"
#include "tracer/supervisor/translate/program_code.h"
#include "tracer/supervisor/translate/reuse.h"
#include "tracer/supervisor/translate/transfer.h"

// A branch or a jump becomes the same with a 32-bit displacement. `loop` and `jrcxz` have no such
// form:
//
//	loop	1f
//	jmp	2f
// 1:	jmp	target
// 2:	(the next instruction)
static void emit_direct_flow(struct unit *unit, const struct node *node)
{
	const struct insn *insn = &node->insn;
	struct output *out = unit->out;
	uint64_t target = tag_from(node, insn->target);
	if (insn->flow == FLOW_BRANCH) {
		emit_edge(unit, insn->condition, target);
		return;
	}
	if (insn->flow == FLOW_COUNT_BRANCH) {
		uint8_t *taken = emit_count_branch(&out->code, insn);
		record_boundary(out, tag_from(node, insn_end(insn)));
		uint8_t *not_taken = emit_short_jump(&out->code, ALWAYS);
		aim_short(&out->code, taken);
		record_boundary(out, target);
		emit_edge(unit, ALWAYS, target);
		aim_short(&out->code, not_taken);
		return;
	}
	if (insn->flow == FLOW_CALL && in_program(node->tagged_pc)) {
		emit_transfer(unit, node);
		return;
	}
	// A transaction may abort at any time; ours do so at once.
	if (insn->flow == FLOW_TRANSACTION)
		emit_constant(&out->code, GPR_RAX, 0);
	else if (insn->flow == FLOW_CALL)
		allocator_push(out, insn_end(insn));
	record_boundary(out, target);
	emit_edge(unit, ALWAYS, target);
}

static void emit_node(struct unit *unit, const struct node *node)
{
	enum flow flow = node->insn.flow;
	if (node->kind == NODE_HOOK)
		reuse_note_hook(unit, node);
	if (node->kind == NODE_UNSUPPORTED)
		emit_lookup(unit, node->tagged_pc);
	else if (node->kind == NODE_INSTRUCTION && flow >= FLOW_JUMP && flow <= FLOW_CALL)
		emit_direct_flow(unit, node);
	else if (in_program(node->tagged_pc))
		program_node(unit, node);
	else
		allocator_node(unit, node);
}

static int by_address(const void *left, const void *right)
{
	uint64_t a = pc_of((*(struct node *const *)left)->tagged_pc),
		 b = pc_of((*(struct node *const *)right)->tagged_pc);
	return (a > b) - (a < b);
}

// Discovery adds runs of consecutive instructions, so only those need sorting. Returns the count.
static size_t sort_nodes(const struct unit *unit, struct node **nodes)
{
	size_t count = unit->node_count, run_count = 0, sorted = 0;
	struct node *all = unit->nodes;
	g_autofree struct node **runs = g_new(struct node *, count);
	for (size_t i = 0; i < count; i++) {
		if (i == 0 || !continues_run(unit, &all[i]))
			runs[run_count++] = &all[i];
	}
	qsort(runs, run_count, sizeof(struct node *), by_address);
	for (size_t i = 0; i < run_count; i++) {
		do
			nodes[sorted++] = runs[i]++;
		while (runs[i] < all + count && continues_run(unit, runs[i]));
	}
	return sorted;
}

// Returns whether the copy of `previous` may run straight on into that of `node`.
static bool follows(const struct node *previous, const struct node *node)
{
	return previous && falls_through(previous) && !node->is_entry &&
	       tag_from(previous, insn_end(&previous->insn)) == node->tagged_pc;
}

// Where the original runs on after `node` but its copy cannot, emits a jump.
static void leave_node(struct unit *unit, const struct node *node)
{
	if (!node || !falls_through(node))
		return;
	uint64_t next = tag_from(node, insn_end(&node->insn));
	record_boundary(unit->out, next);
	emit_edge(unit, ALWAYS, next);
}

// Any store may rewrite the instruction after it.
static bool ends_checked_run(const struct node *node)
{
	const struct insn *insn = &node->insn;
	for (unsigned i = 0; i < insn->memory_count; i++) {
		if (insn->memory[i].store && insn->memory[i].base != GPR_RSP)
			return true;
	}
	return false;
}

// Emits a check of nodes[0] and of as many more as run unchanged after it. Returns how many.
static size_t emit_check(struct unit *unit, struct node **nodes, size_t count)
{
	uint8_t bytes[MAX_CHECKED_BYTES];
	size_t size = 0, checked = 0;
	for (; checked < count && size + INSN_MAX_LENGTH <= sizeof(bytes); checked++) {
		const struct node *node = nodes[checked],
				  *previous = checked ? nodes[checked - 1] : NULL;
		if (node->kind != NODE_INSTRUCTION ||
		    (previous &&
		     (!follows(previous, node) || node->is_label || ends_checked_run(previous))))
			break;
		memcpy(bytes + size, node->insn.bytes, node->insn.length);
		size += node->insn.length;
	}
	if (size)
		program_check(unit, nodes[0]->tagged_pc, bytes, size);
	return checked;
}

// The nodes keep the order of the original, so that what fell through there does so here.
static void emit_nodes(struct unit *unit)
{
	g_autofree struct node **nodes = g_new(struct node *, unit->node_count);
	size_t count = sort_nodes(unit, nodes), checked_until = 0;
	const struct node *previous = NULL;
	struct unit_checks checks = { 0 };
	for (size_t i = 0; i < count; previous = nodes[i++]) {
		struct node *node = nodes[i];
		if (!follows(previous, node))
			leave_node(unit, previous);
		bool follows_call = previous && is_call(previous) &&
				    insn_end(&previous->insn) == pc_of(node->tagged_pc);
		node->has_call_prologue =
			node->is_entry && in_program(node->tagged_pc) && !follows_call;
		if (node->has_call_prologue)
			emit_entry_head(unit->out, node->tagged_pc);
		else if (node->is_entry && !in_program(node->tagged_pc))
			emit_landing_pad(unit->out, node->tagged_pc);
		node->offset = output_offset(unit->out);
		record_boundary(unit->out, node->tagged_pc);
		if (unit->region->can_change && in_program(node->tagged_pc) && i >= checked_until)
			checked_until = i + emit_check(unit, nodes + i, count - i);
		bool is_checked = unit->region->checks && node->kind == NODE_INSTRUCTION &&
				  in_program(node->tagged_pc);
		if (!is_checked || !emit_checks(unit, node, &checks))
			emit_node(unit, node);
		// If it sets the trap flag, the first trap comes here, before anything is done.
		if (node->kind == NODE_INSTRUCTION && pops_flags(&node->insn)) {
			record_boundary(unit->out, tag_from(node, insn_end(&node->insn)));
			emit_move(&unit->out->code, GPR_RAX, GPR_RAX);
		}
	}
	leave_node(unit, previous);
	finish_checks(unit, &checks);
}

static uint32_t translate_unit(struct unit *unit, const struct node *root)
{
	g_autofree struct node *nodes = g_new(struct node, MAX_UNIT_LENGTH);
	g_autoptr(GArray) edges = g_array_sized_new(false, false, sizeof(struct jump_edge), 128);
	unit->nodes = nodes;
	unit->edges = edges;
	uint64_t size_before = cache_code_size(unit->translator->cache);
	discover(unit, root);
	find_flag_returners(unit);
	emit_nodes(unit);
	link_unit(unit);
	if (unit->region->can_change)
		note_changing_unit(unit, cache_code_size(unit->translator->cache) - size_before);
	return entry_offset(nodes);
}

static uint32_t translate_root(struct unit *unit, const struct node *root)
{
	struct cache *cache = unit->translator->cache;
	uint64_t size_before = cache_code_size(cache);
	cache_populate(cache);
	// What was emitted outside any unit gets a batch of its own, which never moves.
	recovery_store_add(&cache->recoveries, unit->out->recoveries);
	reuse_begin_unit(unit);
	const struct label *label = region_label(unit->region, root->tagged_pc);
	uint32_t offset = label ? link_entry(unit, root->tagged_pc, label->offset)
				: translate_unit(unit, root);
	recovery_store_add(&cache->recoveries, unit->out->recoveries);
	reuse_end_unit(unit);
	unit->region->emitted += cache_code_size(cache) - size_before;
	return offset;
}

uint32_t translate(const struct translator *translator, struct region *region, uint64_t tagged_pc,
		   bool changed)
{
	uint32_t offset = changed ? 0 : cache_find_entry(translator->cache, tagged_pc, region->id);
	if (offset)
		return offset;
	struct unit unit = { translator, region, .out = &translator->cache->out };
	struct node root;
	read_node(&unit, tagged_pc, &root);
	if (root.kind != NODE_UNSUPPORTED)
		offset = translate_root(&unit, &root);
	if (region->can_change)
		region_forget_bytes(region);
	return offset;
}

// Aims each direct jump and call at its target's copy, or at a stub until that copy exists.
#include "tracer/supervisor/translate/link.h"

#include "tracer/supervisor/translate/allocator_code.h"
#include "tracer/supervisor/translate/program_code.h"
#include "tracer/supervisor/translate/transfer.h"

// Edges of one kind to one tagged pc share a stub. The kind goes above the tagged pc's context.
enum { EDGE_KIND_SHIFT = 62 };

void emit_lookup(struct unit *unit, uint64_t tagged_pc)
{
	record_boundary(unit->out, tagged_pc);
	if (in_program(tagged_pc))
		program_exit(unit, pc_of(tagged_pc));
	else
		allocator_trampoline(unit->translator->cache, TO_INNER_JUMP, pc_of(tagged_pc));
}

static void aim_offset(struct unit *unit, uint32_t displacement, uint32_t target)
{
	aim(&unit->out->code, unit->translator->cache->memory + displacement,
	    unit->out->base + target);
}

// Returns where a call of the code at `offset` goes. It may have to be emitted.
//
//	mov	%r11, (%rsp)
//	jmp	copy
static uint32_t call_prologue_to(struct unit *unit, uint64_t tagged_pc, uint32_t offset,
				 bool has_call_prologue)
{
	if (has_call_prologue)
		return offset - CALL_PROLOGUE_SIZE;
	uint32_t call_prologue = output_offset(unit->out);
	emit_call_prologue(unit->out, tagged_pc);
	emit_jump(&unit->out->code, ALWAYS, unit->out->base + offset);
	return call_prologue;
}

static void wait_for_label(struct region *region, const struct jump_edge *edge)
{
	uint64_t *first = map_insert(&region->pending, edge->tagged_pc);
	struct link link = { edge->displacement, *first, edge->kind == EDGE_CALL };
	g_array_append_val(region->links, link);
	*first = region->links->len;
}

static void emit_stub(struct unit *unit, const struct jump_edge *edge, bool can_link)
{
	if (edge->kind == EDGE_CALL)
		emit_call_prologue(unit->out, edge->tagged_pc);
	if (edge->kind == EDGE_INDIRECT_CALL)
		finish_indirect_call(unit, node_at(unit, edge->tagged_pc));
	else if (edge->kind == EDGE_STALE)
		program_stale_exit(unit, edge->tagged_pc);
	else if (can_link || !in_program(edge->tagged_pc))
		emit_lookup(unit, edge->tagged_pc);
	else
		emit_far_edge(unit->out, edge->tagged_pc);
}

// Returns where an edge goes for now: to the copy of its target, or to a stub that this emits.
static uint32_t destination(struct unit *unit, const struct jump_edge *edge, struct map *stubs)
{
	struct region *region = unit->region;
	bool is_direct = edge->kind == EDGE_JUMP || edge->kind == EDGE_CALL;
	bool can_link =
		is_direct && region_holds(region, pc_of(edge->tagged_pc)) && !region->can_change;
	const struct node *node = is_direct ? node_at(unit, edge->tagged_pc) : NULL;
	const struct label *label =
		!node && can_link ? region_label(region, edge->tagged_pc) : NULL;
	if (node || label) {
		uint32_t offset = node ? node->offset : label->offset;
		return edge->kind == EDGE_JUMP ? offset
					       : call_prologue_to(unit, edge->tagged_pc, offset,
								  node ? node->has_call_prologue
								       : label->has_call_prologue);
	}
	if (can_link)
		wait_for_label(region, edge);
	uint64_t *stub =
		map_insert(stubs, edge->tagged_pc | (uint64_t)edge->kind << EDGE_KIND_SHIFT);
	if (!*stub) {
		*stub = output_offset(unit->out);
		emit_stub(unit, edge, can_link);
	}
	return *stub;
}

static void publish_label(struct unit *unit, const struct node *node)
{
	struct region *region = unit->region;
	region_add_label(region, node->tagged_pc, node->offset, node->has_call_prologue);
	const uint64_t *first = map_find(&region->pending, node->tagged_pc);
	if (!first)
		return;
	uint32_t call_prologue = 0;
	for (uint32_t i = *first; i;) {
		const struct link *link = &g_array_index(region->links, struct link, i - 1);
		if (link->is_call && !call_prologue)
			call_prologue = call_prologue_to(unit, node->tagged_pc, node->offset,
							 node->has_call_prologue);
		aim_offset(unit, link->displacement, link->is_call ? call_prologue : node->offset);
		i = link->next;
	}
	map_remove(&region->pending, node->tagged_pc);
}

void link_unit(struct unit *unit)
{
	// Both tables are too large for the processor's caches.
	for (const struct node *node = unit->nodes; node < unit->nodes + unit->node_count; node++) {
		if (node->is_label)
			map_prefetch(&unit->region->pending, node->tagged_pc);
		if (node->is_entry)
			cache_prefetch_entry(unit->translator->cache, node->tagged_pc);
	}
	struct map stubs = { 0 };
	for (size_t i = 0; i < unit->edges->len; i++) {
		const struct jump_edge *edge = &g_array_index(unit->edges, struct jump_edge, i);
		aim_offset(unit, edge->displacement, destination(unit, edge, &stubs));
	}
	map_clear(&stubs);
	for (const struct node *node = unit->nodes; node < unit->nodes + unit->node_count; node++) {
		if (node->is_label && !unit->region->can_change)
			publish_label(unit, node);
		if (node->is_entry)
			cache_add_entry(unit->translator->cache,
					(struct entry){ node->tagged_pc, entry_offset(node),
							unit->region->id, node->is_return_site });
	}
}

uint32_t link_entry(struct unit *unit, uint64_t tagged_pc, uint32_t label)
{
	if (in_program(tagged_pc))
		emit_entry_head(unit->out, tagged_pc);
	uint32_t offset = output_offset(unit->out);
	if (!in_program(tagged_pc)) {
		emit_landing_pad(unit->out, tagged_pc);
		record_boundary(unit->out, tagged_pc);
	}
	emit_jump(&unit->out->code, ALWAYS, unit->out->base + label);
	cache_add_entry(unit->translator->cache,
			(struct entry){ tagged_pc, offset, unit->region->id, false });
	return offset;
}

// Aims each direct jump and call at its target's copy, or at a stub until that copy exists.
#include "tracer/supervisor/translate/link.h"

#include "tracer/supervisor/translate/allocator_code.h"
#include "tracer/supervisor/translate/program_code.h"
#include "tracer/supervisor/translate/transfer.h"

// Edges of one kind to one key share a stub. The kind goes above the key's flavor.
enum { EDGE_KIND_SHIFT = 62 };

void emit_lookup(struct unit *unit, uint64_t key)
{
	mark_boundary(unit->out, key);
	if (in_program(key))
		program_exit(unit, key_pc(key));
	else
		allocator_gate(unit->context->cache, GATE_INNER_JUMP, key_pc(key));
}

static void aim_offset(struct unit *unit, uint32_t displacement, uint32_t target)
{
	aim(&unit->out->code, unit->context->cache->memory + displacement,
	    unit->out->base + target);
}

// Where a call of the code at `offset` goes. It may have to be emitted.
//
//	mov	%r11, (%rsp)
//	jmp	copy
static uint32_t entrance_to(struct unit *unit, uint64_t key, uint32_t offset, bool has_entrance)
{
	if (has_entrance)
		return offset - ENTRANCE_SIZE;
	uint32_t entrance = output_offset(unit->out);
	emit_entrance(unit->out, key);
	emit_jump(&unit->out->code, ALWAYS, unit->out->base + offset);
	return entrance;
}

static void wait_for_label(struct region *region, const struct edge *edge)
{
	uint64_t *first = map_insert(&region->pending, edge->key);
	struct link link = { edge->displacement, *first, edge->kind == EDGE_CALL };
	g_array_append_val(region->links, link);
	*first = region->links->len;
}

static void emit_stub(struct unit *unit, const struct edge *edge, bool can_link)
{
	if (edge->kind == EDGE_CALL)
		emit_entrance(unit->out, edge->key);
	if (edge->kind == EDGE_INDIRECT_CALL)
		finish_indirect_call(unit, node_at(unit, edge->key));
	else if (edge->kind == EDGE_STALE)
		program_stale_exit(unit, edge->key);
	else if (can_link || !in_program(edge->key))
		emit_lookup(unit, edge->key);
	else
		emit_far_edge(unit->out, edge->key);
}

// Where an edge goes for now: to the copy of its target, or to a stub that this emits.
static uint32_t destination(struct unit *unit, const struct edge *edge, struct map *stubs)
{
	struct region *region = unit->region;
	bool is_direct = edge->kind == EDGE_JUMP || edge->kind == EDGE_CALL;
	bool can_link = is_direct && region_holds(region, key_pc(edge->key)) && !region->can_change;
	const struct node *node = is_direct ? node_at(unit, edge->key) : NULL;
	const struct label *label = !node && can_link ? region_label(region, edge->key) : NULL;
	if (node || label) {
		uint32_t offset = node ? node->offset : label->offset;
		return edge->kind == EDGE_JUMP
			       ? offset
			       : entrance_to(unit, edge->key, offset,
					     node ? node->has_entrance : label->has_entrance);
	}
	if (can_link)
		wait_for_label(region, edge);
	uint64_t *stub = map_insert(stubs, edge->key | (uint64_t)edge->kind << EDGE_KIND_SHIFT);
	if (!*stub) {
		*stub = output_offset(unit->out);
		emit_stub(unit, edge, can_link);
	}
	return *stub;
}

static void publish_label(struct unit *unit, const struct node *node)
{
	struct region *region = unit->region;
	region_add_label(region, node->key, node->offset, node->has_entrance);
	const uint64_t *first = map_find(&region->pending, node->key);
	if (!first)
		return;
	uint32_t entrance = 0;
	for (uint32_t i = *first; i;) {
		const struct link *link = &g_array_index(region->links, struct link, i - 1);
		if (link->is_call && !entrance)
			entrance = entrance_to(unit, node->key, node->offset, node->has_entrance);
		aim_offset(unit, link->displacement, link->is_call ? entrance : node->offset);
		i = link->next;
	}
	map_remove(&region->pending, node->key);
}

void link_unit(struct unit *unit)
{
	struct map stubs = { 0 };
	for (size_t i = 0; i < unit->edges->len; i++) {
		const struct edge *edge = &g_array_index(unit->edges, struct edge, i);
		aim_offset(unit, edge->displacement, destination(unit, edge, &stubs));
	}
	map_clear(&stubs);
	for (const struct node *node = unit->nodes; node < unit->nodes + unit->node_count; node++) {
		if (node->is_label && !unit->region->can_change)
			publish_label(unit, node);
		if (node->is_entry)
			cache_add_entry(unit->context->cache,
					(struct entry){ node->key, entry_offset(node),
							unit->region->id, node->is_return_site });
	}
}

uint32_t link_entry(struct unit *unit, uint64_t key, uint32_t label)
{
	if (in_program(key))
		emit_entry_head(unit->out, key);
	uint32_t offset = output_offset(unit->out);
	if (!in_program(key)) {
		emit_landing_pad(unit->out, key);
		mark_boundary(unit->out, key);
	}
	emit_jump(&unit->out->code, ALWAYS, unit->out->base + label);
	cache_add_entry(unit->context->cache,
			(struct entry){ key, offset, unit->region->id, false });
	return offset;
}

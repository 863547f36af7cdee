// Floods the graph of pointers from the roots, for the reachable blocks and the possible ones.
#include "tracer/command/leaks/marking.h"

#include "tracer/base/table.h"
#include "tracer/command/leaks/end_pointers.h"
#include "tracer/command/leaks/held_offsets.h"

struct marker {
	struct check *check;
	struct block_marks *marks;
	uint32_t queued; // Blocks whose edges are to be followed.
};

bool holds_from_inside(const struct check *check, struct edge edge)
{
	if (edge.offset >= EDGE_MAY_BE_END)
		return edge.offset == EDGE_MAY_BE_END && check->marks[edge.target].internal;
	if (check->marks[edge.target].internal)
		return true;
	if (check->python && python_holds_at(edge.offset))
		return true;
	const struct indexed_block *block = &check->index.blocks[edge.target];
	return edge.offset == check->held_offsets[block->owner] ||
	       interior_owns(check->target.snapshot, check->target.scanner, block,
			     check->graph.heuristics[edge.target], edge.offset);
}

static void raise_to(struct marker *marker, uint32_t block, enum leak_kind kind)
{
	marker->marks[block].kind = kind;
	marker->check->queue[marker->queued++] = block;
}

static inline void follow(struct marker *marker, struct edges edges, enum leak_kind kind)
{
	for (size_t i = 0; i < edges.count; i++) {
		struct edge *edge = &edges.all[i];
		if (marker->marks[edge->target].kind >= kind || edge->offset == EDGE_VOID ||
		    (kind == LEAK_REACHABLE && !edge_holds(marker->check, *edge)))
			continue;
		// Later stages are spared the reads that have shown it to be as good as the start.
		if (kind == LEAK_REACHABLE && edge->offset)
			edge->offset = 0;
		raise_to(marker, edge->target, kind);
	}
}

// Raises to `kind` all that the queued blocks lead to. A block in use keeps the one around it in
// use. Returns how many blocks it has been through.
static uint32_t spread(struct marker *marker, enum leak_kind kind)
{
	const struct check *check = marker->check;
	for (size_t next = 0; next < marker->queued; next++) {
		prefetch_edges(check, check->queue + next, marker->queued - next, marker->marks,
			       sizeof(*marker->marks));
		uint32_t source = check->queue[next];
		follow(marker, followed_edges(check, source), kind);
		if (marker->marks[source].nested) {
			uint32_t outer = check->index.blocks[source].outer;
			if (marker->marks[outer].kind < kind)
				raise_to(marker, outer, kind);
		}
	}
	uint32_t count = marker->queued;
	marker->queued = 0;
	return count;
}

// Raises to `kind` all that the roots and the reachable blocks lead to. Returns how many blocks
// have at least that kind.
static uint32_t flood(struct marker *marker, enum leak_kind kind)
{
	const struct check *check = marker->check;
	for (uint32_t i = 0; i < check->index.count; i++) {
		if (marker->marks[i].kind == LEAK_REACHABLE)
			check->queue[marker->queued++] = i;
	}
	for (size_t i = check->graph.first_root_part; i < check->graph.part_count; i++)
		follow(marker, check->graph.parts[i], kind);
	return spread(marker, kind);
}

static void describe_blocks(const struct check *check)
{
	for (uint32_t i = 0; i < check->index.count; i++) {
		const struct indexed_block *block = &check->index.blocks[i];
		const struct block_owner *owner = owner_of(check, i);
		check->marks[i] = (struct block_marks){
			.kind = LEAK_LOST,
			.internal = block->state != BLOCK_LIVE || owner->role >= ROLE_RUNTIME,
			.opaque = owner->role == ROLE_STDIO_BUFFER,
			.nested = block->outer != NO_ID,
		};
	}
}

// This asks for debug information, so it waits until the answer matters. A pointer that may be an
// end, and is not known to be, makes its target possibly lost.
static void void_end_pointers(const struct check *check)
{
	enum { UNASKED, OTHER, CONTAINER };
	g_autofree uint8_t *answers = table_alloc(check->owners.all->len, sizeof(*answers));
	for (size_t part = 0; part < check->graph.part_count; part++) {
		struct edges edges = check->graph.parts[part];
		for (struct edge *edge = edges.all; edge < edges.all + edges.count; edge++) {
			if (edge->offset != EDGE_MAY_BE_END ||
			    check->marks[edge->target].kind != LEAK_LOST)
				continue;
			uint32_t array = check->index.blocks[edge->target - 1].owner;
			const struct site_info *site = owner_at(&check->owners, array)->info;
			if (answers[array] == UNASKED)
				answers[array] = allocates_for_container(&check->target, site)
							 ? CONTAINER
							 : OTHER;
			if (answers[array] == CONTAINER)
				edge->offset = EDGE_VOID;
		}
	}
}

void mark_blocks(struct check *check)
{
	struct marker marker = { check, check->marks, 0 };
	describe_blocks(check);
	uint32_t reachable = flood(&marker, LEAK_REACHABLE);
	if (reachable == check->index.count)
		return;
	if (check->index.has_abutting_blocks)
		void_end_pointers(check);
	if (flood(&marker, LEAK_POSSIBLE) > reachable && find_held_offsets(check))
		flood(&marker, LEAK_REACHABLE);
}

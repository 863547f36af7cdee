// Takes a vote on each site's offset among the pointers to its possibly lost blocks.
#include "tracer/command/leaks/held_offsets.h"

#include "tracer/base/table.h"

// One block alone shows no habit.
enum { FEWEST_BLOCKS = 2 };

struct site_tally {
	uint32_t offset; // The candidate.
	uint32_t lead; // Its votes less those of the others, as in the Boyer-Moore majority vote.
	uint32_t blocks; // Those that are possibly lost.
	uint32_t held; // Those of them with a pointer to the offset, or to the start.
};

struct poll {
	const struct check *check;
	struct site_tally *tallies; // By site.
	uint8_t *is_held; // By block.
};

static struct site_tally *tally_of_owner(const struct poll *poll, const struct block_owner *owner)
{
	uint32_t own_sites = poll->check->target.heap->sites->len;
	return &poll->tallies[owner->provenance == INHERITED
				      ? own_sites + owner->site - FIRST_INHERITED_SITE
				      : owner->site];
}

static void vote(G_GNUC_UNUSED const struct poll *poll, struct edge edge, struct site_tally *tally)
{
	if (!edge.offset)
		return;
	if (!tally->lead)
		tally->offset = edge.offset;
	tally->lead += edge.offset == tally->offset ? 1 : -1;
}

static void confirm(const struct poll *poll, struct edge edge, struct site_tally *tally)
{
	if ((edge.offset && edge.offset != tally->offset) || poll->is_held[edge.target])
		return;
	poll->is_held[edge.target] = true;
	tally->held++;
}

typedef void edge_visit(const struct poll *poll, struct edge edge, struct site_tally *tally);

static void visit_edges(const struct poll *poll, struct edges edges, edge_visit *visit)
{
	for (size_t i = 0; i < edges.count; i++) {
		struct edge edge = edges.all[i];
		if (edge.offset < EDGE_MAY_BE_END &&
		    reported_kind(poll->check, edge.target) == LEAK_POSSIBLE)
			visit(poll, edge, tally_of_owner(poll, owner_of(poll->check, edge.target)));
	}
}

// Visits the pointers in live data that lead to possibly lost blocks.
static void visit_live_edges(const struct poll *poll, edge_visit *visit)
{
	const struct check *check = poll->check;
	for (size_t i = check->graph.first_root_part; i < check->graph.part_count; i++)
		visit_edges(poll, check->graph.parts[i], visit);
	for (uint32_t i = 0; i < check->index.count; i++) {
		if (check->marks[i].kind >= LEAK_POSSIBLE)
			visit_edges(poll, followed_edges(check, i), visit);
	}
}

bool find_held_offsets(struct check *check)
{
	size_t site_count = check->target.heap->sites->len + check->owners.inherited_sites->len;
	g_autofree struct site_tally *tallies = table_alloc(site_count, sizeof(*tallies));
	g_autofree uint8_t *is_held = table_alloc(check->index.count, sizeof(*is_held));
	struct poll poll = { check, tallies, is_held };
	visit_live_edges(&poll, vote);
	visit_live_edges(&poll, confirm);
	for (uint32_t i = 0; i < check->index.count; i++) {
		if (reported_kind(check, i) == LEAK_POSSIBLE)
			tally_of_owner(&poll, owner_of(check, i))->blocks++;
	}
	bool found = false;
	for (uint32_t i = 0; i < check->owners.all->len; i++) {
		const struct site_tally *tally = tally_of_owner(&poll, owner_at(&check->owners, i));
		if (tally->blocks >= FEWEST_BLOCKS && tally->held == tally->blocks) {
			check->held_offsets[i] = tally->offset;
			found |= tally->offset != 0;
		}
	}
	return found;
}

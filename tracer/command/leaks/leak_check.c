// Runs the stages of a leak check: it lists the blocks and the roots, reads the pointers between
// them, marks the blocks, and sums them up as a verdict.
#include "tracer/command/leaks/leak_check.h"

#include "tracer/base/table.h"
#include "tracer/command/leaks/holders.h"
#include "tracer/command/leaks/lost_structures.h"
#include "tracer/command/leaks/marking.h"
#include "tracer/command/leaks/roots.h"
#include "tracer/command/leaks/stack_roots.h"
#include "tracer/command/leaks/untraced_memory.h"

static void index_blocks(struct check *check)
{
	g_autoptr(GArray) inherited = g_array_new(FALSE, FALSE, sizeof(struct block_record));
	owners_init(&check->owners, &check->target, inherited);
	block_index_init(&check->index, check->target.heap, inherited);
}

static void void_leftovers(const struct check *check, const struct returned_stack *stack)
{
	for (size_t part = check->graph.first_root_part; part < check->graph.part_count; part++) {
		const struct edges *edges = &check->graph.parts[part];
		for (size_t i = 0; i < edges->count; i++) {
			if (edges->places[i] >= stack->memory.start &&
			    edges->places[i] < stack->memory.end &&
			    owner_of(check, edges->all[i].target)->thread == stack->thread)
				edges->all[i].offset = EDGE_VOID;
		}
	}
}

// A forked process answers for an inherited block only if it has lost it.
static void group_kept_blocks(const struct check *check, GArray *groups)
{
	enum { KINDS = LEAK_KIND_COUNT - LEAK_POSSIBLE };
	uint32_t own_owners = check->target.heap->owners->len;
	g_autofree struct leak_group *sums = table_alloc(own_owners, KINDS * sizeof(*sums));
	for (uint32_t i = 0; i < check->index.count; i++) {
		const struct indexed_block *block = &check->index.blocks[i];
		enum leak_kind kind = reported_kind(check, i);
		if (block->state != BLOCK_LIVE || block->owner >= own_owners ||
		    kind < LEAK_POSSIBLE)
			continue;
		struct leak_group *sum = &sums[(size_t)block->owner * KINDS + kind - LEAK_POSSIBLE];
		sum->blocks++;
		sum->bytes += block->size;
	}
	for (size_t i = 0; i < (size_t)own_owners * KINDS; i++) {
		const struct block_owner *owner = owner_at(&check->owners, (uint32_t)(i / KINDS));
		struct leak_group group = {
			owner->site,	owner->thread, LEAK_POSSIBLE + i % KINDS,
			sums[i].blocks, sums[i].bytes, .leader = owner->site
		};
		if (group.blocks)
			g_array_append_val(groups, group);
	}
}

static void sum_up(struct check *check, struct verdict *verdict)
{
	GArray *groups = g_array_new(FALSE, FALSE, sizeof(struct leak_group));
	GArray *ancestries = g_array_new(FALSE, FALSE, sizeof(struct ancestry));
	group_lost_blocks(check, groups, ancestries);
	group_kept_blocks(check, groups);
	verdict->group_count = groups->len;
	verdict->groups = (void *)g_array_free(groups, FALSE);
	verdict->ancestry_count = ancestries->len;
	verdict->ancestries = (void *)g_array_free(ancestries, FALSE);
	verdict->inherited_sites =
		g_array_steal(check->owners.inherited_sites, &verdict->inherited_site_count);
}

static void judge_blocks(struct check *check, const GArray *roots, const GArray *returned_stacks,
			 struct verdict *verdict)
{
	check->graph = pointer_graph_read(&check->target, &check->index, roots);
	check->marks = table_alloc(check->index.count, sizeof(*check->marks));
	check->queue = g_new(uint32_t, check->index.count);
	check->held_offsets = g_new0(uint32_t, check->owners.all->len);
	for (guint i = 0; i < returned_stacks->len; i++)
		void_leftovers(check, &g_array_index(returned_stacks, struct returned_stack, i));
	mark_blocks(check);
	find_holders(check, roots, verdict);
	sum_up(check, verdict);
	g_free(check->held_offsets);
	g_free(check->queue);
	g_free(check->marks);
	pointer_graph_clear(&check->graph);
}

bool leak_check(const struct model *model, uint32_t process, const struct snapshot *snapshot,
		struct verdict *ret, GError **error)
{
	struct check check = { 0 };
	target_init(&check.target, model_heap(model, process), snapshot);
	*ret = (struct verdict){ .has_structure = true };
	struct stack_survey stacks = survey_stacks(&check.target);
	index_blocks(&check);
	g_autoptr(GArray) roots = find_root_memory(&check.target, &check.index, stacks.dead);
	check.python = python_new(&check.target);
	if (check.index.count || snapshot->own_count)
		check.untraced = find_untraced_memory(&check, stacks.whole, &roots);
	if (check.index.count || check.untraced)
		judge_blocks(&check, roots, stacks.returned, ret);
	bool ok = !check.index.count || scanner_check(check.target.scanner, error);
	if (!ok)
		verdict_clear(ret);
	stack_survey_clear(&stacks);
	python_free(check.python);
	word_map_free(check.untraced);
	block_index_clear(&check.index);
	owners_clear(&check.owners);
	target_clear(&check.target);
	return ok;
}

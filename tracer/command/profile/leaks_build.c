// Applies the suppressions to a verdict's groups, and adds the groups to their sites.
#include <stdlib.h>

#include "tracer/base/order.h"
#include "tracer/base/table.h"
#include "tracer/command/heap/verdicts.h"
#include "tracer/command/profile/verdict_build.h"

struct hanger_entry {
	uint32_t leader; // An index into the process's sites.
	struct profile_hanger hanger;
};

struct leak_adder {
	const struct verdict_builder *builder;
	const struct verdict *verdict;
	uint8_t *suppressed_kinds; // By site_slot().
	bool *suppressed_ancestries; // By number.
	uint32_t *inherited_indexes; // Into the process's sites, plus one.
	// For each inherited site and kind, this holds what the ancestor itself has lost and we
	// have yet to discount.
	struct amount (*reported_above)[LEAK_KIND_COUNT];
	GArray *hangers; // Of struct hanger_entry.
};

static size_t site_slot(const struct heap *heap, uint32_t id)
{
	return id < FIRST_INHERITED_SITE ? heap_site(heap, id)->info->id
					 : heap->sites->len + id - FIRST_INHERITED_SITE;
}

static bool is_suppressed_at(const struct leak_adder *adder, uint32_t site, enum leak_kind kind)
{
	return site != NO_ID &&
	       adder->suppressed_kinds[site_slot(adder->builder->heap, site)] >> kind & 1;
}

static void match_sites(struct leak_adder *adder, struct suppressor *suppressor)
{
	const struct heap *heap = adder->builder->heap;
	const struct verdict *verdict = adder->verdict;
	size_t count = heap->sites->len + verdict->inherited_site_count;
	uint8_t *kinds = adder->suppressed_kinds = table_alloc(count, sizeof(*kinds));
	for (size_t i = 0; i < verdict->group_count; i++)
		kinds[site_slot(heap, verdict->groups[i].site)] |= 1U << verdict->groups[i].kind;
	for (uint32_t i = 0; i < count; i++) {
		uint32_t id =
			i < heap->sites->len ? i : i - heap->sites->len + FIRST_INHERITED_SITE;
		if (kinds[i])
			kinds[i] = (uint8_t)suppressor_match_leaks(
				suppressor, verdict_site(heap, id, NULL), kinds[i]);
	}
}

// A trace of version 1 does not say what hangs from what. But every indirect block hangs from a
// lost one, so it goes when all of those have gone.
static bool all_lost_are_suppressed(const struct leak_adder *adder)
{
	bool any = false;
	for (size_t i = 0; i < adder->verdict->group_count; i++) {
		const struct leak_group *group = &adder->verdict->groups[i];
		if (group->kind == LEAK_LOST && !is_suppressed_at(adder, group->site, LEAK_LOST))
			return false;
		any |= group->kind == LEAK_LOST;
	}
	return any;
}

static void match_ancestries(struct leak_adder *adder)
{
	const struct verdict *verdict = adder->verdict;
	bool *matches = adder->suppressed_ancestries = g_new0(bool, verdict->ancestry_count + 1);
	matches[0] = !verdict->has_structure && all_lost_are_suppressed(adder);
	for (size_t i = 0; i < verdict->ancestry_count; i++) {
		const struct ancestry *set = &verdict->ancestries[i];
		matches[i + 1] = matches[set->parts[0]] || matches[set->parts[1]] ||
				 is_suppressed_at(adder, set->site, set->kind);
	}
}

static bool is_suppressed(const struct leak_adder *adder, const struct leak_group *group)
{
	return is_suppressed_at(adder, group->site, group->kind) ||
	       (group->kind <= LEAK_INDIRECT && adder->suppressed_ancestries[group->ancestry]);
}

static struct amount amount_of(const struct leak_group *group)
{
	return (struct amount){ (int64_t)group->blocks, (int64_t)group->bytes };
}

static void find_reported_above(struct leak_adder *adder)
{
	const struct heap *heap = adder->builder->heap;
	const struct verdict *verdict = adder->verdict;
	AUTO_MAP(places);
	AUTO_MAP(ancestors);
	for (size_t i = 0; i < verdict->inherited_site_count; i++) {
		struct inherited_site each = verdict->inherited_sites[i];
		*map_insert(&places, (uint64_t)each.process << 32 | each.site) = i;
		map_insert(&ancestors, each.process);
	}
	for (struct map_cursor process = { 0 }; map_next(&ancestors, &process);) {
		const struct verdict *above =
			model_heap(heap->model, (uint32_t)process.key)->verdict;
		for (size_t i = 0; above && i < above->group_count; i++) {
			const struct leak_group *group = &above->groups[i];
			const uint64_t *place = map_find(&places, process.key << 32 | group->site);
			if (place)
				amount_add(&adder->reported_above[*place][group->kind],
					   amount_of(group), 1);
		}
	}
}

// A block that was lost before a fork is lost in the child too, but it is the ancestor's leak.
static struct amount discount(struct amount *reported, struct amount amount)
{
	struct amount common = { MIN(reported->blocks, amount.blocks),
				 MIN(reported->bytes, amount.bytes) };
	if (common.blocks == amount.blocks)
		common = amount;
	amount_add(reported, common, -1);
	amount_add(&amount, common, -1);
	reported->bytes = MAX(reported->bytes, 0);
	return amount;
}

static uint32_t index_of(const struct leak_adder *adder, uint32_t id)
{
	return id < FIRST_INHERITED_SITE ? own_site_index(adder->builder, id)
					 : adder->inherited_indexes[id - FIRST_INHERITED_SITE] - 1;
}

static void add_inherited_site(const struct leak_adder *adder, uint32_t id)
{
	struct profile_process *process = adder->builder->process;
	const struct site_info *info = verdict_site(adder->builder->heap, id, NULL);
	process->sites[process->site_count++] = (struct profile_site){
		.allocator = info->allocator,
		.frames = info->frames,
		.depth = info->depth,
		.truncated = info->truncated,
		.watched = process_has_accesses(process) && !process->selective,
		.structure.inherited = true,
	};
	adder->inherited_indexes[id - FIRST_INHERITED_SITE] = (uint32_t)process->site_count;
}

// Returns NULL if the group names no thread that has allocated at its site.
static struct profile_thread *thread_of(const struct verdict_builder *builder,
					const struct leak_group *group)
{
	const struct heap *heap = builder->heap;
	const uint64_t *owner =
		map_find(&heap->owner_indexes,
			 owner_key(heap_site(heap, group->site)->info->id, group->thread));
	return owner && heap_owner(heap, (uint32_t)*owner - 1)->allocations
		       ? &builder->threads[builder->thread_indexes[*owner - 1]]
		       : NULL;
}

static void add_structure(const struct leak_adder *adder, const struct leak_group *group,
			  struct amount amount)
{
	uint32_t index = index_of(adder, group->site), leader = index_of(adder, group->leader);
	struct site_structure *structure = &adder->builder->process->sites[index].structure;
	if (group->kind == LEAK_LOST && group->in_cycle)
		value_add(&structure->cycles, amount.blocks, 1);
	if (group->kind != LEAK_INDIRECT || leader == NO_ID)
		return;
	struct hanger_entry entry = { leader,
				      { index, group->in_cycle, amount.blocks, amount.bytes } };
	g_array_append_val(adder->hangers, entry);
}

static void add_group(const struct leak_adder *adder, const struct leak_group *group)
{
	struct amount amount = amount_of(group);
	struct profile_thread *thread = NULL;
	if (group->site >= FIRST_INHERITED_SITE) {
		amount = discount(
			&adder->reported_above[group->site - FIRST_INHERITED_SITE][group->kind],
			amount);
		if (!amount.blocks)
			return;
		if (index_of(adder, group->site) == NO_ID)
			add_inherited_site(adder, group->site);
	} else if (!(thread = thread_of(adder->builder, group))) {
		return;
	}
	struct leaks *leaks = &adder->builder->process->sites[index_of(adder, group->site)].leaks;
	bool hidden = is_suppressed(adder, group);
	amount_add(hidden ? &leaks->suppressed : &leaks->kinds[group->kind], amount, 1);
	if (!hidden && thread && group->kind != LEAK_REACHABLE)
		amount_add(&thread->leaked, amount, 1);
	if (!hidden && adder->verdict->has_structure)
		add_structure(adder, group, amount);
}

static int by_leader_then_site(const void *left, const void *right)
{
	const struct hanger_entry *a = left, *b = right;
	return ORDER(a->leader, b->leader) ?: ORDER(a->hanger.site, b->hanger.site) ?: ORDER(a->hanger.in_cycle, b->hanger.in_cycle);
}

static int largest_first(const void *left, const void *right)
{
	const struct profile_hanger *a = left, *b = right;
	return ORDER(b->bytes, a->bytes) ?: ORDER(a->site, b->site);
}

static void list_hangers(const struct leak_adder *adder)
{
	struct profile_process *process = adder->builder->process;
	g_array_sort(adder->hangers, by_leader_then_site);
	const struct hanger_entry *entries = (const void *)adder->hangers->data;
	struct profile_hanger *next =
		profile_alloc(adder->builder->profile, adder->hangers->len, sizeof(*next));
	for (guint i = 0; i < adder->hangers->len; i++) {
		struct site_structure *leader = &process->sites[entries[i].leader].structure;
		if (i && by_leader_then_site(&entries[i - 1], &entries[i]) == 0) {
			value_add(&next[-1].blocks, entries[i].hanger.blocks, 1);
			value_add(&next[-1].bytes, entries[i].hanger.bytes, 1);
			continue;
		}
		if (!leader->hanger_count++)
			leader->hangers = next;
		*next++ = entries[i].hanger;
	}
	for (size_t i = 0; i < process->site_count; i++) {
		struct site_structure *leader = &process->sites[i].structure;
		if (leader->hangers)
			qsort(leader->hangers, leader->hanger_count, sizeof(*next), largest_first);
	}
}

void build_leaks(const struct verdict_builder *builder, struct suppressor *suppressor)
{
	const struct verdict *verdict = builder->heap->verdict;
	struct leak_adder adder = {
		builder,
		verdict,
		.inherited_indexes = g_new0(uint32_t, verdict->inherited_site_count),
		.reported_above =
			g_malloc0_n(verdict->inherited_site_count, sizeof(*adder.reported_above)),
		.hangers = g_array_new(FALSE, FALSE, sizeof(struct hanger_entry)),
	};
	match_sites(&adder, suppressor);
	match_ancestries(&adder);
	find_reported_above(&adder);
	for (size_t i = 0; i < verdict->group_count; i++)
		add_group(&adder, &verdict->groups[i]);
	list_hangers(&adder);
	for (size_t i = 0; i < builder->process->site_count; i++)
		leaks_add(&builder->process->leaks, &builder->process->sites[i].leaks, 1);
	g_free(adder.suppressed_kinds);
	g_free(adder.suppressed_ancestries);
	g_free(adder.inherited_indexes);
	g_free(adder.reported_above);
	g_array_unref(adder.hangers);
}

// A verdict may come from a damaged trace, so each of its ids is checked before it is kept.
#include "tracer/command/heap/verdicts.h"

#include "tracer/base/error.h"
#include "tracer/command/heap/heap.h"

#define COPY(array, count) ((array) = g_memdup2(array, (count) * sizeof(*(array))))

static bool is_site(const struct heap *heap, const struct verdict *verdict, uint32_t id)
{
	return id < heap->sites->len || id - FIRST_INHERITED_SITE < verdict->inherited_site_count;
}

static bool check_sites(const struct heap *heap, const struct verdict *verdict, GError **error)
{
	for (size_t i = 0; i < verdict->inherited_site_count; i++) {
		struct inherited_site each = verdict->inherited_sites[i];
		if (each.process >= heap->info.id ||
		    each.site >= model_heap(heap->model, each.process)->sites->len)
			return fail(error, "inherited site %zu is not defined", i);
	}
	for (size_t i = 0; i < verdict->ancestry_count; i++) {
		const struct ancestry *set = &verdict->ancestries[i];
		if ((set->site != NO_ID && !is_site(heap, verdict, set->site)) ||
		    (unsigned)set->kind >= LEAK_KIND_COUNT || MAX(set->parts[0], set->parts[1]) > i)
			return fail(error, "ancestry %zu makes no sense", i + 1);
	}
	return true;
}

static bool check_group(const struct heap *heap, const struct verdict *verdict,
			const struct leak_group *group, GError **error)
{
	if (!is_site(heap, verdict, group->site))
		return fail(error, "site %u is not defined", group->site);
	if (group->thread >= model_thread_count(heap->model))
		return fail(error, "thread %u is not defined", group->thread);
	if ((unsigned)group->kind >= LEAK_KIND_COUNT)
		return fail(error, "leak kind %u is not defined", group->kind);
	if (group->ancestry > verdict->ancestry_count)
		return fail(error, "ancestry %u is not defined", group->ancestry);
	return !verdict->has_structure || is_site(heap, verdict, group->leader) ||
	       fail(error, "site %u is not defined", group->leader);
}

static bool check_holders(const struct heap *heap, const struct verdict *verdict, GError **error)
{
	for (size_t i = 0; i < verdict->root_count; i++) {
		if ((unsigned)verdict->roots[i].kind >= ROOT_KIND_COUNT)
			return fail(error, "root %zu is of no known kind", i);
	}
	g_autofree uint8_t *depths = g_malloc(verdict->holding_count);
	for (size_t i = 0; i < verdict->holding_count; i++) {
		const struct holding *each = &verdict->holdings[i];
		bool is_first = each->parent == NO_ID;
		if (each->root >= verdict->root_count ||
		    (each->site != NO_ID && each->site >= heap->sites->len) ||
		    (!is_first && (each->parent >= i || depths[each->parent] == MAX_PATH_LENGTH ||
				   verdict->holdings[each->parent].root != each->root)))
			return fail(error, "holding %zu makes no sense", i);
		depths[i] = is_first ? 1 : depths[each->parent] + 1;
	}
	return true;
}

struct verdict *verdict_copy(const struct heap *heap, const struct verdict *verdict, GError **error)
{
	if (!check_sites(heap, verdict, error) || !check_holders(heap, verdict, error))
		return NULL;
	for (size_t i = 0; i < verdict->group_count; i++) {
		if (!check_group(heap, verdict, &verdict->groups[i], error))
			return NULL;
	}
	struct verdict *copy = g_memdup2(verdict, sizeof(*verdict));
	COPY(copy->groups, copy->group_count);
	COPY(copy->inherited_sites, copy->inherited_site_count);
	COPY(copy->ancestries, copy->ancestry_count);
	COPY(copy->holdings, copy->holding_count);
	struct root *roots = g_memdup2(copy->roots, copy->root_count * sizeof(*roots));
	for (size_t i = 0; i < copy->root_count; i++)
		roots[i].name = catalog_intern_or_empty(model_catalog(heap->model), roots[i].name);
	copy->roots = roots;
	return copy;
}

void verdict_clear(struct verdict *verdict)
{
	g_free((void *)verdict->groups);
	g_free((void *)verdict->inherited_sites);
	g_free((void *)verdict->ancestries);
	g_free((void *)verdict->roots);
	g_free((void *)verdict->holdings);
	*verdict = (struct verdict){ 0 };
}

void verdict_free(struct verdict *verdict)
{
	verdict_clear(verdict);
	g_free(verdict);
}

const struct site_info *verdict_site(const struct heap *heap, uint32_t id,
				     const struct heap **ret_origin)
{
	if (id >= FIRST_INHERITED_SITE) {
		struct inherited_site inherited =
			heap->verdict->inherited_sites[id - FIRST_INHERITED_SITE];
		heap = model_heap(heap->model, inherited.process);
		id = inherited.site;
	}
	if (ret_origin)
		*ret_origin = heap;
	return heap_site(heap, id)->info;
}

// Orders a verdict's roots and holdings for the reports, and lists each site's own.
#include <stdlib.h>

#include "tracer/base/order.h"
#include "tracer/command/profile/verdict_build.h"

size_t holding_path(const struct profile_holding *holding,
		    const struct profile_holding *ret[MAX_PATH_LENGTH])
{
	size_t count = 0;
	for (const struct profile_holding *step = holding; step; step = step->parent)
		count++;
	for (size_t i = count; i--; holding = holding->parent)
		ret[i] = holding;
	return count;
}

const char *root_kind_name(enum root_kind kind)
{
	static const char *const names[] = {
		[ROOT_GLOBAL] = "global",     [ROOT_TLS] = "tls",	  [ROOT_STACK] = "stack",
		[ROOT_REGISTER] = "register", [ROOT_MAPPING] = "mapping", [ROOT_UNKNOWN] = "unknown"
	};
	return names[kind];
}

static int most_retained_first(const void *left, const void *right)
{
	const struct root *a = *(const struct root *const *)left,
			  *b = *(const struct root *const *)right;
	return ORDER(b->retained_bytes, a->retained_bytes) ?: ORDER(b->held_bytes, a->held_bytes) ?: ORDER(a, b);
}

static int largest_first(const void *left, const void *right)
{
	const struct profile_holding *a = *(const struct profile_holding *const *)left;
	const struct profile_holding *b = *(const struct profile_holding *const *)right;
	return ORDER(b->bytes, a->bytes) ?: ORDER(b->blocks, a->blocks) ?: ORDER(a, b);
}

// Returns the place of each of the verdict's roots.
static size_t *build_roots(const struct verdict_builder *builder)
{
	const struct verdict *verdict = builder->heap->verdict;
	struct process_structure *structure = &builder->process->structure;
	g_autoptr(GPtrArray) order = g_ptr_array_new();
	for (size_t i = 0; i < verdict->root_count; i++)
		g_ptr_array_add(order, (void *)&verdict->roots[i]);
	g_ptr_array_sort(order, most_retained_first);
	size_t *places = g_new(size_t, order->len);
	structure->root_count = order->len;
	structure->roots = profile_alloc(builder->profile, order->len, sizeof(*structure->roots));
	for (guint i = 0; i < order->len; i++) {
		const struct root *root = order->pdata[i];
		places[root - verdict->roots] = i;
		structure->roots[i] = (struct profile_root){ root->name, root->kind,
							     (int64_t)root->retained_bytes,
							     (int64_t)root->held_bytes,
							     (int64_t)root->mapped_bytes };
	}
	return places;
}

static struct site_structure *holder_list(const struct profile_process *process,
					  const struct profile_holding *holding)
{
	return holding->site != NO_ID && holding->blocks ? &process->sites[holding->site].structure
							 : NULL;
}

static void list_by_site(const struct verdict_builder *builder)
{
	const struct profile_process *process = builder->process;
	const struct process_structure *all = &process->structure;
	const struct profile_holding **room =
		profile_alloc(builder->profile, all->holding_count, sizeof(void *));
	g_autofree size_t *counts = g_new0(size_t, process->site_count);
	for (size_t i = 0; i < all->holding_count; i++) {
		if (holder_list(process, &all->holdings[i]))
			counts[all->holdings[i].site]++;
	}
	for (size_t i = 0; i < process->site_count; room += counts[i++])
		process->sites[i].structure.holdings = room;
	for (size_t i = 0; i < all->holding_count; i++) {
		struct site_structure *list = holder_list(process, &all->holdings[i]);
		if (list)
			list->holdings[list->holding_count++] = &all->holdings[i];
	}
	for (size_t i = 0; i < process->site_count; i++)
		qsort((void *)process->sites[i].structure.holdings, counts[i], sizeof(void *),
		      largest_first);
}

void build_holders(const struct verdict_builder *builder)
{
	const struct verdict *verdict = builder->heap->verdict;
	struct process_structure *all = &builder->process->structure;
	all->is_known = verdict->has_structure;
	all->has_guessed_paths = verdict->has_guessed_paths;
	g_autofree size_t *root_places = build_roots(builder);
	all->holding_count = verdict->holding_count;
	all->holdings = profile_alloc(builder->profile, all->holding_count, sizeof(*all->holdings));
	for (size_t i = 0; i < all->holding_count; i++) {
		const struct holding *each = &verdict->holdings[i];
		all->holdings[i] = (struct profile_holding){
			.root = &all->roots[root_places[each->root]],
			.parent = each->parent == NO_ID ? NULL : &all->holdings[each->parent],
			.site = own_site_index(builder, each->site),
			.blocks = (int64_t)each->blocks,
			.bytes = (int64_t)each->bytes,
			.total_bytes = (int64_t)each->total_bytes,
			.is_mapping = each->is_mapping,
		};
	}
	list_by_site(builder);
}

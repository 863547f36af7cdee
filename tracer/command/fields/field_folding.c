// Joins the tables of each site, decides whether its blocks are arrays, and sums their fields.
#include "tracer/command/fields/field_folding.h"

#include "tracer/base/order.h"
#include "tracer/command/fields/placements.h"
#include "tracer/command/heap/heap.h"

// The busiest sites come first, so only the least busy of a large program go without names.
enum { MAX_TYPED_INSTRUCTIONS = 30000 };
// A structure that begins further into a block than a container's links is only a part of it.
enum { LARGEST_NODE_HEADER = 32 };

struct gathered_site {
	uint32_t id;
	struct site_rows rows;
	uint64_t accesses;
	uint64_t distant_loads; // Of tables whose period is not that of `rows`.
	uint64_t distant_stores;
};

static int by_offset(const void *left, const void *right)
{
	return ORDER(((const struct field *)left)->offset, ((const struct field *)right)->offset);
}

static void add_field(struct field *sum, const struct field *term)
{
	bool is_busier = term->loads + term->stores > sum->loads + sum->stores;
	for (enum access_role role = 0; role < ACCESS_ROLE_COUNT; role++) {
		if (term->frames[role] != NO_ID && (is_busier || sum->frames[role] == NO_ID))
			sum->frames[role] = term->frames[role];
	}
	sum->widest_load = MAX(sum->widest_load, term->widest_load);
	sum->widest_store = MAX(sum->widest_store, term->widest_store);
	sum->loads += term->loads;
	sum->stores += term->stores;
}

// What lies before an array's first element is in no field.
static void fold_rows(const GArray *rows, uint32_t period, struct site_fields *site, GArray *sums,
		      struct map *indexes)
{
	for (guint i = 0; i < rows->len; i++) {
		struct field field = g_array_index(rows, struct field, i);
		if (period ? !site->stride : field.offset < site->origin) {
			site->distant_loads += field.loads;
			site->distant_stores += field.stores;
			continue;
		}
		if (site->stride)
			field.offset = (field.offset + period - site->origin) % site->stride;
		uint64_t *index = map_insert(indexes, field.offset);
		if (*index)
			add_field(&g_array_index(sums, struct field, *index - 1), &field);
		else
			*index = g_array_append_val(sums, field)->len;
	}
}

static void add_members(GArray *members, const struct structure *structure, uint32_t start)
{
	guint before = members->len;
	for (size_t i = 0; i < structure->member_count; i++) {
		const struct structure_member *known = &structure->members[i];
		uint64_t offset = (uint64_t)start + known->offset;
		struct named_member member = { offset, known->size ?: INT32_MAX - offset,
					       known->name };
		bool is_free = offset < INT32_MAX;
		for (guint j = 0; is_free && j < before; j++) {
			const struct named_member *other =
				&g_array_index(members, struct named_member, j);
			is_free = other->offset >= offset + member.size ||
				  offset >= other->offset + other->size;
		}
		if (is_free)
			g_array_append_val(members, member);
	}
}

static int by_member_offset(const void *left, const void *right)
{
	return ORDER(((const struct named_member *)left)->offset,
		     ((const struct named_member *)right)->offset);
}

static void *keep(GArray *array, size_t *ret_count, GPtrArray *storage)
{
	*ret_count = array->len;
	void *elements = g_array_free(array, false);
	g_ptr_array_add(storage, elements);
	return elements;
}

// A block that is no array may hold several structures, as that of std::make_shared() does.
static void apply_types(const GArray *placements, const struct site_rows *rows,
			struct site_fields *site, GPtrArray *storage)
{
	const struct placement *all = (void *)placements->data;
	GArray *members = g_array_new(false, false, sizeof(struct named_member));
	bool tiles = placement_tiles(all, rows);
	site->type = tiles || all->first <= LARGEST_NODE_HEADER ? all->structure->name : NULL;
	if (tiles) {
		site->stride = all->structure->size;
		site->origin = all->remainder;
		add_members(members, all->structure, 0);
	}
	for (guint i = 0; !site->stride && i < placements->len; i++) {
		if (all[i].first != UINT32_MAX)
			add_members(members, all[i].structure, all[i].first);
	}
	g_array_sort(members, by_member_offset);
	site->members = keep(members, &site->member_count, storage);
}

static struct site_fields fold_site(struct catalog *catalog, const struct gathered_site *gathered,
				    int64_t *budget, GPtrArray *storage)
{
	const struct site_rows *rows = &gathered->rows;
	struct site_fields site = { gathered->id, .distant_loads = gathered->distant_loads,
				    .distant_stores = gathered->distant_stores };
	g_autoptr(GArray) placements = find_placements(catalog, rows, budget);
	if (placements->len)
		apply_types(placements, rows, &site, storage);
	else
		site.stride = guess_stride(rows);
	GArray *sums = g_array_new(false, false, sizeof(struct field));
	struct map indexes = { 0 };
	fold_rows(rows->exact, 0, &site, sums, &indexes);
	fold_rows(rows->distant, rows->period, &site, sums, &indexes);
	map_clear(&indexes);
	g_array_sort(sums, by_offset);
	site.fields = keep(sums, &site.field_count, storage);
	return site;
}

static void gather_table(struct gathered_site *site, const struct site_fields *table)
{
	struct site_rows *rows = &site->rows;
	rows->period = rows->period ?: table->period;
	bool fits = !table->period || table->period == rows->period;
	for (size_t i = 0; i < table->field_count; i++) {
		site->accesses += table->fields[i].loads + table->fields[i].stores;
		site->distant_loads += fits ? 0 : table->fields[i].loads;
		site->distant_stores += fits ? 0 : table->fields[i].stores;
	}
	if (fits)
		g_array_append_vals(table->period ? rows->distant : rows->exact, table->fields,
				    table->field_count);
}

static void clear_gathered(void *site)
{
	g_array_unref(((struct gathered_site *)site)->rows.exact);
	g_array_unref(((struct gathered_site *)site)->rows.distant);
}

static int busiest_first(const void *left, const void *right)
{
	return ORDER(((const struct gathered_site *)right)->accesses,
		     ((const struct gathered_site *)left)->accesses);
}

// A site may be defined in a ring that has not been read yet, if its thread was running.
static GArray *gather_sites(const struct heap *heap, const struct data_layout *layout)
{
	GArray *sites = g_array_new(false, false, sizeof(struct gathered_site));
	g_array_set_clear_func(sites, clear_gathered);
	struct map indexes = { 0 };
	for (size_t i = 0; i < layout->site_count; i++) {
		if (layout->sites[i].site >= heap->sites->len)
			continue;
		uint32_t id = heap_site(heap, layout->sites[i].site)->info->id;
		uint64_t *index = map_insert(&indexes, id);
		if (!*index) {
			struct gathered_site site = {
				id, .rows = { g_array_new(false, false, sizeof(struct field)),
					      g_array_new(false, false, sizeof(struct field)), 0 }
			};
			*index = g_array_append_val(sites, site)->len;
		}
		gather_table(&g_array_index(sites, struct gathered_site, *index - 1),
			     &layout->sites[i]);
	}
	map_clear(&indexes);
	g_array_sort(sites, busiest_first);
	return sites;
}

void fold_fields(const struct model *model, uint32_t process, struct data_layout *layout,
		 GPtrArray *storage)
{
	g_autoptr(GArray) gathered = gather_sites(model_heap(model, process), layout);
	GArray *sites = g_array_new(false, false, sizeof(struct site_fields));
	int64_t budget = MAX_TYPED_INSTRUCTIONS;
	for (guint i = 0; i < gathered->len; i++) {
		struct site_fields site = fold_site(
			model_catalog(model), &g_array_index(gathered, struct gathered_site, i),
			&budget, storage);
		g_array_append_val(sites, site);
	}
	layout->sites = keep(sites, &layout->site_count, storage);
}

// An instruction's type says how far into a structure it reaches, and the field says how far into
// the block that was. The difference is where the structure lies.
#include "tracer/command/fields/placements.h"

#include "tracer/base/for_each.h"
#include "tracer/base/map.h"
#include "tracer/base/order.h"
#include "tracer/command/heap/runtime.h"

// new[] and reference counts put up to this much before an array.
enum { MAX_ARRAY_HEADER = 16, MAX_PLACEMENTS = 64 };

struct placement_search {
	struct catalog *catalog;
	GArray *placements;
	GArray *types; // Of struct accessed_type.
	struct map type_indexes; // From a frame, plus one.
	int64_t *budget;
};

static struct accessed_type type_at(struct placement_search *search, uint32_t id)
{
	uint64_t *index = map_insert(&search->type_indexes, id);
	if (*index)
		return g_array_index(search->types, struct accessed_type, *index - 1);
	const struct frame_info *frame = catalog_frame(search->catalog, id);
	struct module *file = frame->module == NO_ID
				      ? NULL
				      : catalog_module(search->catalog, frame->module)->file;
	struct accessed_type type = { 0 };
	if (file && !runtime_is_system_module(search->catalog, frame->module) &&
	    (*search->budget)-- > 0)
		type = module_accessed_type(file, frame_instruction(frame));
	*index = g_array_append_val(search->types, type)->len;
	return type;
}

// Returns the array member that the access begins from, or NULL.
static const struct structure_member *indexed_member(struct accessed_type type)
{
	for (size_t i = 0; i < type.structure->member_count; i++) {
		const struct structure_member *member = &type.structure->members[i];
		if (member->is_array && type.offset >= member->offset &&
		    (!member->size || type.offset - member->offset < member->size))
			return member;
	}
	return NULL;
}

// An index into a member leaves the start unknown, so the structure is taken to begin the block.
static int64_t start_of(struct accessed_type type, uint32_t offset)
{
	const struct structure_member *member = indexed_member(type);
	int64_t size = type.structure->size;
	if (!member)
		return offset - (type.offset % size + size) % size;
	if (!member->size)
		return offset >= member->offset ? 0 : -1;
	return (uint64_t)(offset % size - member->offset) < member->size ? offset - offset % size
									 : -1;
}

// Each unit of a program has its own copy of a type.
static bool is_same(const struct structure *a, const struct structure *b)
{
	return a == b || (a->size == b->size && a->member_count == b->member_count &&
			  g_strcmp0(a->name, b->name) == 0);
}

static void add_evidence(struct placement_search *search, const struct field *field, uint32_t frame,
			 uint32_t period)
{
	struct accessed_type type = type_at(search, frame);
	if (!type.structure || !type.structure->member_count || period % type.structure->size)
		return;
	int64_t start = start_of(type, field->offset + period);
	if (start < 0)
		return;
	uint32_t remainder = start % type.structure->size;
	struct placement *placement = (void *)search->placements->data;
	guint i = 0;
	while (i < search->placements->len && !(placement[i].remainder == remainder &&
						is_same(placement[i].structure, type.structure)))
		i++;
	if (i == MAX_PLACEMENTS)
		return;
	if (i == search->placements->len)
		g_array_append_vals(
			search->placements,
			&(struct placement){ type.structure, remainder, .first = UINT32_MAX }, 1);
	placement = &g_array_index(search->placements, struct placement, i);
	placement->accesses += field->loads + field->stores;
	// A flexible array keeps its structure at the start, however far it reaches.
	if (period && start) {
		placement->is_distant = true;
		return;
	}
	placement->first = MIN(placement->first, start);
	placement->last = MAX(placement->last, start);
}

static void add_fields(struct placement_search *search, const GArray *fields, uint32_t period)
{
	FOR_EACH_ELEMENT (const struct field, field, fields) {
		for (enum access_role role = 0; role < ACCESS_ROLE_COUNT; role++) {
			if (field->frames[role] != NO_ID)
				add_evidence(search, field, field->frames[role], period);
		}
	}
}

// The standard library's wrappers, such as a map's nodes, come after what they hold.
static int outermost_first(const void *left, const void *right)
{
	const struct placement *a = left;
	const struct placement *b = right;
	return ORDER(is_reserved_name(a->structure->name), is_reserved_name(b->structure->name)) ?: ORDER(b->structure->size, a->structure->size) ?: ORDER(b->accesses, a->accesses);
}

GArray *find_placements(struct catalog *catalog, const struct site_rows *rows, int64_t *budget)
{
	g_autoptr(GArray) types = g_array_new(false, false, sizeof(struct accessed_type));
	struct placement_search search = { catalog,
					   g_array_new(false, false, sizeof(struct placement)),
					   types, .budget = budget };
	add_fields(&search, rows->exact, 0);
	add_fields(&search, rows->distant, rows->period);
	map_clear(&search.type_indexes);
	g_array_sort(search.placements, outermost_first);
	return search.placements;
}

// Several of one structure may also be members of another, whose own members then lie around them.
bool placement_tiles(const struct placement *placement, const struct site_rows *rows)
{
	uint32_t size = placement->structure->size;
	if (placement->is_distant || placement->last <= placement->first ||
	    placement->remainder > MAX_ARRAY_HEADER || rows->period % size)
		return placement->is_distant;
	size_t inside = 0, outside = 0;
	FOR_EACH_ELEMENT (const struct field, field, rows->exact) {
		if (field->frames[BY_LOAD] == NO_ID && field->frames[BY_STORE] == NO_ID)
			continue;
		bool is_inside = field->offset < placement->remainder ||
				 (field->offset >= placement->first &&
				  field->offset < placement->last + size);
		*(is_inside ? &inside : &outside) += 1;
	}
	return outside <= inside / 4;
}

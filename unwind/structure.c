// Walks DWARF's structure types. The file is not trusted, so every walk is bounded.
#include "unwind/structure.h"

#include <dwarf.h>

enum { MAX_TYPE_DEPTH = 16, MAX_MEMBERS = 4096 };

bool type_of(Dwarf_Die *die, Dwarf_Die *ret)
{
	Dwarf_Attribute attribute;

	if (!dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), ret) ||
	    dwarf_peel_type(ret, ret) != 0)
		return false;
	// With -fdebug-types-section, the definition lies in a unit of its own.
	if (dwarf_attr(ret, DW_AT_signature, &attribute))
		return dwarf_formref_die(&attribute, ret);
	return true;
}

uint64_t type_size(Dwarf_Die *type)
{
	Dwarf_Word size;

	return dwarf_aggregate_size(type, &size) == 0 && size <= INT32_MAX ? size : 0;
}

static bool is_structure(Dwarf_Die *type)
{
	return dwarf_tag(type) == DW_TAG_structure_type || dwarf_tag(type) == DW_TAG_class_type;
}

static Dwarf_Die element_of(Dwarf_Die type)
{
	Dwarf_Die element;

	for (int depth = 0; depth < MAX_TYPE_DEPTH && dwarf_tag(&type) == DW_TAG_array_type &&
			    type_of(&type, &element);
	     depth++)
		type = element;
	return type;
}

uint64_t structure_size(Dwarf_Die *type)
{
	Dwarf_Die element = element_of(*type);

	return is_structure(&element) ? type_size(&element) : 0;
}

struct member_cursor {
	Dwarf_Die die;
	Dwarf_Die type;
	uint64_t offset;
	uint64_t size;
};

static bool number_of(Dwarf_Die *die, unsigned name, Dwarf_Word *ret)
{
	Dwarf_Attribute attribute;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), ret) == 0;
}

// Static members and virtual bases have no constant offset.
static bool locate_member(struct member_cursor *member)
{
	Dwarf_Die *die = &member->die;
	Dwarf_Word bit, bits;

	if ((dwarf_tag(die) != DW_TAG_member && dwarf_tag(die) != DW_TAG_inheritance) ||
	    !type_of(die, &member->type))
		return false;
	member->size = type_size(&member->type);
	if (!number_of(die, DW_AT_data_bit_offset, &bit) || !number_of(die, DW_AT_bit_size, &bits))
		return number_of(die, DW_AT_data_member_location, &member->offset) &&
		       member->offset <= INT32_MAX;
	member->offset = bit / 8;
	member->size = (bit % 8 + bits + 7) / 8;
	return member->offset <= INT32_MAX && member->size <= INT32_MAX;
}

// Begin with a zeroed cursor.
static bool next_member(Dwarf_Die *type, struct member_cursor *member)
{
	for (;;) {
		const char *position = member->die.addr;

		if (position ? dwarf_siblingof(&member->die, &member->die) != 0 ||
				       (const char *)member->die.addr <= position
			     : dwarf_child(type, &member->die) != 0)
			return false;
		if (locate_member(member))
			return true;
	}
}

static bool find_pointer(struct typed_place place, int depth, struct typed_place *ret)
{
	Dwarf_Die type = element_of(place.type);
	int tag = dwarf_tag(&type);
	int64_t size = (int64_t)type_size(&type);

	if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
	    tag == DW_TAG_rvalue_reference_type) {
		ret->offset = 0;
		return place.offset % (int64_t)sizeof(uint64_t) == 0 && type_of(&type, &ret->type);
	}
	if (!size || !is_structure(&type) || depth == MAX_TYPE_DEPTH)
		return false;

	uint64_t offset = (place.offset % size + size) % size;

	for (struct member_cursor member = { 0 }; next_member(&type, &member);) {
		struct typed_place inner = { member.type, (int64_t)(offset - member.offset) };

		// An empty base class lies at the same offset as the member that matters.
		if (offset >= member.offset && member.size != 1 &&
		    (!member.size || offset - member.offset < member.size))
			return find_pointer(inner, depth + 1, ret);
	}
	return false;
}

bool follow_pointer(struct typed_place place, struct typed_place *ret)
{
	return find_pointer(place, 0, ret);
}

struct flattening {
	GArray *members;
	GStringChunk *strings;
	int budget;
};

// The standard library's own members, as in std::atomic or std::string, say less than their owner.
static bool is_opaque(Dwarf_Die *type, int depth)
{
	struct member_cursor first = { 0 };

	if (!is_structure(type) || depth >= MAX_TYPE_DEPTH || !next_member(type, &first))
		return true;

	const char *name =
		dwarf_diename(dwarf_tag(&first.die) == DW_TAG_member ? &first.die : &first.type);

	return is_reserved_name(name);
}

static void flatten(struct flattening *flattening, Dwarf_Die *type, uint64_t base,
		    const char *prefix, int depth)
{
	for (struct member_cursor member = { 0 };
	     flattening->budget-- > 0 && next_member(type, &member);) {
		const char *name = dwarf_diename(&member.die);
		bool is_base = dwarf_tag(&member.die) == DW_TAG_inheritance;
		g_autofree char *path = g_strconcat(prefix, *prefix && name ? "." : "", name, NULL);

		if (base + member.offset > INT32_MAX)
			continue;
		if (is_base ? depth < MAX_TYPE_DEPTH : !is_opaque(&member.type, depth)) {
			flatten(flattening, &member.type, base + member.offset, path, depth + 1);
			continue;
		}

		struct structure_member leaf = {
			base + member.offset, member.size,
			g_string_chunk_insert_const(flattening->strings, *path ? path : "(union)"),
			dwarf_tag(&member.type) == DW_TAG_array_type
		};

		// A type that is only declared here has no size, and so an unknown extent.
		if (leaf.size || leaf.is_array)
			g_array_append_val(flattening->members, leaf);
	}
}

static int by_offset(const void *left, const void *right)
{
	return (int)((const struct structure_member *)left)->offset -
	       (int)((const struct structure_member *)right)->offset;
}

// Bit fields that share a byte are accessed together, and become one member.
static void join_overlapping(struct flattening *flattening)
{
	struct structure_member *members = (void *)flattening->members->data;
	guint count = 0;

	for (guint i = 0; i < flattening->members->len; i++) {
		struct structure_member *last = count ? &members[count - 1] : NULL;

		if (!last || members[i].offset >= last->offset + last->size) {
			members[count++] = members[i];
			continue;
		}

		g_autofree char *names = g_strconcat(last->name, "|", members[i].name, NULL);

		last->name = g_string_chunk_insert_const(flattening->strings, names);
		last->size = MAX(last->size, members[i].offset + members[i].size - last->offset);
	}
	g_array_set_size(flattening->members, count);
}

// In C, a structure often has no name but that of a typedef beside it. Returns NULL without one.
static const char *name_of(Dwarf_Die *type)
{
	Dwarf_Die unit, alias, named;
	Dwarf_Attribute attribute;

	if (dwarf_diename(type) || !dwarf_diecu(type, &unit, NULL, NULL) ||
	    dwarf_child(&unit, &alias) != 0)
		return dwarf_diename(type);
	for (const void *previous = NULL; alias.addr > previous;) {
		if (dwarf_tag(&alias) == DW_TAG_typedef &&
		    dwarf_formref_die(dwarf_attr(&alias, DW_AT_type, &attribute), &named) &&
		    named.addr == type->addr)
			return dwarf_diename(&alias);
		previous = alias.addr;
		if (dwarf_siblingof(&alias, &alias) != 0)
			break;
	}
	return NULL;
}

struct structure *structure_read(Dwarf_Die *type, GStringChunk *strings)
{
	Dwarf_Die element = element_of(*type);
	struct flattening flattening = { g_array_new(false, false, sizeof(struct structure_member)),
					 strings, MAX_MEMBERS };
	struct structure *structure = g_new(struct structure, 1);

	flatten(&flattening, &element, 0, "", 0);
	g_array_sort(flattening.members, by_offset);
	join_overlapping(&flattening);
	*structure =
		(struct structure){ name_of(&element) ?: dwarf_diename(type), type_size(&element),
				    .member_count = flattening.members->len };
	structure->members = (void *)g_array_free(flattening.members, false);
	return structure;
}

void structure_free(struct structure *structure)
{
	g_free(structure->members);
	g_free(structure);
}

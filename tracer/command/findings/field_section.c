// The busiest sites' blocks as tables of members, each with its heat and what became of it.
#include "tracer/base/for_each.h"
#include "tracer/base/short_name.h"
#include "tracer/command/findings/ranking.h"
#include "tracer/command/findings/sums.h"
#include "tracer/command/heap/runtime.h"

enum { HEAT_WIDTH = 8, LINES_PER_SITE = 24, UNNAMED_LINES_PER_SITE = 12, HOT_SHARE = 10 };
// A bare offset with less than this part of the busiest line's accesses is left out. What the
// runtime does to a block weighs that much less than what the program does.
enum { NEGLIGIBLE_SHARE = 100 };

// A line of the table: a member, or an offset that is in none.
struct table_line {
	struct named_member member; // The name is NULL for a bare offset.
	uint64_t loads;
	uint64_t stores;
	const struct field *busiest;
	bool is_read; // Perhaps only by a wide access that begins in an earlier member.
	bool is_written;
};

static uint64_t accesses_of(const struct table_line *entry)
{
	return entry->loads + entry->stores;
}

static void add_field(struct table_line *entry, const struct field *field)
{
	if (!entry->busiest ||
	    field->loads + field->stores > entry->busiest->loads + entry->busiest->stores)
		entry->busiest = field;
	entry->loads += field->loads;
	entry->stores += field->stores;
}

// In an array, an access may run on into the next element.
static bool reaches(const struct site_fields *site, uint32_t from, uint32_t width,
		    const struct named_member *member)
{
	int64_t distance = (int64_t)member->offset - from;
	return (distance < 0 ? distance + (site->stride ?: INT64_MAX) : distance) < width;
}

static void note_wide_accesses(const struct site_fields *site, struct table_line *entry)
{
	entry->is_read = entry->loads;
	entry->is_written = entry->stores;
	for (size_t i = 0; entry->member.name && !entry->loads && i < site->field_count; i++) {
		const struct field *field = &site->fields[i];
		entry->is_read |= reaches(site, field->offset, field->widest_load, &entry->member);
		entry->is_written |=
			reaches(site, field->offset, field->widest_store, &entry->member);
	}
}

static GArray *list_entries(const struct site_fields *site)
{
	GArray *entries = g_array_new(false, false, sizeof(struct table_line));
	const struct field *field = site->fields;
	for (size_t m = 0, f = 0; m < site->member_count || f < site->field_count;) {
		struct table_line entry = { 0 };
		if (m < site->member_count &&
		    (f == site->field_count || site->members[m].offset <= field[f].offset)) {
			entry.member = site->members[m++];
			while (f < site->field_count &&
			       field[f].offset - entry.member.offset < entry.member.size)
				add_field(&entry, &field[f++]);
		} else {
			entry.member = (struct named_member){
				field[f].offset, MAX(field[f].widest_load, field[f].widest_store),
				NULL
			};
			add_field(&entry, &field[f++]);
		}
		note_wide_accesses(site, &entry);
		// Padding that only a memset() or a copy has covered is no field.
		if (entry.member.name || !site->member_count ||
		    (entry.busiest && (entry.busiest->frames[BY_LOAD] != NO_ID ||
				       entry.busiest->frames[BY_STORE] != NO_ID)))
			g_array_append_val(entries, entry);
	}
	return entries;
}

// Accesses far into a large block are not known by offset, so nothing there can be called unused.
static const char *fate_of(const struct site_fields *site, const struct table_line *entry)
{
	bool may_be_distant = !site->stride && site->distant_loads + site->distant_stores &&
			      entry->member.offset + entry->member.size > HEAP_PAGE_SIZE;
	if (may_be_distant)
		return "  (counted only near the block's start)";
	if (!entry->member.name)
		return entry->loads ? NULL : "  (only written)";
	if (!entry->is_read)
		return entry->is_written ? "  (only written)" : "  (never used)";
	return entry->loads ? NULL : "  (read with the member before)";
}

static void add_entry(const struct section *section, struct finding *row,
		      const struct site_fields *site, const struct table_line *entry, uint64_t most)
{
	struct finding *line = finding_add_detail(row);
	finding_add_accesses(section, line, (int64_t)entry->loads, (int64_t)entry->stores);
	for (int i = 0; i < HEAT_WIDTH; i++)
		finding_add_title(line, "%s",
				  (double)accesses_of(entry) * HEAT_WIDTH >
						  (double)most * (i ? i + 0.5 : 0)
					  ? "█"
					  : "·");
	finding_add_title(line, " %+5d", (int)entry->member.offset);
	if (is_flexible(&entry->member))
		finding_add_title(line, "        …");
	else
		finding_add_title(line, " %6u B", entry->member.size);
	const uint32_t *frame = entry->busiest ? typical_access(entry->busiest) : NULL;
	if (entry->member.name)
		finding_add_title(line, "  %s", entry->member.name);
	else if (frame)
		finding_set_instruction(section, line, frame);
	if (fate_of(site, entry))
		finding_add_remark(line, "%s", fate_of(site, entry));
}

static uint64_t entry_weight(const void *item)
{
	return accesses_of(item) | 1;
}

static void describe_type(struct finding *row, const struct site_fields *site,
			  const GArray *entries, uint64_t most)
{
	uint64_t hot_bytes = 0;
	FOR_EACH_ELEMENT (const struct table_line, entry, entries)
		hot_bytes += accesses_of(entry) >= most / HOT_SHARE ? entry->member.size : 0;
	g_autofree char *type = site->type ? short_name(site->type) : NULL;
	if (site->stride)
		finding_add_remark(row, ": %s%s%u B each", type ?: "",
				   type ? "[], " : "elements of ", site->stride);
	else if (type)
		finding_add_remark(row, ": %s", type);
	if (hot_bytes && hot_bytes <= site->stride / 2)
		finding_add_remark(row, ", %u B hot", (unsigned)hot_bytes);
}

static void add_site(struct section *section, const struct profile_site *site)
{
	struct finding *row = section_add_row(section);
	struct site_info stack = stack_of_site(site);
	finding_add_metric(section, row, METRIC_LOADS, site);
	finding_add_metric(section, row, METRIC_STORES, site);
	finding_set_stack(section, row, &stack);
	g_autoptr(GArray) entries = list_entries(site->fields);
	size_t room = site->fields->member_count ? LINES_PER_SITE : UNNAMED_LINES_PER_SITE;
	g_autoptr(GPtrArray) shown =
		rank_items(entries->data, entries->len, sizeof(struct table_line), entry_weight,
			   MAX(room, section->limit), NULL);
	uint64_t most = shown->len ? accesses_of(shown->pdata[0]) : 0;
	describe_type(row, site->fields, entries, most);
	guint left_out = 0;
	FOR_EACH_ELEMENT (const struct table_line, entry, entries) {
		if (g_ptr_array_find(shown, entry, NULL) &&
		    (entry->member.name || accesses_of(entry) >= most / NEGLIGIBLE_SHARE))
			add_entry(section, row, site->fields, entry, most);
		else
			left_out++;
	}
	if (left_out)
		finding_add_remark(finding_add_detail(row), "… and %u colder", left_out);
}

// Returns the part of the accesses that are not known to be the C library's, as in a memcpy().
static double own_share(const struct catalog *catalog, const struct site_fields *table)
{
	double own = 0, all = 0;
	for (const struct field *field = table->fields; field < table->fields + table->field_count;
	     field++) {
		const uint32_t *frame = typical_access(field);
		double accesses = (double)field->loads + (double)field->stores;
		all += accesses;
		if (!frame ||
		    !runtime_is_system_module(catalog, catalog_frame(catalog, *frame)->module))
			own += accesses;
	}
	return all > 0 ? own / all : 0;
}

// A plain array has one field, and so nothing to rearrange.
static uint64_t site_weight(const struct catalog *catalog, const struct profile_site *site)
{
	const struct site_fields *table = site->fields;
	if (!table || !table->field_count ||
	    (!table->member_count && table->stride && table->field_count == 1 &&
	     MAX(table->fields->widest_load, table->fields->widest_store) >= table->stride))
		return 0;
	uint64_t heat = HEAT(&site->totals);
	if (table->member_count || own_share(catalog, table) > 0.5)
		return heat;
	return heat ? heat / NEGLIGIBLE_SHARE + 1 : 0;
}

static uint64_t plain_weight(const void *item)
{
	return *(const uint64_t *)item;
}

static void find_fields(struct section *section)
{
	const struct profile_process *process = section->process;
	if (!process->layout.measured)
		return;
	g_autofree uint64_t *weights = g_new(uint64_t, process->site_count);
	for (size_t i = 0; i < process->site_count; i++)
		weights[i] = site_weight(process->profile->catalog, &process->sites[i]);
	g_autoptr(GPtrArray) ranked = rank_items(weights, process->site_count, sizeof(*weights),
						 plain_weight, process->site_count, NULL);
	for (guint i = 0; i < ranked->len && section->rows->len < section->limit; i++) {
		const struct profile_site *site =
			&process->sites[(const uint64_t *)ranked->pdata[i] - weights];
		if (site_number(process, site - process->sites) != NO_ID &&
		    !site_is_noise(section->finder, site))
			add_site(section, site);
	}
}

const struct section_kind field_section = {
	.id = "fields",
	.title = "Fields of the most accessed blocks, with their offsets and sizes",
	.label = "Fields",
	.help = "The accesses that begin in each member. Arrays are folded to one element. System "
		"calls are not counted.",
	.layout = LAYOUT_TABLE,
	.rows = 3,
	.needs = METRIC_LOADS,
	.essential = true,
	.find = find_fields,
};

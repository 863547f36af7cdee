// Sums the sites whose stacks have the same names, and writes a line for each sum.
#include "tracer/command/export/folded.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "tracer/base/for_each.h"
#include "tracer/base/map.h"

struct folded_stack {
	const struct profile_site *site; // This is the first site that has these names.
	int64_t weight;
};

struct folder {
	struct catalog *catalog;
	GPtrArray *frame_names; // Each frame's inlined functions are folded on first use.
	GString *line;
};

// A semicolon would split the name, and a closing number would be read as a second weight.
static void disarm_name(char *name)
{
	g_strdelimit(name, ";", ':');
	char *space = strrchr(name, ' ');
	if (space && space[1 + strspn(space + 1, "0123456789.")] == '\0')
		*space = '_';
}

static char *fold_frame(struct catalog *catalog, uint32_t id)
{
	const struct frame_info *frame = catalog_symbolize(catalog, id);
	GString *names = g_string_new(NULL);
	for (uint32_t i = frame->location_count; i-- > 0;) {
		size_t start = names->len;
		catalog_append_name(catalog, frame, &frame->locations[i], names);
		disarm_name(names->str + start);
		if (i > 0)
			g_string_append_c(names, ';');
	}
	return g_string_free(names, false);
}

// The result lasts until the next call.
static const GString *fold_stack(struct folder *folder, const struct profile_site *site)
{
	g_string_assign(folder->line, site->depth ? "" : "[unknown]");
	for (uint32_t i = site->depth; i-- > 0;) {
		void **names = &folder->frame_names->pdata[site->frames[i]];
		if (!*names)
			*names = fold_frame(folder->catalog, site->frames[i]);
		g_string_append(folder->line, *names);
		if (i > 0)
			g_string_append_c(folder->line, ';');
	}
	return folder->line;
}

// Sites that differ only in lines, allocator or process make one stack. Lines are long, so only
// their hashes are kept.
static GArray *merge_sites(struct folder *folder, const struct profile *profile, enum metric metric)
{
	GArray *stacks = g_array_new(false, false, sizeof(struct folded_stack));
	AUTO_MAP(indexes);
	for (size_t p = 0; p < profile->process_count; p++) {
		for (size_t s = 0; s < profile->processes[p].site_count; s++) {
			struct folded_stack added = { .site = &profile->processes[p].sites[s] };
			int64_t weight = metric_value(metric, added.site);
			if (!weight || site_number(&profile->processes[p], s) == NO_ID)
				continue;
			const GString *line = fold_stack(folder, added.site);
			struct folded_stack *sum = map_element(
				&indexes, XXH3_64bits(line->str, line->len) >> 1, stacks, &added);
			value_add(&sum->weight, weight, 1);
		}
	}
	return stacks;
}

bool export_folded(const struct profile *profile, enum metric metric, FILE *out, GError **error)
{
	if (!metric_check_measured(metric, profile, error))
		return false;

	g_autoptr(GPtrArray) frame_names = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_set_size(frame_names, (int)catalog_frame_count(profile->catalog));
	g_autoptr(GString) line = g_string_new(NULL);
	struct folder folder = { profile->catalog, frame_names, line };
	g_autoptr(GArray) stacks = merge_sites(&folder, profile, metric);
	FOR_EACH_ELEMENT (const struct folded_stack, stack, stacks) {
		if (stack->weight)
			fprintf(out, "%s %" PRId64 "\n", fold_stack(&folder, stack->site)->str,
				stack->weight);
	}
	return true;
}

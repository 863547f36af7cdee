// Sums the holdings of several sites by their root, and writes a path with its repeats folded.
#include "tracer/command/findings/holder_words.h"

#include "tracer/base/for_each.h"
#include "tracer/command/findings/ranking.h"

// A root is named if it holds at least one part in SMALLEST_SHARE.
enum { ROOTS_NAMED = 2, SMALLEST_SHARE = 10 };
// A long path keeps its ends: this many steps at each, or one if those are wider than PATH_WIDTH.
enum { STEPS_AT_EACH_END = 2, PATH_WIDTH = 80 };

// Returns NULL for older memory.
static const struct place_label *label_of(struct finder *finder,
					  const struct profile_process *process, uint32_t index)
{
	static const struct place_label unknown = { .name = "an unknown caller", .source = "" };
	if (index == NO_ID)
		return NULL;
	const struct profile_site *site = &process->sites[index];
	return blame_begin(finder->blame, site->frames, site->depth).label ?: &unknown;
}

void append_holding_site(struct finder *finder, const struct profile_process *process,
			 const struct profile_holding *holding, GString *text)
{
	const struct place_label *label = label_of(finder, process, holding->site);
	if (label)
		g_string_append_printf(text, "%s%s%s", label->name, *label->source ? " " : "",
				       label->source);
	else if (holding->is_mapping)
		g_string_append(text, "mapped memory");
	else
		g_string_append(text, process->structure.has_guessed_paths
					      ? "older blocks (a guess)"
					      : "older blocks");
}

static void append_path_ends(const struct section *section, const struct profile_holding *holding,
			     size_t ends, GString *text)
{
	const struct profile_holding *path[MAX_PATH_LENGTH];
	const struct place_label *last = NULL;
	size_t count = 0;
	for (size_t i = 0, length = holding_path(holding, path); i < length; i++) {
		const struct place_label *label =
			label_of(section->finder, section->process, path[i]->site);
		if (!count || label != last)
			path[count++] = path[i];
		last = label;
	}
	for (size_t i = 0; i < count; i++) {
		bool is_inner = count > 2 * ends + (ends > 1) && i >= ends && i < count - ends;
		if (is_inner && i > ends)
			continue;
		g_string_append(text, is_inner ? " → …" : " → ");
		if (i + 1 == count && holding->blocks > 1)
			g_string_append_printf(text, "%s × ", units_count(holding->blocks).text);
		if (!is_inner)
			append_holding_site(section->finder, section->process, path[i], text);
	}
}

void append_holding_path(const struct section *section, const struct profile_holding *holding,
			 GString *text)
{
	size_t before = text->len;
	append_path_ends(section, holding, STEPS_AT_EACH_END, text);
	if (g_utf8_strlen(text->str + before, -1) > PATH_WIDTH)
		append_path_ends(section, holding, 1, g_string_truncate(text, before));
}

struct root_share {
	const struct profile_holding *largest;
	int64_t bytes;
};

static uint64_t share_weight(const void *item)
{
	return magnitude(((const struct root_share *)item)->bytes);
}

void finding_add_holders(const struct section *section, struct finding *row)
{
	const struct process_structure *all = &section->process->structure;
	if (!all->root_count)
		return;
	g_autofree struct root_share *shares = g_new0(struct root_share, all->root_count);
	int64_t live = 0;
	for (guint i = 0; i < row->sites->len; i++) {
		const struct profile_site *site =
			&section->process->sites[g_array_index(row->sites, uint32_t, i)];
		value_add(&live, site->totals.live_bytes, 1);
		for (size_t k = 0; k < site->structure.holding_count; k++) {
			const struct profile_holding *holding = site->structure.holdings[k];
			struct root_share *share = &shares[holding->root - all->roots];
			value_add(&share->bytes, holding->bytes, 1);
			if (!share->largest || holding->bytes > share->largest->bytes)
				share->largest = holding;
		}
	}
	g_autoptr(GPtrArray) ranked = rank_items(shares, all->root_count, sizeof(*shares),
						 share_weight, ROOTS_NAMED, NULL);
	FOR_EACH (const struct root_share *, share, ranked) {
		if (share->bytes < live / SMALLEST_SHARE)
			break;
		g_autoptr(GString) path = g_string_new(NULL);
		append_holding_path(section, share->largest, path);
		struct finding *line = finding_add_detail(row);
		if (share->bytes < live - live / SMALLEST_SHARE)
			finding_add_title(line, "%s ", units_size(share->bytes).text);
		finding_add_title(line, "held by %s", share->largest->root->name);
		finding_add_remark(line, "%s", path->str);
	}
}

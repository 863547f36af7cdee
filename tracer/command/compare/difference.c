#include "tracer/command/compare/difference.h"

#include <string.h>
#include <xxhash.h>

#include "tracer/base/map.h"
#include "tracer/base/order.h"
#include "tracer/command/compare/pairing.h"

// One of the two runs. Both are copied into the catalog of the result, the current one first, so
// that its ids stay valid.
struct side {
	struct catalog *catalog;
	int sign;
	uint32_t first_allocator;
	uint32_t first_frame;
};

struct comparison {
	struct profile *result;
	struct side current;
	struct side base;
	GString *name; // Scratch.
	struct map frame_names; // From a frame of the result to 1 + its index in `name_hashes`.
	GArray *name_hashes; // For each frame, a hash per location and then a 0.
};

static uint32_t moved(uint32_t id, uint32_t first)
{
	return id == NO_ID ? NO_ID : id + first;
}

// Nothing can fail: the source has accepted it all before.
static struct side import_catalog(struct catalog *into, struct catalog *from, int sign)
{
	struct side side = { from, sign, catalog_allocator_count(into), catalog_frame_count(into) };
	uint32_t first_module = catalog_module_count(into);
	for (uint32_t id = 0; id < catalog_module_count(from); id++) {
		struct module_info module = *catalog_module(from, id);
		module.id += first_module;
		catalog_add_module(into, &module, NULL);
	}
	for (uint32_t id = 0; id < catalog_allocator_count(from); id++) {
		struct allocator_info allocator = *catalog_allocator(from, id);
		allocator.id += side.first_allocator;
		allocator.module = moved(allocator.module, first_module);
		catalog_add_allocator(into, &allocator, NULL);
	}
	for (uint32_t id = 0; id < catalog_frame_count(from); id++) {
		struct frame_info frame = *catalog_symbolize(from, id);
		frame.id += side.first_frame;
		frame.module = moved(frame.module, first_module);
		catalog_add_frame(into, &frame, NULL);
	}
	return side;
}

// Without the suffixes that the compiler gives its copies of a function: "parse.constprop.0",
// "parse(int) [clone .cold]".
static size_t stable_length(const struct location *location, const char *name)
{
	const char *clone = strstr(name, " [clone ");
	if (clone)
		return clone - name;
	return location->function && !strpbrk(name, "(:<") ? strcspn(name, ".") : strlen(name);
}

// The hashes of a frame's function names, innermost first and ended by 0.
static const uint64_t *names_of(struct comparison *comparison, uint32_t id)
{
	uint64_t *start = map_insert(&comparison->frame_names, id);
	if (!*start) {
		*start = 1 + comparison->name_hashes->len;
		struct catalog *catalog = comparison->result->catalog;
		const struct frame_info *frame = catalog_symbolize(catalog, id);
		for (uint32_t i = 0; i < frame->location_count; i++) {
			const struct location *location = &frame->locations[i];
			GString *name = g_string_truncate(comparison->name, 0);
			catalog_append_name(catalog, frame, location, name);
			uint64_t hash =
				XXH3_64bits(name->str, stable_length(location, name->str)) | 1;
			g_array_append_val(comparison->name_hashes, hash);
		}
		g_array_set_size(comparison->name_hashes, comparison->name_hashes->len + 1);
	}
	return &g_array_index(comparison->name_hashes, uint64_t, *start - 1);
}

// Inlined functions count like any other, so a change in inlining changes no key. A key has 63
// bits: even a million sites collide less than once in ten million comparisons.
static uint64_t site_key(struct comparison *comparison, const struct side *side,
			 const struct profile_site *site)
{
	const char *allocator = catalog_allocator(side->catalog, site->allocator)->name;
	uint64_t key = XXH3_64bits(allocator, strlen(allocator));
	for (uint32_t i = 0; i < site->depth; i++) {
		const uint64_t *name = names_of(comparison, side->first_frame + site->frames[i]);
		for (; *name; name++)
			key = XXH3_64bits_withSeed(name, sizeof(*name), key);
	}
	return key >> 1;
}

static uint32_t *moved_ids(struct profile *owner, const uint32_t *ids, size_t count, uint32_t first)
{
	uint32_t *copy = profile_alloc(owner, count, sizeof(*copy));
	for (size_t i = 0; i < count; i++)
		copy[i] = ids[i] + first;
	return copy;
}

// The sites of both runs that have one key.
struct site_group {
	struct profile_site sum;
	const struct profile_site *shown; // The one whose stack stands for all.
	const struct side *shown_side;
};

// The current run has the lines that the user can open. Then the likeliest culprit wins.
static bool shows_better(const struct site_group *group, const struct side *side,
			 const struct profile_site *site)
{
	if (!group->shown || side != group->shown_side)
		return !group->shown;
	const struct totals *old = &group->shown->totals;
	if (site->totals.live_bytes != old->live_bytes)
		return site->totals.live_bytes > old->live_bytes;
	return site->totals.bytes_allocated > old->bytes_allocated;
}

static void group_sites(struct comparison *comparison, const struct side *side,
			const struct profile_process *process, struct map *indexes, GArray *groups)
{
	for (size_t i = 0; process && i < process->site_count; i++) {
		const struct profile_site *site = &process->sites[i];
		uint64_t *index = map_insert(indexes, site_key(comparison, side, site));
		if (!*index) {
			*index = g_array_set_size(groups, groups->len + 1)->len;
			g_array_index(groups, struct site_group, *index - 1).sum.watched = true;
		}
		struct site_group *group = &g_array_index(groups, struct site_group, *index - 1);
		totals_add(&group->sum.totals, &site->totals, side->sign);
		leaks_add(&group->sum.leaks, &site->leaks, side->sign);
		group->sum.watched &= site->watched;
		if (shows_better(group, side, site)) {
			group->shown = site;
			group->shown_side = side;
		}
	}
}

// What only one of the runs measured is no change. Returns whether any is left.
static bool keep_measured(const struct profile *profile, struct profile_site *site,
			  const struct profile_process *process)
{
	static const struct profile_site unchanged;
	site->watched &= process_has_accesses(process);
	totals_keep_measured(&site->totals, profile, process, site);
	if (!process->checked)
		site->leaks = unchanged.leaks;
	return memcmp(&site->totals, &unchanged.totals, sizeof(site->totals)) != 0 ||
	       memcmp(&site->leaks, &unchanged.leaks, sizeof(site->leaks)) != 0;
}

static void subtract_sites(struct comparison *comparison, const struct process_pair *pair,
			   struct profile_process *result)
{
	struct map indexes = { 0 };
	g_autoptr(GArray) groups = g_array_new(false, true, sizeof(struct site_group));
	group_sites(comparison, &comparison->current, pair->current, &indexes, groups);
	group_sites(comparison, &comparison->base, pair->base, &indexes, groups);
	map_clear(&indexes);

	result->sites = profile_alloc(comparison->result, groups->len, sizeof(*result->sites));
	for (guint i = 0; i < groups->len; i++) {
		const struct site_group *group = &g_array_index(groups, struct site_group, i);
		struct profile_site site = group->sum;
		if (!keep_measured(comparison->result, &site, result))
			continue;
		site.allocator = group->shown->allocator + group->shown_side->first_allocator;
		site.depth = group->shown->depth;
		site.truncated = group->shown->truncated;
		site.frames = moved_ids(comparison->result, group->shown->frames, site.depth,
					group->shown_side->first_frame);
		result->sites[result->site_count++] = site;
	}
}

// The busiest instruction of a function stands for all of them.
static void group_accessors(struct comparison *comparison, const struct side *side,
			    const struct profile_process *process, struct map *indexes,
			    GArray *groups)
{
	for (size_t i = 0; process && i < process->accessor_count; i++) {
		const struct profile_accessor *accessor = &process->accessors[i];
		struct profile_accessor first = { .frame = accessor->frame + side->first_frame };
		uint64_t *index = map_insert(indexes, *names_of(comparison, first.frame) >> 1);
		if (!*index)
			*index = g_array_append_val(groups, first)->len;
		struct profile_accessor *sum =
			&g_array_index(groups, struct profile_accessor, *index - 1);
		value_add(&sum->loads, accessor->loads, side->sign);
		value_add(&sum->stores, accessor->stores, side->sign);
	}
}

static int by_largest_change(const void *one, const void *other)
{
	const struct profile_accessor *a = one, *b = other;
	return ORDER(magnitude(b->loads) + magnitude(b->stores),
		     magnitude(a->loads) + magnitude(a->stores));
}

static void subtract_accessors(struct comparison *comparison, const struct process_pair *pair,
			       struct profile_process *result)
{
	struct map indexes = { 0 };
	g_autoptr(GArray) groups = g_array_new(false, false, sizeof(struct profile_accessor));
	group_accessors(comparison, &comparison->current, pair->current, &indexes, groups);
	group_accessors(comparison, &comparison->base, pair->base, &indexes, groups);
	map_clear(&indexes);

	g_array_sort(groups, by_largest_change);
	result->accessors =
		profile_alloc(comparison->result, groups->len, sizeof(*result->accessors));
	for (guint i = 0; i < groups->len; i++) {
		const struct profile_accessor *sum =
			&g_array_index(groups, struct profile_accessor, i);
		if (sum->loads || sum->stores)
			result->accessors[result->accessor_count++] = *sum;
	}
}

static void add_process(struct profile_process *sum, const struct profile_process *term, int sign)
{
	if (!term)
		return;
	if (sum->mode == MODE_WATCH)
		sum->mode = term->mode;
	sum->blind |= term->blind;
	sum->selective |= term->selective;
	sum->uncounted |= term->uncounted;
	sum->checked &= term->checked;
	totals_add(&sum->totals, &term->totals, sign);
	leaks_add(&sum->leaks, &term->leaks, sign);
	value_add(&sum->resident_bytes, term->resident_bytes, sign);
	value_add(&sum->unknown_frees, term->unknown_frees, sign);
	value_add(&sum->failed_calls, term->failed_calls, sign);
}

static void join_notes(struct profile *owner, const struct process_pair *pair,
		       struct profile_process *result)
{
	size_t own = pair->current ? pair->current->note_count : 0;
	size_t inherited = pair->base ? pair->base->note_count : 0;
	result->notes = profile_alloc(owner, own + inherited + 1, sizeof(*result->notes));
	for (size_t i = 0; i < own; i++)
		result->notes[result->note_count++] = pair->current->notes[i];
	for (size_t i = 0; i < inherited; i++) {
		g_autofree char *note = g_strconcat("In the base: ", pair->base->notes[i], NULL);
		result->notes[result->note_count++] = catalog_intern(owner->catalog, note);
	}
	if (!pair->current || !pair->base)
		result->notes[result->note_count++] = pair->base ? "Only the base has this process."
								 : "The base has no such process.";
}

static struct profile_process subtract_processes(struct comparison *comparison,
						 const struct process_pair *pair)
{
	const struct profile_process *shown = pair->current ?: pair->base;
	const struct side *side = pair->current ? &comparison->current : &comparison->base;
	struct profile_process result = {
		.pid = shown->pid,
		.command = shown->command,
		.origin = shown->origin,
		.mode = shown->mode,
		.start_time = shown->start_time,
		.end = shown->end,
		.peak_time = shown->peak_time,
		.checked = true,
		.truncated_stacks = shown->truncated_stacks,
		.allocators = moved_ids(comparison->result, shown->allocators,
					shown->allocator_count, side->first_allocator),
		.allocator_count = shown->allocator_count,
	};
	if (pair->current) {
		result.misuses = shown->misuses;
		result.misuse_count = shown->misuse_count;
		result.images = shown->images;
		result.image_count = shown->image_count;
	}
	add_process(&result, pair->current, comparison->current.sign);
	add_process(&result, pair->base, comparison->base.sign);
	subtract_sites(comparison, pair, &result);
	if (process_has_accesses(&result))
		subtract_accessors(comparison, pair, &result);
	totals_keep_measured(&result.totals, comparison->result, &result, NULL);
	if (!result.checked)
		result.leaks = (struct leaks){ 0 };
	join_notes(comparison->result, pair, &result);
	return result;
}

struct profile *difference_new(const struct profile *current, const struct profile *base,
			       const char *base_name)
{
	struct profile *result = profile_new(catalog_new());
	result->trace = current->trace;
	result->base = base_name;
	g_autoptr(GString) name = g_string_new(NULL);
	g_autoptr(GArray) name_hashes = g_array_new(false, true, sizeof(uint64_t));
	struct comparison comparison = { .result = result,
					 .name = name,
					 .name_hashes = name_hashes };
	comparison.current = import_catalog(result->catalog, current->catalog, 1);
	comparison.base = import_catalog(result->catalog, base->catalog, -1);

	g_autoptr(GArray) pairs = pair_processes(current, base);
	result->processes = profile_alloc(result, pairs->len, sizeof(*result->processes));
	for (guint i = 0; i < pairs->len; i++)
		result->processes[result->process_count++] = subtract_processes(
			&comparison, &g_array_index(pairs, struct process_pair, i));
	map_clear(&comparison.frame_names);
	return result;
}

void difference_free(struct profile *difference)
{
	struct catalog *catalog = difference->catalog;
	profile_free(difference);
	catalog_free(catalog);
}

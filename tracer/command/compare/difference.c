// Subtracts the processes, sites and accessing functions of the base from those of this run.
#include "tracer/command/compare/difference.h"

#include <string.h>
#include <xxhash.h>

#include "tracer/base/for_each.h"
#include "tracer/base/map.h"
#include "tracer/base/order.h"
#include "tracer/command/compare/pairing.h"
#include "tracer/command/compare/site_matching.h"
#include "tracer/command/findings/blame.h"

#define LINE_HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15)

// This is one of the two runs. Both are copied into the catalog of the result, the current one
// first, so that its ids stay valid.
struct compared_run {
	struct catalog *catalog;
	int sign;
	uint32_t first_allocator;
	uint32_t first_frame;
};

struct comparison {
	struct profile *result;
	struct compared_run current;
	struct compared_run base;
	struct blame *blame;
	GString *name; // Scratch.
	struct map frame_names; // From a frame of the result to 1 + its index in `name_hashes`.
	GArray *name_hashes; // For each frame, a hash per location and then a 0.
};

static uint32_t moved(uint32_t id, uint32_t first)
{
	return id == NO_ID ? NO_ID : id + first;
}

// Nothing can fail: the source has accepted it all before.
static struct compared_run import_catalog(struct catalog *into, struct catalog *from, int sign)
{
	struct compared_run side = { from, sign, catalog_allocator_count(into),
				     catalog_frame_count(into) };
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

// Returns the hashes of a frame's function names, innermost first and ended by 0.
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
			uint64_t hash = XXH3_64bits(name->str, name->len) | 1;
			g_array_append_val(comparison->name_hashes, hash);
		}
		g_array_set_size(comparison->name_hashes, comparison->name_hashes->len + 1);
	}
	return &g_array_index(comparison->name_hashes, uint64_t, *start - 1);
}

static uint64_t hash_on(uint64_t hash, uint64_t value)
{
	return XXH3_64bits_withSeed(&value, sizeof(value), hash) >> 1;
}

// Inlined functions count like any other, so a change in inlining changes no hash. A hash has 63
// bits: even a million sites collide less than once in ten million comparisons.
static struct compared_site identify(struct comparison *comparison, const struct compared_run *side,
				     const struct profile_site *site)
{
	const char *allocator = catalog_allocator(side->catalog, site->allocator)->name;
	uint64_t names = XXH3_64bits(allocator, strlen(allocator)) >> 1;
	uint64_t lines = 0;
	for (uint32_t i = 0; i < site->depth; i++) {
		const uint64_t *hashes = names_of(comparison, side->first_frame + site->frames[i]);
		const struct frame_info *frame = catalog_frame(side->catalog, site->frames[i]);
		for (uint32_t j = 0; hashes[j]; j++) {
			names = hash_on(names, hashes[j]);
			lines = lines * LINE_HASH_FACTOR + frame->locations[j].line;
		}
	}
	return (struct compared_site){ names, hash_on(names, lines), side->sign, .sum = *site };
}

static uint32_t *moved_ids(struct profile *owner, const uint32_t *ids, size_t count, uint32_t first)
{
	uint32_t *copy = profile_alloc(owner, count, sizeof(*copy));
	for (size_t i = 0; i < count; i++)
		copy[i] = ids[i] + first;
	return copy;
}

static void list_sites(struct comparison *comparison, const struct compared_run *side,
		       const struct profile_process *process, GArray *list)
{
	AUTO_MAP(indexes);
	for (size_t i = 0; process && i < process->site_count; i++) {
		struct compared_site site = identify(comparison, side, &process->sites[i]);
		uint64_t *index = map_insert(&indexes, site.lines);
		if (*index)
			site_add(&g_array_index(list, struct compared_site, *index - 1).sum,
				 &site.sum, 1);
		else
			*index = g_array_append_val(list, site)->len;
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

// A match has the stack of this run's site if there is one, since the user can open those lines.
static void subtract_sites(struct comparison *comparison, const struct process_pair *pair,
			   struct profile_process *result)
{
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct compared_site));
	list_sites(comparison, &comparison->current, pair->current, list);
	list_sites(comparison, &comparison->base, pair->base, list);
	struct compared_site *sites = (void *)list->data;
	match_sites(sites, list->len);

	struct profile_site *changes =
		profile_alloc(comparison->result, list->len, sizeof(*changes));
	for (guint i = 0; i < list->len; i++) {
		changes[i].watched = true;
		site_add(&changes[sites[i].match], &sites[i].sum, sites[i].sign);
	}
	result->sites = changes;
	for (guint i = 0; i < list->len; i++) {
		struct profile_site site = changes[i];
		if (!keep_measured(comparison->result, &site, result))
			continue;
		const struct compared_run *side =
			sites[i].sign > 0 ? &comparison->current : &comparison->base;
		const struct profile_site *shown = &sites[i].sum;
		site.allocator = shown->allocator + side->first_allocator;
		site.depth = shown->depth;
		site.truncated = shown->truncated;
		site.frames =
			moved_ids(comparison->result, shown->frames, site.depth, side->first_frame);
		result->sites[result->site_count++] = site;
	}
}

// Adds a frame that names the function at `place`, and no line or instruction of it.
static uint32_t add_function_frame(struct catalog *catalog, struct place place)
{
	const struct frame_info *source = catalog_frame(catalog, place.frame);
	struct location function = source->locations[place.location];
	function.line = 0;
	function.inlined = false;
	struct frame_info frame = { .id = catalog_frame_count(catalog),
				    .module = source->module,
				    .offset = source->offset,
				    .exact = true,
				    .locations = &function,
				    .location_count = 1 };
	catalog_add_frame(catalog, &frame, NULL);
	return frame.id;
}

// The lines of a function cannot be matched between builds, so its accesses are one sum.
static void group_accessors(struct comparison *comparison, const struct compared_run *side,
			    const struct profile_process *process, struct map *indexes,
			    GArray *groups)
{
	for (size_t i = 0; process && i < process->accessor_count; i++) {
		const struct profile_accessor *accessor = &process->accessors[i];
		uint32_t frame = accessor->frame + side->first_frame;
		struct place place = blame_begin(comparison->blame, &frame, 1).at;
		uint64_t *index =
			map_insert(indexes, names_of(comparison, frame)[place.location] >> 1);
		if (!*index) {
			struct profile_accessor first = {
				.frame = add_function_frame(comparison->result->catalog, place)
			};
			*index = g_array_append_val(groups, first)->len;
		}
		struct profile_accessor *sum =
			&g_array_index(groups, struct profile_accessor, *index - 1);
		value_add(&sum->loads, accessor->loads, side->sign);
		value_add(&sum->stores, accessor->stores, side->sign);
		value_add(&sum->discount, accessor->discount, side->sign);
	}
}

static int by_largest_change(const void *one, const void *other)
{
	const struct profile_accessor *a = one, *b = other;
	return ORDER(HEAT(b), HEAT(a));
}

static void subtract_accessors(struct comparison *comparison, const struct process_pair *pair,
			       struct profile_process *result)
{
	AUTO_MAP(indexes);
	g_autoptr(GArray) groups = g_array_new(false, false, sizeof(struct profile_accessor));
	group_accessors(comparison, &comparison->current, pair->current, &indexes, groups);
	group_accessors(comparison, &comparison->base, pair->base, &indexes, groups);

	g_array_sort(groups, by_largest_change);
	result->accessors =
		profile_alloc(comparison->result, groups->len, sizeof(*result->accessors));
	FOR_EACH_ELEMENT (const struct profile_accessor, sum, groups) {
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
	const struct compared_run *side = pair->current ? &comparison->current : &comparison->base;
	struct profile_process result = {
		.profile = comparison->result,
		.pid = shown->pid,
		.parent_pid = shown->parent_pid,
		.command = shown->command,
		.origin = shown->origin,
		.mode = shown->mode,
		.start_time = shown->start_time,
		.end = shown->end,
		.peak_time = shown->peak_time,
		.checked = true,
		.crash_site = NO_ID,
		.truncated_stacks = shown->truncated_stacks,
		.allocators = moved_ids(comparison->result, shown->allocators,
					shown->allocator_count, side->first_allocator),
		.allocator_count = shown->allocator_count,
	};
	if (pair->current) {
		result.crash = shown->crash;
		result.misuses = shown->misuses;
		result.misuse_count = shown->misuse_count;
		result.suppressed_misuses = shown->suppressed_misuses;
		result.images = shown->images;
		result.image_count = shown->image_count;
	}
	add_process(&result, pair->current, comparison->current.sign);
	add_process(&result, pair->base, comparison->base.sign);
	subtract_sites(comparison, pair, &result);
	if (process_has_accesses(&result))
		subtract_accessors(comparison, pair, &result);
	totals_keep_measured(&result.totals, comparison->result, &result, NULL);
	// Only what both runs measured is compared.
	if (pair->current && pair->base &&
	    !(pair->current->resident_bytes && pair->base->resident_bytes))
		result.resident_bytes = 0;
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
	result->hidden = current->hidden;
	result->counts_may_lag = current->counts_may_lag;
	result->unused_suppressions = current->unused_suppressions;
	result->unused_suppression_count = current->unused_suppression_count;
	g_autoptr(GString) name = g_string_new(NULL);
	g_autoptr(GArray) name_hashes = g_array_new(false, true, sizeof(uint64_t));
	struct comparison comparison = { .result = result,
					 .name = name,
					 .name_hashes = name_hashes };
	comparison.current = import_catalog(result->catalog, current->catalog, 1);
	comparison.base = import_catalog(result->catalog, base->catalog, -1);
	comparison.blame = blame_new(result);

	g_autoptr(GArray) pairs = pair_processes(current, base);
	result->processes = profile_alloc(result, pairs->len, sizeof(*result->processes));
	for (guint i = 0; i < pairs->len; i++)
		result->processes[result->process_count++] = subtract_processes(
			&comparison, &g_array_index(pairs, struct process_pair, i));
	map_clear(&comparison.frame_names);
	blame_free(comparison.blame);
	return result;
}

void difference_free(struct profile *difference)
{
	struct catalog *catalog = difference->catalog;
	profile_free(difference);
	catalog_free(catalog);
}

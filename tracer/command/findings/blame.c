// Labels places, and walks along stacks past the library code in them.
#include "tracer/command/findings/blame.h"

#include <string.h>
#include <xxhash.h>

#include "tracer/base/map.h"
#include "tracer/base/short_name.h"
#include "tracer/base/text.h"
#include "tracer/command/findings/library_code.h"
#include "tracer/command/heap/runtime.h"
#include "tracer/command/profile/patterns.h"

enum module_origin { MODULE_OWN, MODULE_INSTALLED, MODULE_RUNTIME };

struct judged_place {
	const struct place_label *label; // NULL until it is asked for.
	bool library;
	bool is_main;
};

struct blame {
	struct catalog *catalog;
	struct map first_places; // From a frame to 1 + the index of its innermost place.
	GArray *places; // Of struct judged_place.
	GHashTable *labels; // From the text of a label to the label, which points into that key.
	enum module_origin *origins; // By module id.
	const GPtrArray *hidden;
};

static enum module_origin find_origin(const struct catalog *catalog, uint32_t module)
{
	if (runtime_is_system_module(catalog, module) ||
	    runtime_is_allocator_module(catalog, module))
		return MODULE_RUNTIME;
	return path_is_installed(catalog_module_path(catalog, module)) ? MODULE_INSTALLED
								       : MODULE_OWN;
}

struct blame *blame_new(const struct profile *profile)
{
	struct catalog *catalog = profile->catalog;
	struct blame *blame = g_new(struct blame, 1);
	*blame = (struct blame){
		.catalog = catalog,
		.places = g_array_new(false, false, sizeof(struct judged_place)),
		.labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.origins = g_new(enum module_origin, catalog_module_count(catalog)),
		.hidden = profile->hidden,
	};
	for (uint32_t id = 0; id < catalog_module_count(catalog); id++)
		blame->origins[id] = find_origin(catalog, id);
	return blame;
}

void blame_free(struct blame *blame)
{
	map_clear(&blame->first_places);
	g_array_unref(blame->places);
	g_hash_table_unref(blame->labels);
	g_free(blame->origins);
	g_free(blame);
}

// Generated code lies in no module. It is never folded, but it is no sign of the user's build.
static enum module_origin origin_of(const struct blame *blame, uint32_t frame,
				    enum module_origin if_generated)
{
	uint32_t module = catalog_frame(blame->catalog, frame)->module;
	return module == NO_ID ? if_generated : blame->origins[module];
}

static bool is_hidden(const struct blame *blame, const struct frame_info *frame, uint32_t location)
{
	for (guint i = 0; blame->hidden && i < blame->hidden->len; i++) {
		if (place_matches(blame->hidden->pdata[i], &frame->locations[location],
				  catalog_module_path(blame->catalog, frame->module)))
			return true;
	}
	return false;
}

// The result lasts until the next call.
static struct judged_place *judge(struct blame *blame, struct place place)
{
	uint64_t *first = map_insert(&blame->first_places, place.frame);
	if (!*first) {
		*first = 1 + blame->places->len;
		const struct frame_info *frame = catalog_symbolize(blame->catalog, place.frame);
		for (uint32_t i = 0; i < frame->location_count; i++) {
			struct judged_place judged = {
				.library = location_is_library(&frame->locations[i]) ||
					   is_hidden(blame, frame, i),
				.is_main = location_is_main(&frame->locations[i]),
			};
			g_array_append_val(blame->places, judged);
		}
	}
	return &g_array_index(blame->places, struct judged_place, *first - 1 + place.location);
}

static const struct place_label *make_label(struct blame *blame, struct place place)
{
	const struct frame_info *frame = catalog_symbolize(blame->catalog, place.frame);
	const struct location *location = &frame->locations[place.location];
	g_autofree char *name = location->function ? short_name(location->function) : NULL;
	g_autoptr(GString) text = g_string_new(NULL);
	if (name)
		text_append_safe(text, name);
	else
		catalog_append_name(blame->catalog, frame, location, text);
	size_t name_length = text->len;
	g_string_append_c(text, '\n');
	if (location->file)
		text_append_safe(text, text_basename(location->file));
	else if (name)
		text_append_safe(text, catalog_module_name(blame->catalog, frame->module));
	if (location->file && location->line)
		g_string_append_printf(text, ":%u", location->line);

	struct place_label *label = g_hash_table_lookup(blame->labels, text->str);
	if (label)
		return label;
	label = g_malloc(sizeof(*label) + 2 * (text->len + 1));
	char *parts = memcpy(label + 1, text->str, text->len + 1);
	char *whole = memcpy(parts + text->len + 1, text->str, text->len + 1);
	parts[name_length] = '\0';
	whole[name_length] = whole[name_length + 1] ? ' ' : '\0';
	*label = (struct place_label){ parts, parts + name_length + 1, whole,
				       g_hash_table_size(blame->labels) + 1, name != NULL };
	g_hash_table_insert(blame->labels, g_strdup(text->str), label);
	return label;
}

const struct place_label *blame_label(struct blame *blame, struct place place)
{
	struct judged_place *judged = judge(blame, place);
	if (!judged->label)
		judged->label = make_label(blame, place);
	return judged->label;
}

bool blame_is_library(struct blame *blame, struct place place)
{
	return origin_of(blame, place.frame, MODULE_OWN) == MODULE_RUNTIME ||
	       judge(blame, place)->library;
}

static void fold(struct blame_walk *walk, struct place place)
{
	walk->library = (struct place){ place.frame, place.location, walk->library.folded + 1 };
}

// Moves to the first place in the user's code, from `location` of the current frame outwards.
static void seek(struct blame *blame, struct blame_walk *walk, uint32_t location)
{
	walk->label = NULL;
	for (; walk->position < walk->depth; walk->position++, location = 0) {
		uint32_t id = walk->frames[walk->position];
		if (origin_of(blame, id, MODULE_OWN) >=
		    (walk->folds_installed ? MODULE_INSTALLED : MODULE_RUNTIME)) {
			fold(walk, (struct place){ .frame = id, .location = NO_ID });
			continue;
		}
		uint32_t count = catalog_symbolize(blame->catalog, id)->location_count;
		for (; location < count; location++) {
			walk->at = (struct place){ .frame = id, .location = location };
			if (!judge(blame, walk->at)->library) {
				walk->label = blame_label(blame, walk->at);
				return;
			}
			fold(walk, walk->at);
		}
	}
}

static bool has_own_code(const struct blame *blame, const uint32_t *frames, uint32_t depth)
{
	for (uint32_t i = 0; i < depth; i++) {
		if (origin_of(blame, frames[i], MODULE_INSTALLED) == MODULE_OWN)
			return true;
	}
	return false;
}

struct blame_walk blame_begin(struct blame *blame, const uint32_t *frames, uint32_t depth)
{
	struct blame_walk walk = { .frames = frames, .depth = depth, .folds_installed = true };
	if (has_own_code(blame, frames, depth))
		seek(blame, &walk, 0);
	// A library's function says more than a bare offset in the program.
	if (walk.label && walk.label->named)
		return walk;
	walk = (struct blame_walk){ .frames = frames, .depth = depth };
	seek(blame, &walk, 0);
	if (walk.label || !depth)
		return walk;
	walk = (struct blame_walk){ .frames = frames, .depth = depth, .at.frame = frames[0] };
	walk.label = blame_label(blame, walk.at);
	return walk;
}

static void step(struct blame *blame, struct blame_walk *walk)
{
	const struct place_label *previous = walk->label;
	if (judge(blame, walk->at)->is_main) {
		walk->label = NULL;
		return;
	}
	do {
		walk->library.folded = 0;
		seek(blame, walk, walk->at.location + 1);
	} while (walk->label == previous);
}

void blame_step(struct blame *blame, struct blame_walk *walk, bool prefer_named)
{
	step(blame, walk);
	struct blame_walk ahead = *walk;
	while (prefer_named && ahead.label && !ahead.label->named)
		step(blame, &ahead);
	if (ahead.label || walk->has_named_caller)
		*walk = ahead;
	walk->has_named_caller |= ahead.label != NULL;
}

uint64_t blame_hash(struct blame *blame, const struct site_info *stack, uint64_t hash)
{
	const char *allocator = catalog_allocator(blame->catalog, stack->allocator)->name;
	hash = XXH3_64bits_withSeed(allocator, strlen(allocator), hash);
	for (struct blame_walk walk = blame_begin(blame, stack->frames, stack->depth); walk.label;
	     step(blame, &walk))
		hash = XXH3_64bits_withSeed(&walk.label->id, sizeof(walk.label->id), hash);
	return hash >> 1;
}

struct place blame_library_call(struct blame *blame, const struct blame_walk *walk)
{
	struct place call = walk->library;
	if (call.location == NO_ID)
		call.location = catalog_symbolize(blame->catalog, call.frame)->location_count - 1;
	return call;
}

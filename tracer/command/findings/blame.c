// What counts as library code, and the walk that passes over it.
#include "tracer/command/findings/blame.h"

#include <string.h>

#include "tracer/base/map.h"
#include "tracer/base/short_name.h"
#include "tracer/base/text.h"
#include "tracer/command/heap/runtime.h"

// The C library's functions are here for static programs; otherwise their module gives them away.
static const char *const wrappers[] = {
	"std::*",	  "__gnu_cxx::*", "operator new*", "*::operator new*",
	"__cxa_*",	  "alloc::*",	  "<alloc::*",	   "core::*",
	"<std::*",	  "<core::*",	  "hashbrown::*",  "__rust_*",
	"__rustc::*",	  "__rdl_*",	  "*asprintf*",	   "getdelim",
	"__getdelim",	  "getline",	  "_IO_*",	   "__fopen*",
	"fopen*",	  "__libc_*",	  "_dl_*",	   "_start",
	"g_slice_alloc*", "start_thread", "clone",	   "clone3",
	"__clone*",	  NULL,
};
static const char *const library_sources[] = { "*/include/c++/*", "/rustc/*", NULL };

static bool matches_any(const char *text, const char *const *globs)
{
	for (; text && *globs; globs++) {
		if (g_pattern_match_simple(*globs, text))
			return true;
	}
	return false;
}

// Programs name their own wrappers after what they wrap: xmalloc, PyMem_RawMalloc, g_malloc0_n.
// A plain "alloc" is not enough, since node_alloc tells what the block is for.
static bool is_named_after_allocator(const char *name)
{
	static GRegex *pattern;
	if (!pattern)
		pattern = g_regex_new(
			"(malloc|calloc|(?<!p)realloc|zalloc|mem_?alloc|memalign|(strn?|wcs|mem)"
			"dup)"
			"(_?(\\d+|n|array|zero|raw|nn|aligned|usable|internal|impl))*(\\.|$)",
			G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
	return name && g_regex_match(pattern, name, 0, NULL);
}

bool location_is_library(const struct location *location)
{
	g_autofree char *name = location->function ? short_name(location->function) : NULL;
	return matches_any(name, wrappers) || is_named_after_allocator(name) ||
	       matches_any(location->file, library_sources);
}

struct judged_place {
	const struct place_label *label; // NULL until it is asked for.
	bool library;
};

struct blame {
	struct catalog *catalog;
	struct map first_places; // From a frame to 1 + the index of its innermost place.
	GArray *places; // Of struct judged_place.
	GHashTable *labels; // From the text of a label to the label, which points into that key.
	bool *library_modules; // By module id.
};

struct blame *blame_new(const struct profile *profile)
{
	struct catalog *catalog = profile->catalog;
	struct blame *blame = g_new(struct blame, 1);
	*blame = (struct blame){
		.catalog = catalog,
		.places = g_array_new(false, false, sizeof(struct judged_place)),
		.labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.library_modules = g_new(bool, catalog_module_count(catalog)),
	};
	for (uint32_t id = 0; id < catalog_module_count(catalog); id++)
		blame->library_modules[id] = runtime_is_system_module(catalog, id) ||
					     runtime_is_allocator_module(catalog, id);
	return blame;
}

void blame_free(struct blame *blame)
{
	map_clear(&blame->first_places);
	g_array_unref(blame->places);
	g_hash_table_unref(blame->labels);
	g_free(blame->library_modules);
	g_free(blame);
}

// The result lasts until the next call.
static struct judged_place *judge(struct blame *blame, struct place place)
{
	uint64_t *first = map_insert(&blame->first_places, place.frame);
	if (!*first) {
		*first = 1 + blame->places->len;
		const struct frame_info *frame = catalog_symbolize(blame->catalog, place.frame);
		for (uint32_t i = 0; i < frame->location_count; i++) {
			struct judged_place judged = { .library = location_is_library(
							       &frame->locations[i]) };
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
	label = g_malloc(sizeof(*label) + text->len + 1);
	char *copy = memcpy(label + 1, text->str, text->len + 1);
	copy[name_length] = '\0';
	*label = (struct place_label){ copy, copy + name_length + 1,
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
	uint32_t module = catalog_frame(blame->catalog, place.frame)->module;
	return (module != NO_ID && blame->library_modules[module]) || judge(blame, place)->library;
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
		uint32_t module = catalog_frame(blame->catalog, id)->module;
		if (module != NO_ID && blame->library_modules[module]) {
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

struct blame_walk blame_begin(struct blame *blame, const uint32_t *frames, uint32_t depth)
{
	struct blame_walk walk = { .frames = frames, .depth = depth };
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
	if (strcmp(previous->name, "main") == 0) {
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
	if (ahead.label)
		*walk = ahead;
}

struct place blame_library_call(struct blame *blame, const struct blame_walk *walk)
{
	struct place call = walk->library;
	if (call.location == NO_ID)
		call.location = catalog_symbolize(blame->catalog, call.frame)->location_count - 1;
	return call;
}

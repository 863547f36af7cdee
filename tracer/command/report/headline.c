#include "tracer/command/report/headline.h"

#include "tracer/base/short_name.h"
#include "tracer/command/heap/runtime.h"

// The C library's functions are here for static programs; otherwise their module gives them away.
static const char *const wrappers[] = {
	"std::*",	  "__gnu_cxx::*", "operator new*", "*::operator new*",
	"__cxa_*",	  "alloc::*",	  "<alloc::*",	   "core::*",
	"<std::*",	  "<core::*",	  "hashbrown::*",  "__rust_*",
	"__rustc::*",	  "__rdl_*",	  "*asprintf*",	   "getdelim",
	"__getdelim",	  "getline",	  "_IO_*",	   "__fopen*",
	"fopen*",	  "__libc_*",	  "_dl_*",	   "_start",
	"g_slice_alloc*", NULL,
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

bool headline_is_wrapper(const struct location *location)
{
	g_autofree char *name = location->function ? short_name(location->function) : NULL;
	return matches_any(name, wrappers) || is_named_after_allocator(name) ||
	       matches_any(location->file, library_sources);
}

static bool is_library_frame(const struct catalog *catalog, uint32_t frame)
{
	uint32_t module = catalog_frame(catalog, frame)->module;
	return runtime_is_system_module(catalog, module) ||
	       runtime_is_allocator_module(catalog, module);
}

struct headline headline_find(struct catalog *catalog, const uint32_t *frames, uint32_t depth)
{
	for (uint32_t i = 0; i < depth; i++) {
		if (is_library_frame(catalog, frames[i]))
			continue;
		const struct frame_info *frame = catalog_symbolize(catalog, frames[i]);
		for (uint32_t j = 0; j < frame->location_count; j++) {
			if (!headline_is_wrapper(&frame->locations[j]))
				return (struct headline){ i, j };
		}
	}
	return (struct headline){ 0 };
}

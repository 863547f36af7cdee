// Matches the innermost frames of a thread against the names of the functions that end a process.
#include "tracer/supervisor/control/exit_frames.h"

#include <glib.h>

#include "tracer/allocators/libraries.h"
#include "tracer/base/map.h"
#include "unwind/demangle.h"

enum { MAX_EXIT_FRAMES = 16 };

// A static program has only these names to tell the library's frames from its own.
static const char *const exit_functions[] = {
	"exit",
	"_exit",
	"_Exit",
	"quick_exit",
	"__run_exit_handlers",
	"abort",
	"raise",
	"kill",
	"pthread_kill",
	"__pthread_kill_implementation",
	"__pthread_kill_internal",
	"__pthread_raise_internal",
	"__assert_fail",
	"__assert_fail_base",
	"__assert_perror_fail",
	"__libc_message_impl",
	"__libc_message_wrapper",
	"err",
	"errx",
	"verr",
	"verrx",
	"error",
	"error_at_line",
	NULL,
};

enum frame_name { WAS_SEARCHED = 1, NAMED_AS_EXIT = 2, NAMED_ABORT = 4 };

struct frame_search {
	uint64_t offsets[MAX_EXIT_FRAMES];
	uint8_t kinds[MAX_EXIT_FRAMES]; // These are sets of enum frame_name.
	size_t count;
};

// A compiler's clone, as in "f.constprop.0", counts as the function.
static void match_frames(const struct symbol *symbol, void *context)
{
	struct frame_search *search = context;
	for (size_t i = 0; i < search->count; i++) {
		if (search->offsets[i] - symbol->offset >= symbol->size)
			continue;
		g_autofree char *name = g_strdup(symbol->name);
		cut_clone_suffix(name);
		search->kinds[i] |= (g_strv_contains(exit_functions, name) ? NAMED_AS_EXIT : 0) |
				    (g_str_equal(name, "abort") ? NAMED_ABORT : 0);
	}
}

// A search reads all of the module's symbols, and nearly every process ends in the same frames.
static void name_frames(struct module *module, struct frame_search *search)
{
	static struct module *known_module;
	static struct map known_frames; // From an offset to its set of enum frame_name.
	if (module != known_module) {
		module_unref(known_module);
		known_module = module_ref(module);
		map_clear(&known_frames);
	}
	bool are_known = true;
	for (size_t i = 0; i < search->count; i++) {
		search->kinds[i] = *map_insert(&known_frames, search->offsets[i]);
		are_known = are_known && search->kinds[i];
	}
	if (are_known)
		return;
	module_each_function(module, false, match_frames, search);
	for (size_t i = 0; i < search->count; i++)
		*map_insert(&known_frames, search->offsets[i]) = search->kinds[i] | WAS_SEARCHED;
}

size_t count_exit_frames(const struct maps *maps, const struct remote_frame *frames, size_t count)
{
	const struct image *image = count ? maps_image_at(maps, frames[0].pc) : NULL;
	if (!image)
		return 0;
	struct frame_search search = { 0 };
	for (; search.count < MIN(count - 1, MAX_EXIT_FRAMES) &&
	       maps_image_at(maps, frames[search.count].pc) == image;
	     search.count++)
		search.offsets[search.count] = frames[search.count].pc - 1 - image->bias;
	name_frames(image->module, &search);
	bool is_library = is_system_library(module_soname(image->module)) ||
			  g_str_has_suffix(module_path(image->module), "/libc.so");
	size_t found = 0, past_abort = 0;
	for (size_t i = 0; i < search.count && (search.kinds[i] & NAMED_AS_EXIT || is_library);
	     i++) {
		found = search.kinds[i] & NAMED_AS_EXIT ? i + 1 : found;
		past_abort = search.kinds[i] & NAMED_ABORT ? i + 1 : past_abort;
	}
	// In glibc 2.41, assert() leaves only one frame below abort(), which has no public name.
	return is_library && found && found == past_abort && found + 1 == search.count ? found + 1
										       : found;
}

// Recognizes the C library's mappings by the functions just above the system call.
#include "tracer/command/memory/mapping_sites.h"

#include "tracer/base/text.h"

// The frames are the wrapper of the system call, perhaps sbrk, and then the caller.
enum { FRAMES_SEARCHED = 3 };

static enum page_use use_by_function(const char *function)
{
	static const char *const thread_makers[] = { "pthread_create", "__pthread_create",
						     "allocate_stack", NULL };
	if (text_starts_with_any(function, thread_makers))
		return PAGE_STACK;
	return text_starts_with_any(function, (const char *[]){ "_dl_", "__libc_setup_tls", NULL })
		       ? PAGE_OTHER
		       : PAGE_MAPPED;
}

enum page_use mapping_site_use(struct catalog *catalog, const struct site_info *site)
{
	for (uint32_t i = 0; i < MIN(site->depth, FRAMES_SEARCHED); i++) {
		// The C library's own mappings have their callers in the wrapper's module.
		if (catalog_frame(catalog, site->frames[i])->module !=
		    catalog_frame(catalog, site->frames[0])->module)
			break;
		const struct frame_info *frame = catalog_symbolize(catalog, site->frames[i]);
		enum page_use use =
			use_by_function(frame->locations[frame->location_count - 1].function);
		if (use != PAGE_MAPPED)
			return use;
	}
	return PAGE_MAPPED;
}

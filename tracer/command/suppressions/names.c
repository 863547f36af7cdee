// Bridges our names for functions and Valgrind's.
#include "tracer/command/suppressions/names.h"

#include <string.h>

#include "tracer/base/short_name.h"
#include "tracer/base/text.h"
#include "tracer/command/heap/runtime.h"

char *name_unscoped(const char *function)
{
	g_autofree char *name = short_name(function);
	const char *scope_end = g_strrstr(name, "::");
	return g_strdup(scope_end ? scope_end + strlen("::") : name);
}

char *name_bare(const char *function)
{
	if (strcmp(function, BELOW_MAIN) == 0 || g_str_has_prefix(function, "__libc_start_"))
		return g_strdup(BELOW_MAIN);
	g_autofree char *name = name_unscoped(function);
	const char *bare = name + (g_str_has_prefix(name, "__GI_") ? strlen("__GI_") : 0);
	bare += strspn(bare, "_");
	// Under Valgrind, glibc starts threads with the older system call.
	return strcmp(bare, "clone3") == 0 ? g_strdup("clone")
					   : g_strndup(bare, strcspn(bare, "@"));
}

const char *name_inner_allocator(const struct allocator_info *allocator)
{
	switch (allocator->kind) {
	case KIND_REALLOC:
		return "malloc";
	case KIND_POSIX_MEMALIGN:
	case KIND_MEMALIGN:
		return "memalign";
	default:
		return NULL;
	}
}

bool name_is_runtime(const struct catalog *catalog, uint32_t module,
		     const struct location *location)
{
	static const char *const files[] = { "/usr/include/", "/usr/lib/gcc/", "/rustc/", NULL };
	static const char *const symbols[] = { "_ZNSt",	  "_ZNKSt", "_ZSt", "_ZN9__gnu_cxx",
					       "__rust_", "__rdl_", NULL };
	return runtime_is_system_module(catalog, module) ||
	       text_starts_with_any(location->file, files) ||
	       (location->file && strstr(location->file, "/include/c++/")) ||
	       text_starts_with_any(location->linkage_name, symbols);
}

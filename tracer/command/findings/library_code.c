// The names and the directories of runtimes, system headers and allocator wrappers.
#include "tracer/command/findings/library_code.h"

#include <string.h>

#include "tracer/base/short_name.h"
#include "tracer/base/text.h"

// These are matched against short names, for code that has no debug information or is vendored.
// clang-format off
static const char *const library_functions[] = {
	// C++, and libraries that are mostly headers.
	"std::*", "__gnu_cxx::*", "operator new*", "*::operator new*", "__cxa_*",
	"nlohmann::*", "boost::*", "absl::*", "fmt::v*", "Eigen::*", "rapidjson::*",
	// The C library, for static programs. Otherwise its module gives it away.
	"*asprintf*", "getdelim", "__getdelim", "getline", "_IO_*", "__fopen*", "fopen*",
	"__libc_*", "_dl_*", "_start", "start_thread", "clone", "clone3", "__clone*",
	// The C++ runtime's threads and unwinder, likewise.
	"execute_native_thread_routine*", "_Unwind_*", "uw_frame_state_for", "uw_init_context*",
	// Rust's allocator.
	"__rust_*", "__rustc::*", "__rdl_*",
	// Python's and GLib's allocators.
	"PyMem_*", "_PyMem_*", "pymalloc_*", "_PyObject_New*", "_PyObject_GC_*", "gc_alloc",
	"PyType_GenericAlloc", "_PyType_AllocNoTrack", "g_slice_alloc*",
	NULL,
};

// A C++ program may well have a namespace of one of these names.
static const char *const rust_functions[] = {
	"alloc::*", "core::*", "hashbrown::*", "<alloc::*", "<core::*", "<std::*", "<hashbrown::*",
	"<? as *", "<&*? as core::*", "<[*", "<str as *", "<u8 as *",
	NULL,
};

static const char *const library_sources[] = {
	// System headers, and those that package managers install.
	"/usr/include/*", "/usr/local/include/*", "/usr/lib/*/include/*", "*/include/c++/*",
	"/opt/rh/*/include/*", "/nix/store/*/include/*", "*/vcpkg_installed/*", "*/.conan*/include/*",
	// Rust's standard library, and the crates that a program depends on.
	"/rustc/*", "/rust/deps/*", "/usr/src/rustc-*", "*/rustlib/src/*", "*library/core/src/*",
	"*library/alloc/src/*", "*library/std/src/*", "*/.cargo/registry/*", "*/cargo/registry/*",
	"*Objects/obmalloc.c",
	NULL,
};
// clang-format on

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

// Without a source file, the sign is that Rust's demangled names have no parameter list.
static bool is_rust(const struct location *location)
{
	if (location->file)
		return g_str_has_suffix(location->file, ".rs");
	const char *name = location->function;
	return name && strstr(name, "::") && !g_str_has_suffix(name, ")") &&
	       !strstr(name, ") const");
}

// clang reaches system headers by way of its own directory, as in "/usr/bin/../include".
static bool is_library_source(const char *file)
{
	g_autofree char *plain = file && *file == '/' ? g_canonicalize_filename(file, "/") : NULL;
	return matches_any(plain ?: file, library_sources);
}

bool location_is_library(const struct location *location)
{
	if (is_library_source(location->file))
		return true;
	g_autofree char *name = location->function ? short_name(location->function) : NULL;
	return matches_any(name, library_functions) || is_named_after_allocator(name) ||
	       (is_rust(location) && matches_any(name, rust_functions));
}

bool location_is_main(const struct location *location)
{
	const char *name = location->function ?: "";
	const char *in_crate = is_rust(location) ? strstr(name, "::") : NULL;
	return strcmp(in_crate ? in_crate + strlen("::") : name, "main") == 0;
}

bool path_is_installed(const char *path)
{
	static const char *const directories[] = { "/usr/lib", "/usr/bin/", "/usr/sbin/", "/lib/",
						   "/lib64/",  "/bin/",	    "/sbin/",	  NULL };
	return text_starts_with_any(path, directories);
}

bool process_is_installed(const struct profile *profile, const struct profile_process *process)
{
	for (size_t i = 0; i < process->image_count; i++) {
		const char *path = catalog_module_path(profile->catalog, process->images[i].module);
		if (path && *path == '/' && !path_is_installed(path))
			return false;
	}
	return true;
}

// The names of the loaders and of the C and C++ runtimes.
#include "tracer/allocators/libraries.h"

#include "tracer/base/text.h"

bool is_loader_library(const char *name)
{
	return text_starts_with_any(name, (const char *[]){ "ld-linux", "ld-2.", NULL });
}

bool is_glibc_library(const char *name)
{
	return text_starts_with_any(name, (const char *[]){ "libc.so.6", "libc-2.", NULL });
}

bool is_system_library(const char *name)
{
	static const char *const others[] = {
		"libc.so", "ld-musl-", "libpthread", "libstdc++", "libc++", "libgcc_s", NULL,
	};
	return is_loader_library(name) || is_glibc_library(name) ||
	       text_starts_with_any(name, others);
}

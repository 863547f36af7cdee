// Finds the files that hold what was stripped from a module. Each function may return NULL.
#pragma once

#include "unwind/elf_file.h"
#include "unwind/module_private.h"

// Searches by build id and by .gnu_debuglink, below the target's root and then below ours.
struct elf_file *debug_file_find(const struct module *module);

// Finds the file that dwz shares between debug files; `name` comes from .gnu_debugaltlink.
struct elf_file *debug_file_find_shared(const struct module *module, const char *name,
					const char *build_id);

// Asks the servers in DEBUGINFOD_URLS, if that is set, and never waits: a download that has not
// ended becomes the module's `awaited`.
struct elf_file *debug_file_download(struct module *module, enum downloaded_file which,
				     const char *build_id);

// Unpacks the symbols-only file in .gnu_debugdata, known as MiniDebugInfo.
struct elf_file *debug_file_unpack_mini(const struct elf_file *file);

// Opens the DWARF of a file, reading no more of it than a job needs.
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>

#include "unwind/elf_file.h"

enum debug_use { DEBUG_FOR_FRAMES, DEBUG_FOR_SOURCE, DEBUG_FOR_VARIABLES };

struct debug_info {
	Dwarf *dwarf;
	struct elf_file *file; // This is a view of its own, in which other sections are hidden.
};

// Returns NULL if `file` is NULL or has no DWARF for this use.
struct debug_info *debug_info_open(const struct elf_file *file, enum debug_use use);
void debug_info_close(struct debug_info *info);

// Prepares debug sections for libdw, which would otherwise read and inflate all of them, the large
// location lists too.
#include "unwind/debug_info.h"

#include <fcntl.h>
#include <string.h>

#include "unwind/unpack.h"

// libelf inflates a .debug_info of up to this many bytes in about a millisecond.
enum { SMALL_SECTION_SIZE = 64 << 10 };

// Returns what follows ".debug_" or ".zdebug_", or "".
static const char *debug_section_kind(const char *name)
{
	if (!g_str_has_prefix(name, ".debug_") && !g_str_has_prefix(name, ".zdebug_"))
		return "";
	return strchr(name, '_') + 1;
}

static bool is_needed(const char *name, enum debug_use use)
{
	static const char *const for_source[] = {
		"info", "abbrev", "str",      "str_offsets", "line",
		"addr", "ranges", "rnglists", "line_str",    NULL,
	};
	static const char *const for_variables[] = { "loc", "loclists", "types", NULL };
	const char *kind = debug_section_kind(name);

	if (use == DEBUG_FOR_VARIABLES && g_strv_contains(for_variables, kind))
		return true;
	if (use == DEBUG_FOR_FRAMES)
		return g_str_equal(kind, "frame");
	return g_strv_contains(for_source, kind) || g_str_equal(name, ".gnu_debugaltlink");
}

// Nothing reads a section of the type SHT_NOBITS.
static void hide_other_sections(const struct elf_file *file, enum debug_use use)
{
	size_t names = SHN_UNDEF;
	GElf_Shdr header;

	elf_getshdrstrndx(file->elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (elf_ndxscn(section) != names && gelf_getshdr(section, &header) &&
		    !is_needed(elf_file_section_name(file, section), use)) {
			header.sh_type = SHT_NOBITS;
			gelf_update_shdr(section, &header);
		}
	}
}

// libdw finds .dwo and .dwp files by the path of the file that it reads, and a copy in memory has
// none. But with split DWARF, .debug_info is small.
static bool is_worth_unpacking(const struct elf_file *file)
{
	GElf_Chdr packing;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (gelf_getchdr(section, &packing) &&
		    (packing.ch_type == COMPRESSED_WITH_ZSTD ||
		     (packing.ch_size > SMALL_SECTION_SIZE &&
		      g_str_equal(elf_file_section_name(file, section), ".debug_info"))))
			return true;
	}
	return false;
}

// libdw 0.188 trusts the last string of a string section to be terminated.
static void terminate_strings(const struct elf_file *file, const char *name)
{
	Elf_Data *data = elf_getdata(elf_file_section(file, name), NULL);

	if (data && data->d_buf && data->d_size > 0)
		((char *)data->d_buf)[data->d_size - 1] = '\0';
}

static bool has_sections_for(const struct elf_file *file, enum debug_use use)
{
	if (use == DEBUG_FOR_FRAMES)
		return elf_file_section(file, ".debug_frame") ||
		       elf_file_section(file, ".zdebug_frame");
	return elf_file_section(file, ".debug_str") || elf_file_section(file, ".debug_info") ||
	       elf_file_section(file, ".zdebug_info");
}

static struct elf_file *open_view(const struct elf_file *file, enum debug_use use)
{
	struct elf_file *view = elf_file_open(fcntl(file->fd, F_DUPFD_CLOEXEC, 0));

	if (!view)
		return NULL;
	hide_other_sections(view, use);
	if (!is_worth_unpacking(view))
		return view;

	size_t size = 0;
	char *image = unpack_sections(view, &size);

	elf_file_close(view);
	return elf_file_from_memory(image, size);
}

struct debug_info *debug_info_open(const struct elf_file *file, enum debug_use use)
{
	struct elf_file *view = file && has_sections_for(file, use) ? open_view(file, use) : NULL;

	if (!view)
		return NULL;

	struct debug_info *info = g_new0(struct debug_info, 1);

	info->file = view;
	info->dwarf = dwarf_begin_elf(view->elf, DWARF_C_READ, NULL);
	terminate_strings(view, ".debug_str");
	terminate_strings(view, ".debug_line_str");
	if (!info->dwarf)
		g_clear_pointer(&info, debug_info_close);
	return info;
}

void debug_info_close(struct debug_info *info)
{
	if (!info)
		return;
	dwarf_end(info->dwarf);
	elf_file_close(info->file);
	g_free(info);
}

// Opens ELF files and finds their segments, sections and bytes.
#include "unwind/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// Takes `file`, which has just been given to libelf.
static struct elf_file *read_headers(struct elf_file *file)
{
	file->header = elf64_getehdr(file->elf);
	if (!file->header || file->header->e_machine != EM_X86_64 ||
	    file->header->e_ident[EI_DATA] != ELFDATA2LSB) {
		elf_file_close(file);
		return NULL;
	}
	file->segments = elf64_getphdr(file->elf);
	if (!file->segments || elf_getphdrnum(file->elf, &file->segment_count) != 0)
		file->segment_count = 0;
	return file;
}

struct elf_file *elf_file_open(int fd)
{
	if (fd < 0)
		return NULL;

	struct elf_file *file = g_new0(struct elf_file, 1);

	elf_version(EV_CURRENT);
	file->fd = fd;
	file->elf = elf_begin(fd, ELF_C_READ, NULL);
	return read_headers(file);
}

struct elf_file *elf_file_from_memory(char *image, size_t size)
{
	if (!image)
		return NULL;

	struct elf_file *file = g_new0(struct elf_file, 1);

	file->fd = -1;
	file->image = image;
	file->elf = elf_memory(image, size);
	return read_headers(file);
}

void elf_file_close(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	if (file->fd >= 0)
		close(file->fd);
	g_free(file->image);
	g_free(file);
}

int open_regular_file(const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return -1;
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

int open_memory_file(const void *contents, size_t size)
{
	int fd = memfd_create("module", MFD_CLOEXEC);

	if (fd >= 0 && write(fd, contents, size) != (ssize_t)size) {
		close(fd);
		return -1;
	}
	return fd;
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		if (file->segments[i].p_type == type)
			return &file->segments[i];
	}
	return NULL;
}

const char *elf_file_section_name(const struct elf_file *file, Elf_Scn *section)
{
	const Elf64_Shdr *header = elf64_getshdr(section);
	size_t names;

	if (!header || elf_getshdrstrndx(file->elf, &names) != 0)
		return "";
	return elf_strptr(file->elf, names, header->sh_name) ?: "";
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name)
{
	Elf_Scn *section = NULL;

	while ((section = elf_nextscn(file->elf, section))) {
		if (g_str_equal(elf_file_section_name(file, section), name))
			break;
	}
	return section;
}

const Elf64_Phdr *elf_file_segment_at(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return NULL;
}

size_t elf_file_read(const struct elf_file *file, uint64_t address, size_t size, void *ret)
{
	const Elf64_Phdr *segment = elf_file_segment_at(file, address);

	if (!segment)
		return 0;

	uint64_t skipped = address - segment->p_vaddr;
	ssize_t count = pread(file->fd, ret, MIN(size, segment->p_filesz - skipped),
			      (off_t)(segment->p_offset + skipped));

	return MAX(count, 0);
}

const void *elf_file_load(const struct elf_file *file, uint64_t address, size_t size, Elf_Type type)
{
	const Elf64_Phdr *segment = elf_file_segment_at(file, address);

	if (!segment || size == 0)
		return NULL;

	uint64_t position = segment->p_offset + address - segment->p_vaddr;
	const Elf_Data *data = elf_getdata_rawchunk(file->elf, (int64_t)position, size, type);

	return data ? data->d_buf : NULL;
}

char *format_build_id(const uint8_t *bytes, size_t size)
{
	enum { MAX_BUILD_ID_SIZE = 64 };
	GString *text = g_string_new("");

	for (size_t i = 0; i < size && size <= MAX_BUILD_ID_SIZE; i++)
		g_string_append_printf(text, "%02x", bytes[i]);
	return g_string_free(text, false);
}

char *elf_file_build_id(const struct elf_file *file)
{
	const void *bytes = NULL;
	ssize_t size = dwelf_elf_gnu_build_id(file->elf, &bytes);

	return format_build_id(bytes, MAX(size, 0));
}

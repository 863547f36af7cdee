// Reads an x86-64 ELF file through libelf.
//
// The file is read and never mapped, so that truncating it cannot raise SIGBUS.
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct elf_file {
	int fd;
	char *image; // It holds the contents if `fd` is -1.
	Elf *elf;
	const Elf64_Ehdr *header;
	const Elf64_Phdr *segments;
	size_t segment_count;
};

// Takes `fd`, which may be negative. Returns NULL if this is no x86-64 ELF file.
struct elf_file *elf_file_open(int fd);
// Likewise takes `image`, which is NULL or comes from g_malloc(). Only its sections can be read.
struct elf_file *elf_file_from_memory(char *image, size_t size);
void elf_file_close(struct elf_file *file);

// Opens `path` for reading, or returns -1. Opening a device or a pipe could block or do harm.
int open_regular_file(const char *path);

// Returns a file that lives in memory only, or -1.
int open_memory_file(const void *contents, size_t size);

// These return the first segment of this type or section of this name, or NULL.
const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name);

// The result is never NULL.
const char *elf_file_section_name(const struct elf_file *file, Elf_Scn *section);

// Returns the loadable segment whose bytes in the file include `address`, or NULL.
const Elf64_Phdr *elf_file_segment_at(const struct elf_file *file, uint64_t address);

// Copies up to `size` bytes, as far as their segment goes, and returns their number.
size_t elf_file_read(const struct elf_file *file, uint64_t address, size_t size, void *ret);

// Returns exactly `size` bytes that live as long as the file, aligned for `type`, or NULL.
const void *elf_file_load(const struct elf_file *file, uint64_t address, size_t size,
			  Elf_Type type);

// These return the build id in hex, or "". The caller frees it.
char *elf_file_build_id(const struct elf_file *file);
char *format_build_id(const uint8_t *bytes, size_t size);

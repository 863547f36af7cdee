// Makes a copy of an ELF file in memory, whose sections are no longer compressed.
//
// libelf can inflate a section too, but zlib takes three times as long as libdeflate, and only
// some builds of libelf know zstd.
#pragma once

#include "unwind/elf_file.h"

// Older headers lack ELFCOMPRESS_ZSTD.
enum { COMPRESSED_WITH_ZSTD = 2 };

// Returns an image for elf_memory(), which the caller frees with g_free(), or NULL. It has no
// segments, and a section that cannot be read has the type SHT_NOBITS there.
char *unpack_sections(const struct elf_file *file, size_t *ret_size);

// Lays out the unpacked copy of an ELF file: its header, its section table, then the contents.
#include "unwind/unpack.h"

#include <glib.h>
#include <libdeflate.h>
#include <string.h>
#include <zstd.h>

// A section that claims to shrink by more than this is taken to be damaged.
enum { MAX_COMPRESSION_RATIO = 1000 };

struct stored_section {
	const char *bytes;
	size_t stored_size;
	size_t size; // It is 0 if the section cannot be read.
	uint32_t compression; // It is 0 if the bytes are stored as they are.
};

static struct stored_section contents_of(Elf_Scn *section)
{
	const Elf64_Shdr *header = elf64_getshdr(section);
	const Elf_Data *data =
		header && header->sh_type != SHT_NOBITS ? elf_rawdata(section, NULL) : NULL;
	GElf_Chdr packing;

	if (!data || !data->d_buf)
		return (struct stored_section){ 0 };
	if (!(header->sh_flags & SHF_COMPRESSED))
		return (struct stored_section){ data->d_buf, data->d_size, data->d_size, 0 };
	if (!gelf_getchdr(section, &packing) || packing.ch_type == 0 ||
	    packing.ch_size / MAX_COMPRESSION_RATIO > data->d_size)
		return (struct stored_section){ 0 };
	return (struct stored_section){ (const char *)data->d_buf + sizeof(packing),
					data->d_size - sizeof(packing), packing.ch_size,
					packing.ch_type };
}

static bool unpack(struct stored_section contents, void *ret)
{
	if (!contents.compression) {
		memcpy(ret, contents.bytes, contents.size);
		return true;
	}
	if (contents.compression == COMPRESSED_WITH_ZSTD)
		return ZSTD_decompress(ret, contents.size, contents.bytes, contents.stored_size) ==
		       contents.size;

	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	bool done = inflater &&
		    libdeflate_zlib_decompress(inflater, contents.bytes, contents.stored_size, ret,
					       contents.size, NULL) == LIBDEFLATE_SUCCESS;

	libdeflate_free_decompressor(inflater);
	return done;
}

char *unpack_sections(const struct elf_file *file, size_t *ret_size)
{
	size_t count;

	if (elf_getshdrnum(file->elf, &count) != 0)
		return NULL;

	size_t position = sizeof(Elf64_Ehdr) + count * sizeof(Elf64_Shdr);

	*ret_size = position;
	for (size_t i = 1; i < count; i++)
		*ret_size += contents_of(elf_getscn(file->elf, i)).size;

	char *image = g_try_malloc0(*ret_size);

	if (!image)
		return NULL;

	Elf64_Ehdr *header = memcpy(image, file->header, sizeof(*header));
	Elf64_Shdr *table = (Elf64_Shdr *)(header + 1);

	header->e_phoff = header->e_phnum = 0;
	header->e_shoff = sizeof(*header);
	gelf_getshdr(elf_getscn(file->elf, 0), &table[0]);
	for (size_t i = 1; i < count; i++) {
		Elf_Scn *section = elf_getscn(file->elf, i);
		struct stored_section contents = contents_of(section);

		gelf_getshdr(section, &table[i]);
		table[i].sh_flags &= ~(uint64_t)SHF_COMPRESSED;
		table[i].sh_offset = position;
		table[i].sh_size = contents.size;
		if (contents.size == 0 || contents.size > *ret_size - position ||
		    !unpack(contents, image + position))
			table[i].sh_type = SHT_NOBITS;
		else
			position += contents.size;
	}
	return image;
}

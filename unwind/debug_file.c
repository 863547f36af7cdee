// Searches for separate debug files in the places that gdb's manual lists.
#include "unwind/debug_file.h"

#include <elfutils/libdwelf.h>
#include <libdeflate.h>
#include <lzma.h>
#include <string.h>
#include <unistd.h>

#include "unwind/module_private.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

// A debug file of another build would give wrong names.
struct identity {
	const char *build_id;
	uint32_t checksum; // It decides only if `build_id` is empty.
};

static uint32_t file_checksum(int fd)
{
	uint8_t buffer[1 << 16];
	uint32_t checksum = 0;
	ssize_t size;

	for (off_t at = 0; (size = pread(fd, buffer, sizeof(buffer), at)) > 0; at += size)
		checksum = libdeflate_crc32(checksum, buffer, size);
	return checksum;
}

static struct elf_file *open_matching(int fd, const struct identity *wanted)
{
	struct elf_file *file = elf_file_open(fd);

	if (!file)
		return NULL;

	g_autofree char *build_id = elf_file_build_id(file);

	if (*wanted->build_id ? g_str_equal(build_id, wanted->build_id)
			      : file_checksum(fd) == wanted->checksum)
		return file;
	elf_file_close(file);
	return NULL;
}

static struct elf_file *open_first(const struct module *module, const GPtrArray *paths,
				   const struct identity *wanted)
{
	struct elf_file *file = NULL;

	for (size_t i = 0; i < paths->len && !file; i++) {
		const char *path = paths->pdata[i];

		if (module->root_fd >= 0) {
			g_autofree char *rooted =
				g_strdup_printf("/proc/self/fd/%d/%s", module->root_fd, path);

			file = open_matching(open_regular_file(rooted), wanted);
		}
		if (!file)
			file = open_matching(open_regular_file(path), wanted);
	}
	return file;
}

static GPtrArray *paths_by_build_id(const char *build_id)
{
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

	if (*build_id)
		g_ptr_array_add(paths, g_strdup_printf(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug",
						       build_id, build_id + 2));
	return paths;
}

struct elf_file *debug_file_find(const struct module *module)
{
	struct identity wanted = { .build_id = module->build_id };
	g_autoptr(GPtrArray) paths = paths_by_build_id(module->build_id);
	g_autofree char *directory = g_path_get_dirname(module->path);
	const char *link = dwelf_elf_gnu_debuglink(module->file->elf, &wanted.checksum);

	if (link) {
		g_ptr_array_add(paths, g_build_filename(directory, ".debug", link, NULL));
		g_ptr_array_add(paths, g_build_filename(DEBUG_DIRECTORY, directory, link, NULL));
		// This place comes last, since the link may be the module's own name.
		g_ptr_array_add(paths, g_build_filename(directory, link, NULL));
	}
	return open_first(module, paths, &wanted);
}

struct elf_file *debug_file_find_shared(const struct module *module, const char *name,
					const char *build_id)
{
	g_autoptr(GPtrArray) paths = paths_by_build_id(build_id);
	g_autofree char *directory = g_path_get_dirname(module->path);

	g_ptr_array_add(paths, g_path_is_absolute(name) ? g_strdup(name)
							: g_build_filename(directory, name, NULL));
	return open_first(module, paths, &(struct identity){ .build_id = build_id });
}

struct elf_file *debug_file_download(struct module *module, enum downloaded_file which,
				     const char *build_id)
{
	struct download **download = &module->downloads[which];

	if (!*download)
		*download = download_start(build_id);
	if (!*download)
		return NULL;
	if (!download_await(*download, &(int64_t){ 0 })) {
		module->awaited = *download;
		return NULL;
	}
	return open_matching(download_open(*download), &(struct identity){ .build_id = build_id });
}

struct elf_file *debug_file_unpack_mini(const struct elf_file *file)
{
	enum { MAX_SIZE = 256 << 20 }; // Only the part that is used takes memory.
	const Elf_Data *packed = elf_getdata(elf_file_section(file, ".gnu_debugdata"), NULL);

	if (!packed || !packed->d_buf)
		return NULL;

	uint8_t *contents = g_try_malloc(MAX_SIZE);
	uint64_t memory_limit = MAX_SIZE;
	size_t consumed = 0;
	size_t size = 0;
	int fd = -1;

	if (contents &&
	    lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed->d_buf, &consumed,
				      packed->d_size, contents, &size, MAX_SIZE) == LZMA_OK)
		fd = open_memory_file(contents, size);
	g_free(contents);
	return elf_file_open(fd);
}

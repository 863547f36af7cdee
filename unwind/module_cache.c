// Opens the very file that a process has mapped, though it was deleted, was replaced or lies in
// another mount namespace. If it cannot be opened, it is rebuilt from the process's memory.
#include "unwind/module_cache.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unwind/elf_file.h"
#include "unwind/memory_image.h"

struct module_cache {
	GHashTable *modules; // The key identifies the file. The value is NULL if that is not ELF.
};

struct module_cache *module_cache_create(void)
{
	struct module_cache *cache = g_new(struct module_cache, 1);

	cache->modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
					       (GDestroyNotify)module_unref);
	return cache;
}

void module_cache_destroy(struct module_cache *cache)
{
	if (!cache)
		return;
	g_hash_table_unref(cache->modules);
	g_free(cache);
}

// The kernel escapes newlines, and marks a file that is no longer at its path.
static char *path_of(const struct mapping *mapping)
{
	static const char mark[] = " (deleted)";
	GString *path = g_string_new(mapping->name);

	g_string_replace(path, "\\012", "\n", 0);
	if (g_str_has_suffix(path->str, mark))
		g_string_truncate(path, path->len - strlen(mark));
	return g_string_free(path, false);
}

static bool is_ours_too(pid_t tid, const char *entry)
{
	g_autofree char *their_path = g_strdup_printf("/proc/%d/%s", tid, entry);
	g_autofree char *our_path = g_strconcat("/proc/self/", entry, NULL);
	struct stat theirs;
	struct stat ours;

	return stat(their_path, &theirs) == 0 && stat(our_path, &ours) == 0 &&
	       theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

// Returns -1 if the thread has our own root, which saves a descriptor for each module.
static int open_root(pid_t tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/root", tid);

	if (is_ours_too(tid, "ns/mnt") && is_ours_too(tid, "root"))
		return -1;
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool is_cached(const struct module_cache *cache, const char *key, struct module **ret)
{
	return g_hash_table_lookup_extended(cache->modules, key, NULL, (void **)ret);
}

static struct module *add(struct module_cache *cache, const char *key, int fd, const char *path,
			  pid_t tid)
{
	int root_fd = open_root(tid);
	struct module *module = module_open(fd, path, root_fd);

	if (root_fd >= 0)
		close(root_fd);
	g_hash_table_insert(cache->modules, g_strdup(key), module);
	return module;
}

// Returns false if the file cannot be opened.
static bool get_from_file(struct module_cache *cache, pid_t tid, const struct mapping *code,
			  const char *path, struct module **ret)
{
	// The first path always leads to the right file, but takes privilege.
	g_autofree char *mapped = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid,
						  code->start, code->end);
	g_autofree char *rooted = g_strdup_printf("/proc/%d/root/%s", tid, path);
	g_autofree char *executable = g_strdup_printf("/proc/%d/exe", tid);
	const char *candidates[] = { mapped, rooted, path, executable };

	for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
		struct stat status;

		// Devices are not compared: on overlayfs and btrfs the two sources disagree.
		if (stat(candidates[i], &status) != 0 ||
		    (candidates[i] != mapped && status.st_ino != code->inode))
			continue;

		// A file may be rewritten in place between two loads, and have several names.
		g_autofree char *key = g_strdup_printf(
			"file %lu %lu %ld %ld.%ld %s", status.st_dev, status.st_ino, status.st_size,
			status.st_mtim.tv_sec, status.st_mtim.tv_nsec, path);

		if (is_cached(cache, key, ret))
			return true;

		int fd = open_regular_file(candidates[i]);

		if (fd >= 0) {
			*ret = add(cache, key, fd, path, tid);
			return true;
		}
	}
	return false;
}

static struct module *get_from_memory(struct module_cache *cache,
				      const struct module_source *source,
				      const struct mapping *header, const char *path)
{
	uint8_t first_page[4096];
	struct module *module;

	if (pread(source->memory_fd, first_page, sizeof(first_page), (off_t)header->start) !=
		    sizeof(first_page) ||
	    memcmp(first_page, ELFMAG, SELFMAG) != 0)
		return NULL;

	// Nothing keeps the inode number from being used again; the first page has the build id.
	g_autofree char *digest =
		g_compute_checksum_for_data(G_CHECKSUM_MD5, first_page, sizeof(first_page));
	g_autofree char *key = g_strdup_printf("memory %lu %" PRIu64 " %s %s", header->device,
					       header->inode, digest, path);

	if (is_cached(cache, key, &module))
		return module;

	int fd = memory_image_rebuild(source->memory_fd, header->start);

	return fd < 0 ? NULL : add(cache, key, fd, path, source->tid);
}

struct module *module_cache_get(struct module_cache *cache, const struct module_source *source,
				const struct mapping *code, const struct mapping *header)
{
	g_autofree char *path = path_of(code);
	struct module *module;

	if (code->inode != 0 && get_from_file(cache, source->tid, code, path, &module))
		return module;
	return header ? get_from_memory(cache, source, header, path) : NULL;
}

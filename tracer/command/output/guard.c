// Keeps the identities of the protected files, each with its role in the run.
#include "tracer/command/output/guard.h"

#include <glib.h>
#include <stdbool.h>

#include "tracer/base/for_each.h"

struct guarded_file {
	dev_t device;
	ino_t inode;
	const char *role;
};

struct guard {
	GArray *files;
};

struct guard *guard_new(void)
{
	struct guard *guard = g_new(struct guard, 1);
	guard->files = g_array_new(false, false, sizeof(struct guarded_file));
	return guard;
}

void guard_destroy(struct guard *guard)
{
	if (!guard)
		return;
	g_array_unref(guard->files);
	g_free(guard);
}

void guard_add(struct guard *guard, const struct stat *file, const char *role)
{
	struct guarded_file entry = { file->st_dev, file->st_ino, role };
	g_array_append_val(guard->files, entry);
}

void guard_add_path(struct guard *guard, const char *path, const char *role)
{
	struct stat file;
	if (stat(path, &file) == 0 && S_ISREG(file.st_mode))
		guard_add(guard, &file, role);
}

const char *guard_find(const struct guard *guard, const struct stat *file)
{
	FOR_EACH_ELEMENT (const struct guarded_file, entry, guard->files) {
		if (entry->device == file->st_dev && entry->inode == file->st_ino)
			return entry->role;
	}
	return NULL;
}

// The files that no output may overwrite. They are known by inode, so a link hides nothing.
#pragma once

#include <sys/stat.h>

struct guard;

struct guard *guard_new(void);
void guard_destroy(struct guard *guard);

// `role` completes "it is ..." and is borrowed. A path that names no regular file is ignored.
void guard_add_path(struct guard *guard, const char *path, const char *role);
void guard_add(struct guard *guard, const struct stat *file, const char *role);

// Returns the role of `file`, or NULL if it has none.
const char *guard_find(const struct guard *guard, const struct stat *file);

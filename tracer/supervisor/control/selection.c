// Matches a process's executable against globs, by each name that a user may know it by.
//
// A script's executable is its interpreter, so "test_*" does not choose the perl of test_x.pl.
#include "tracer/supervisor/control/selection.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "tracer/base/procfs.h"
#include "tracer/base/text.h"

// Returns whether the glob matches once its leading directories are spelled as the kernel spells
// them in `path`: from the root, and without links. Their names are then no pattern.
static bool matches_resolved(const char *glob, const char *path)
{
	const char *slash = memrchr(glob, '/', strcspn(glob, "*?[\\"));
	const char *rest = slash ? slash + 1 : glob;
	g_autofree char *directory = slash ? g_strndup(glob, rest - glob) : g_strdup(".");
	g_autofree char *real = realpath(directory, NULL);
	g_autofree char *prefix = real ? g_build_filename(real, "/", NULL) : NULL;
	return prefix && g_str_has_prefix(path, prefix) &&
	       fnmatch(rest, path + strlen(prefix), 0) == 0;
}

static bool matches_path(const char *glob, const char *path)
{
	return path && (fnmatch(glob, text_basename(path), 0) == 0 ||
			(strchr(glob, '/') &&
			 (fnmatch(glob, path, 0) == 0 || matches_resolved(glob, path))));
}

bool program_is_selected(const GPtrArray *globs, pid_t pid)
{
	if (!globs->len)
		return true;
	g_autofree char *executable = proc_read_link(pid, "exe");
	// The first argument keeps the name of a symbolic link, such as python3 or cc.
	g_autofree char *invoked = proc_read(pid, "cmdline", NULL);
	for (guint i = 0; i < globs->len; i++) {
		if (matches_path(globs->pdata[i], executable) ||
		    matches_path(globs->pdata[i], invoked))
			return true;
	}
	return false;
}

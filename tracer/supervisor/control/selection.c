// Matches a process's executable against globs, by each name that a user may know it by.
//
// A script's executable is its interpreter, so "test_*" does not choose the perl of test_x.pl.
#include "tracer/supervisor/control/selection.h"

#include <fnmatch.h>
#include <string.h>

#include "tracer/base/procfs.h"
#include "tracer/base/text.h"

static bool matches_path(const char *glob, const char *path)
{
	if (!path)
		return false;
	// A relative path is meant from where the command was started.
	g_autofree char *absolute = strchr(glob, '/') ? g_canonicalize_filename(glob, NULL) : NULL;
	return fnmatch(glob, text_basename(path), 0) == 0 ||
	       (absolute && (fnmatch(glob, path, 0) == 0 || fnmatch(absolute, path, 0) == 0));
}

bool program_is_selected(const GPtrArray *globs, pid_t pid)
{
	if (!globs->len)
		return true;
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid);
	g_autofree char *executable = g_file_read_link(link, NULL);
	// The first argument keeps the name of a symbolic link, such as python3 or cc.
	g_autofree char *invoked = proc_read(pid, "cmdline", NULL);
	for (guint i = 0; i < globs->len; i++) {
		if (matches_path(globs->pdata[i], executable) ||
		    matches_path(globs->pdata[i], invoked))
			return true;
	}
	return false;
}

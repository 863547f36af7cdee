// Tries a glob on each spelling of a function's name.
#include "unwind/location_glob.h"

#include <fnmatch.h>
#include <glib.h>

static bool name_matches(const char *name, const char *glob)
{
	if (!name)
		return false;
	g_autofree char *with_parameters = g_strconcat(glob, "(*", NULL);
	return !fnmatch(glob, name, 0) || !fnmatch(with_parameters, name, 0);
}

bool location_matches(const struct location *location, const char *glob)
{
	return name_matches(location->function, glob) || name_matches(location->linkage_name, glob);
}

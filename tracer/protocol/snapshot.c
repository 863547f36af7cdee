// Tells kinds of mappings apart, for the supervisor and the command alike.
#include "tracer/protocol/snapshot.h"

#include <glib.h>

bool mapping_is_device(const struct mapping *mapping)
{
	const char *name = mapping->name;
	if (g_str_has_prefix(name, "/dev/"))
		return !g_str_has_prefix(name, "/dev/zero") &&
		       !g_str_has_prefix(name, "/dev/shm/") &&
		       !g_str_has_prefix(name, "/dev/hugepages/");
	return g_str_has_prefix(name, "/sys/") || g_str_has_prefix(name, "/proc/") ||
	       g_str_has_prefix(name, "/dmabuf") || g_str_has_prefix(name, "anon_inode:") ||
	       g_str_has_prefix(name, "socket:") || g_str_has_prefix(name, "[v");
}

// Reads the limits and the usage of memory cgroups, of either version, and of the machine.
#include "tracer/base/headroom.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#include "tracer/base/text.h"

struct cgroup_files {
	const char *folder;
	const char *landmark; // A file at the top of the hierarchy.
	const char *limits[2];
	const char *usage;
	const char *reclaimable; // A line of memory.stat.
};

static const struct cgroup_files version_1 = { "memory",
					       "memory.limit_in_bytes",
					       { "memory.limit_in_bytes", NULL },
					       "memory.usage_in_bytes",
					       "total_inactive_file" };
static const struct cgroup_files version_2 = {
	"", "cgroup.controllers", { "memory.max", "memory.high" }, "memory.current", "inactive_file"
};

static char *read_file(const char *folder, const char *name)
{
	g_autofree char *path = g_build_filename(folder, name, NULL);
	char *text = NULL;
	g_file_get_contents(path, &text, NULL, NULL);
	return text;
}

// Returns `otherwise` if the file is missing or says "max".
static uint64_t read_number(const char *folder, const char *name, uint64_t otherwise)
{
	g_autofree char *text = name ? read_file(folder, name) : NULL;
	return text && g_ascii_isdigit(*text) ? g_ascii_strtoull(text, NULL, 10) : otherwise;
}

static uint64_t room_in(const char *folder, const struct cgroup_files *files)
{
	uint64_t limit = MIN(read_number(folder, files->limits[0], UINT64_MAX),
			     read_number(folder, files->limits[1], UINT64_MAX));
	if (limit == UINT64_MAX)
		return limit;
	g_autofree char *statistics = read_file(folder, "memory.stat");
	uint64_t usage = read_number(folder, files->usage, limit);
	usage -= MIN(usage, text_labelled_number(statistics ?: "", files->reclaimable));
	return limit - MIN(limit, usage);
}

// In a container only the upper part of the path may exist, and the top is then its own cgroup.
static uint64_t room_along(const char *root, const char *path, const struct cgroup_files *files)
{
	g_autofree char *top = g_build_filename(root, files->folder, NULL);
	g_autofree char *landmark = read_file(top, files->landmark);
	if (!landmark || g_str_has_prefix(path, "/.."))
		return 0;
	g_autofree char *folder = g_strconcat(top, path, NULL);
	uint64_t room = UINT64_MAX;
	for (char *end = folder + strlen(folder); end; end = strrchr(folder + strlen(top), '/')) {
		*end = '\0';
		uint64_t here = room_in(folder, files);
		room = MIN(room, here);
	}
	return room;
}

uint64_t cgroup_headroom(const char *membership, const char *root)
{
	g_auto(GStrv) lines = g_strsplit(membership, "\n", -1);
	const char *unified = NULL;
	for (char **line = lines; *line; line++) {
		g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
		if (g_strv_length(fields) < 3)
			continue;
		g_auto(GStrv) controllers = g_strsplit(fields[1], ",", -1);
		if (g_strv_contains((const char *const *)controllers, "memory"))
			return room_along(root, fields[2], &version_1);
		if (g_str_has_prefix(*line, "0::"))
			unified = *line + strlen("0::");
	}
	return unified ? room_along(root, unified, &version_2) : 0;
}

// Where commitments are strictly counted, a fork's are taken from what the process may ask for.
uint64_t machine_headroom(const char *meminfo, const char *overcommit)
{
	return *overcommit == '2' ? 0 : text_labelled_number(meminfo, "MemAvailable:") * 1024;
}

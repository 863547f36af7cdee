// Finds a process's perf map, follows it as it grows, and splits its names into their parts.
#include "unwind/perf_map.h"

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "unwind/elf_file.h"

enum { MAX_LINE_LENGTH = 4096 };

struct code_range {
	uint64_t start;
	uint64_t end;
	const struct location *function;
};

struct perf_map {
	char *path; // It is NULL until the first update.
	uid_t owner;
	time_t process_start;

	off_t position; // Just past the last whole line that was read.
	char last_line[MAX_LINE_LENGTH];
	GTree *ranges; // These are struct code_range, and do not overlap.
	GHashTable *functions; // This leads from "function\nfile\nline" to a struct location.
	GStringChunk *strings;
};

// Ranges that overlap compare as equal, so a look-up finds one that overlaps its key.
static int compare_ranges(const void *a, const void *b, void *context G_GNUC_UNUSED)
{
	const struct code_range *left = a;
	const struct code_range *right = b;

	return left->end <= right->start ? -1 : left->start >= right->end;
}

struct perf_map *perf_map_create(void)
{
	struct perf_map *map = g_new0(struct perf_map, 1);

	map->ranges = g_tree_new_full(compare_ranges, NULL, g_free, NULL);
	map->functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	map->strings = g_string_chunk_new(4096);
	return map;
}

void perf_map_destroy(struct perf_map *map)
{
	if (!map)
		return;
	g_tree_unref(map->ranges);
	g_hash_table_unref(map->functions);
	g_string_chunk_free(map->strings);
	g_free(map->path);
	g_free(map);
}

// Cuts ":NUMBER" off the end of `text`, and returns the number, or 0 if there is none.
static uint32_t cut_number(char *text)
{
	char *colon = strrchr(text, ':');
	guint64 number = 0;

	if (colon && g_ascii_string_to_unsigned(colon + 1, 10, 1, UINT32_MAX, &number, NULL))
		*colon = '\0';
	return number;
}

// V8 writes "JS:*name /path/file.js:LINE:COLUMN", where the sign tells the tier.
static struct location parse_v8_name(char *name)
{
	char *function = strchr(name, ':') + 1;

	function += strspn(function, "~^+*'");

	// A function's name may have spaces, as in "get size", and so may a path.
	char *space = strstr(function, " /") ?: strstr(function, " file:") ?: strrchr(function, ' ');

	if (!space)
		return (struct location){ .function = *function ? function : "(anonymous)" };
	*space = '\0';

	char *file = space + 1;
	uint32_t last_number = cut_number(file);
	uint32_t line = cut_number(file) ?: last_number;

	return (struct location){
		.function = *function ? function : "(anonymous)",
		.file = g_str_has_prefix(file, "file://") ? file + strlen("file://") : file,
		.line = line,
	};
}

// The result points into `name`, which is cut up.
static struct location parse_name(char *name)
{
	static const char *const v8_tags[] = { "JS:", "LazyCompile:", "Function:", "Script:",
					       "Eval:" };

	for (size_t i = 0; i < G_N_ELEMENTS(v8_tags); i++) {
		if (g_str_has_prefix(name, v8_tags[i]) && name[strlen(v8_tags[i])] != ':')
			return parse_v8_name(name);
	}

	// Python writes "py::name:/path/file.py".
	char *colon = g_str_has_prefix(name, "py::") ? strchr(name + strlen("py::"), ':') : NULL;

	if (!colon)
		return (struct location){ .function = name };
	*colon = '\0';
	return (struct location){ .function = name + strlen("py::"), .file = colon + 1 };
}

static const struct location *intern_function(struct perf_map *map, struct location location)
{
	g_autofree char *key = g_strdup_printf("%s\n%s\n%u", location.function, location.file ?: "",
					       location.line);
	struct location *known = g_hash_table_lookup(map->functions, key);

	if (known)
		return known;
	location.function = g_string_chunk_insert(map->strings, location.function);
	location.linkage_name = location.function;
	if (location.file)
		location.file = g_string_chunk_insert_const(map->strings, location.file);
	known = g_memdup2(&location, sizeof(location));
	g_hash_table_insert(map->functions, g_steal_pointer(&key), known);
	return known;
}

static void insert_range(struct perf_map *map, struct code_range range)
{
	if (range.start < range.end) {
		struct code_range *copy = g_memdup2(&range, sizeof(range));

		g_tree_insert(map->ranges, copy, copy);
	}
}

static void add_line(struct perf_map *map, char *line)
{
	struct code_range range = { .start = strtoull(line, &line, 16) };

	range.end = range.start + strtoull(line, &line, 16);
	if (range.end <= range.start || *line != ' ' || !*g_strstrip(line))
		return;
	range.function = intern_function(map, parse_name(line));
	for (const struct code_range *found; (found = g_tree_lookup(map->ranges, &range));) {
		struct code_range old = *found;

		g_tree_remove(map->ranges, &old);
		insert_range(map, (struct code_range){ old.start, range.start, old.function });
		insert_range(map, (struct code_range){ range.end, old.end, old.function });
	}
	insert_range(map, range);
}

// Returns the last number on the line of /proc/PID/status that begins with `field`.
static unsigned long last_status_number(const char *status, const char *field)
{
	char *next = strstr(status, field);
	unsigned long number = 0;

	for (next = next ? next + strlen(field) : ""; *next == '\t';)
		number = strtoul(next, &next, 10);
	return number;
}

static time_t start_time(unsigned long pid)
{
	enum { FIELDS_FROM_NAME_TO_START = 20 };
	g_autofree char *path = g_strdup_printf("/proc/%lu/stat", pid);
	g_autofree char *text = NULL;
	const char *field =
		g_file_get_contents(path, &text, NULL, NULL) ? strrchr(text, ')') : NULL;
	struct timespec uptime;

	for (int i = 0; field && i < FIELDS_FROM_NAME_TO_START; i++)
		field = strchr(field + 1, ' ');
	clock_gettime(CLOCK_BOOTTIME, &uptime);
	// Each of the three times is rounded down, so this may be up to two seconds early.
	return time(NULL) - uptime.tv_sec - 1 +
	       (field ? strtol(field, NULL, 10) / sysconf(_SC_CLK_TCK) : 0);
}

// A process in a container names the file after the id that it has there.
static bool identify_process(struct perf_map *map, pid_t tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/status", tid);
	g_autofree char *status = NULL;

	if (!g_file_get_contents(path, &status, NULL, NULL))
		return false;

	unsigned long pid = last_status_number(status, "\nTgid:");

	map->path =
		g_strdup_printf("tmp/perf-%lu.map", last_status_number(status, "\nNStgid:") ?: pid);
	map->owner = last_status_number(status, "\nUid:");
	map->process_start = start_time(pid);
	return true;
}

static FILE *open_map(const struct perf_map *map, pid_t tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/root/%s", tid, map->path);
	int fd = open_regular_file(path);
	struct stat status;

	if (fd < 0)
		return NULL;
	if (fstat(fd, &status) == 0 && (status.st_uid == map->owner || status.st_uid == 0) &&
	    status.st_mtime >= map->process_start)
		return fdopen(fd, "r");
	close(fd);
	return NULL;
}

// Java writes the whole file anew each time. The last line that was read is then no longer there.
static void seek_to_unread(struct perf_map *map, FILE *file)
{
	char line[MAX_LINE_LENGTH];
	size_t length = strlen(map->last_line);

	if (fseeko(file, map->position - (off_t)length, SEEK_SET) != 0 ||
	    fread(line, 1, length, file) != length || memcmp(line, map->last_line, length) != 0) {
		map->position = 0;
		*map->last_line = '\0';
		fseeko(file, 0, SEEK_SET);
	}
}

// The rest of a line that is too long is dropped. Returns false at an unfinished last line, and at
// a NUL, so that a huge sparse file costs nothing.
static bool read_line(FILE *file, char ret[MAX_LINE_LENGTH], char ret_tail[MAX_LINE_LENGTH])
{
	if (!fgets(ret, MAX_LINE_LENGTH, file))
		return false;
	for (g_strlcpy(ret_tail, ret, MAX_LINE_LENGTH); !strchr(ret_tail, '\n');) {
		if (strlen(ret_tail) < MAX_LINE_LENGTH - 1 ||
		    !fgets(ret_tail, MAX_LINE_LENGTH, file))
			return false;
	}
	return true;
}

bool perf_map_update(struct perf_map *map, pid_t tid)
{
	FILE *file = map->path || identify_process(map, tid) ? open_map(map, tid) : NULL;
	char line[MAX_LINE_LENGTH], tail[MAX_LINE_LENGTH];
	bool has_read = false;

	if (!file)
		return false;
	for (seek_to_unread(map, file); read_line(file, line, tail); has_read = true) {
		g_strlcpy(map->last_line, tail, sizeof(map->last_line));
		map->position = ftello(file);
		add_line(map, line);
	}
	fclose(file);
	return has_read;
}

const struct location *perf_map_find(const struct perf_map *map, uint64_t address)
{
	const struct code_range *range =
		g_tree_lookup(map->ranges, &(struct code_range){ address, address + 1, NULL });

	return range ? range->function : NULL;
}

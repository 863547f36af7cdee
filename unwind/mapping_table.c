// Reads all of /proc/PID/maps as text, or asks it for single mappings with PROCMAP_QUERY.
//
// The text takes time in proportion to the whole process, so reading it after each of many small
// changes would take quadratic time. Without the query, the start of the text mostly serves: the
// kernel puts new mappings below the older ones.
#include "unwind/mapping_table.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

// This is Linux 6.11's struct procmap_query, which older headers lack.
struct mapping_query {
	uint64_t size;
	uint64_t query_flags;
	uint64_t address;
	uint64_t start;
	uint64_t end;
	uint64_t flags; // The low three bits are the protection.
	uint64_t page_size;
	uint64_t file_offset;
	uint64_t inode;
	uint32_t major_number;
	uint32_t minor_number;
	uint32_t name_size;
	uint32_t build_id_size;
	uint64_t name;
	uint64_t build_id;
};

#define QUERY_MAPPING _IOWR('f', 17, struct mapping_query)
enum { QUERY_IS_SHARED = 0x08, QUERY_COVERING_OR_NEXT = 0x10 };

static bool kernel_lacks_query;

static struct mapping *mapping_in(const GArray *mappings, size_t index)
{
	return &g_array_index(mappings, struct mapping, index);
}

static void append(struct mapping_table *table, struct mapping mapping)
{
	mapping.name = g_string_chunk_insert_const(table->names, mapping.name);
	g_array_append_val(table->mappings, mapping);
}

void mapping_table_init(struct mapping_table *table, const struct mapping_table *model)
{
	table->mappings = g_array_new(false, false, sizeof(struct mapping));
	table->names = g_string_chunk_new(1024);
	table->text = g_strdup(model ? model->text : "");
	for (size_t i = 0; model && i < model->mappings->len; i++)
		append(table, *mapping_in(model->mappings, i));
}

void mapping_table_deinit(struct mapping_table *table)
{
	g_array_unref(table->mappings);
	g_string_chunk_free(table->names);
	g_free(table->text);
}

size_t mapping_table_seek(const struct mapping_table *table, uint64_t address)
{
	size_t low = 0;

	for (size_t high = table->mappings->len; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (mapping_in(table->mappings, middle)->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

// A line is "start-end rwxp offset major:minor inode   name". sscanf would be several times slower.
static struct mapping parse_mapping(char *line)
{
	struct mapping mapping;

	mapping.start = strtoull(line, &line, 16);
	mapping.end = strtoull(line + 1, &line, 16);
	mapping.protection = (line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0) |
			     (line[3] == 'x' ? PROT_EXEC : 0);
	mapping.shared = line[4] == 's';
	mapping.file_offset = strtoull(line + 5, &line, 16);

	unsigned long major_number = strtoul(line, &line, 16);
	unsigned long minor_number = strtoul(line + 1, &line, 16);

	mapping.device = makedev(major_number, minor_number);
	mapping.inode = strtoull(line, &line, 10);
	mapping.name = line + strspn(line, " ");
	return mapping;
}

// Running threads may change the mappings between two reads: the later line wins.
static void drop_overlapped(GArray *mappings, const struct mapping *next)
{
	while (mappings->len > 0 && mapping_in(mappings, mappings->len - 1)->end > next->start)
		g_array_set_size(mappings, mappings->len - 1);
}

enum table_reading mapping_table_read_all(struct mapping_table *table, pid_t tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", tid);
	g_autofree char *text = NULL;

	// A thread that has exited has no mappings.
	if (!g_file_get_contents(path, &text, NULL, NULL) || *text == '\0')
		return TABLE_UNREADABLE;
	if (g_str_equal(text, table->text))
		return TABLE_UNCHANGED;
	g_free(table->text);
	table->text = g_strdup(text);
	g_array_set_size(table->mappings, 0);
	g_string_chunk_clear(table->names);
	for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';

		struct mapping mapping = parse_mapping(line);

		drop_overlapped(table->mappings, &mapping);
		append(table, mapping);
	}
	return TABLE_CHANGED;
}

// Gives the mapping that holds `address` or else the next, or one at UINT64_MAX if there is none.
static bool query(struct mapping_table *table, int fd, uint64_t address, struct mapping *ret)
{
	char name[PATH_MAX] = "";
	struct mapping_query found = {
		.size = sizeof(found),
		.query_flags = QUERY_COVERING_OR_NEXT,
		.address = address,
		.name_size = sizeof(name),
		.name = (uintptr_t)name,
	};

	*ret = (struct mapping){ .start = UINT64_MAX, .end = UINT64_MAX };
	if (syscall(SYS_ioctl, fd, QUERY_MAPPING, &found) != 0) {
		kernel_lacks_query = errno == ENOTTY;
		return errno == ENOENT;
	}
	*ret = (struct mapping){
		.start = found.start,
		.end = found.end,
		.protection = (int)found.flags & (PROT_READ | PROT_WRITE | PROT_EXEC),
		.shared = found.flags & QUERY_IS_SHARED,
		.file_offset = found.file_offset,
		.device = makedev(found.major_number, found.minor_number),
		.inode = found.inode,
		.name = g_string_chunk_insert_const(table->names, name),
	};
	return true;
}

static bool continues_file(const struct mapping *lower, const struct mapping *upper)
{
	return lower->end == upper->start && lower->inode != 0 && lower->inode == upper->inode &&
	       lower->device == upper->device;
}

static bool lies_beyond(const struct mapping *next, uint64_t end, const GArray *found)
{
	return next->start >= end &&
	       (found->len == 0 || !continues_file(mapping_in(found, found->len - 1), next));
}

// Takes `fd`, and lists the mappings from the lowest up to `end`.
static bool read_up_to(struct mapping_table *table, int fd, uint64_t end, GArray *ret)
{
	FILE *file = fdopen(fd, "r");
	g_autofree char *line = NULL;
	size_t capacity = 0;
	bool is_whole = false;

	g_array_set_size(ret, 0);
	for (ssize_t length; !is_whole && (length = getline(&line, &capacity, file)) > 0 &&
			     line[length - 1] == '\n';) {
		line[length - 1] = '\0';

		struct mapping next = parse_mapping(line);

		next.name = g_string_chunk_insert_const(table->names, next.name);
		is_whole = lies_beyond(&next, end, ret);
		drop_overlapped(ret, &next);
		// This may be the rest of a stretch that is being turned into code page by page.
		if (!is_whole || !*next.name)
			g_array_append_val(ret, next);
	}
	fclose(file);
	return is_whole;
}

static bool query_around(struct mapping_table *table, int fd, uint64_t start, uint64_t end,
			 GArray *ret)
{
	struct mapping next;

	for (uint64_t address = start;; address = next.end) {
		if (!query(table, fd, address, &next))
			return false;
		if (lies_beyond(&next, end, ret))
			break;
		// A running thread has just joined two mappings.
		if (ret->len > 0 && next.start < address)
			return false;
		g_array_append_val(ret, next);
	}
	while (ret->len > 0 && mapping_in(ret, 0)->inode != 0 &&
	       query(table, fd, mapping_in(ret, 0)->start - 1, &next) &&
	       continues_file(&next, mapping_in(ret, 0)))
		g_array_prepend_val(ret, next);
	return true;
}

// Puts `found` in the place of all that lies from `start` to `end`, which it may change for that.
static void replace(struct mapping_table *table, uint64_t start, uint64_t end, GArray *found)
{
	GArray *mappings = table->mappings;
	size_t first = mapping_table_seek(table, start);
	size_t past = mapping_table_seek(table, end);

	if (first < mappings->len && mapping_in(mappings, first)->start < start) {
		g_array_prepend_vals(found, mapping_in(mappings, first), 1);
		mapping_in(found, 0)->end = start;
	}
	if (past < mappings->len && mapping_in(mappings, past)->start < end) {
		struct mapping *rest = mapping_in(mappings, past);

		rest->file_offset += rest->inode ? end - rest->start : 0;
		rest->start = end;
	}
	if (past > first)
		g_array_remove_range(mappings, first, past - first);
	g_array_insert_vals(mappings, first, found->data, found->len);
}

bool mapping_table_read_around(struct mapping_table *table, pid_t tid, uint64_t *start,
			       uint64_t *end)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", tid);
	g_autoptr(GArray) found = g_array_new(false, false, sizeof(struct mapping));
	int fd = *start < *end ? open(path, O_RDONLY | O_CLOEXEC) : -1;

	if (fd < 0)
		return false;

	bool answered = !kernel_lacks_query && query_around(table, fd, *start, *end, found);

	if (kernel_lacks_query) {
		answered = read_up_to(table, fd, *end, found);
		*start = 0;
	} else {
		close(fd);
	}
	if (!answered)
		return false;
	if (found->len > 0) {
		*start = MIN(*start, mapping_in(found, 0)->start);
		*end = MAX(*end, mapping_in(found, found->len - 1)->end);
	}
	replace(table, *start, *end, found);
	*table->text = '\0';
	return true;
}

bool mapping_table_assume(struct mapping_table *table, uint64_t start, uint64_t end, int protection)
{
	size_t index = mapping_table_seek(table, start);

	if (!kernel_lacks_query || index == table->mappings->len)
		return false;

	struct mapping part = *mapping_in(table->mappings, index);

	if (part.start > start || part.end < end || part.shared || *part.name)
		return false;

	g_autoptr(GArray) parts = g_array_new(false, false, sizeof(part));

	part.start = start;
	part.end = end;
	part.protection = protection;
	replace(table, start, end, g_array_append_val(parts, part));
	*table->text = '\0';
	return true;
}

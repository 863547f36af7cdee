// Resolves an output's path, refuses one that would do harm, and passes its writes to a backlog.
#include "tracer/command/output/output_file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tracer/base/error.h"

enum { BUFFER_SIZE = 64 * 1024 };

struct output_file {
	struct output_request request;
	struct guard *guard;
	char *path; // This is where it is now, or a standard stream's name.
	int fd;
	FILE *stream; // It is NULL for a directory.
	struct backlog *backlog; // The stream leads here.
	bool owned; // Nothing else writes to this file or directory.
	bool created;
	bool awaits_pid; // `path` is a stand-in until %p is known.
	bool begun;
	GError *failure;
	char buffer[BUFFER_SIZE];
};

static char *expand_path(const char *pattern, pid_t pid)
{
	GString *path = g_string_new(NULL);
	for (const char *c = pattern; *c; c++) {
		if (c[0] != '%' || !c[1] || !strchr("ph%", c[1]))
			g_string_append_c(path, *c);
		else if (*++c == 'p')
			g_string_append_printf(path, "%d", pid);
		else
			g_string_append(path, *c == 'h' ? g_get_host_name() : "%");
	}
	return g_string_free(path, false);
}

static bool depends_on_pid(const char *pattern)
{
	g_autofree char *one = expand_path(pattern, 1);
	g_autofree char *other = expand_path(pattern, 2);
	return strcmp(one, other) != 0;
}

static bool refuse(const struct output_file *output, const char *path, const char *what,
		   GError **error)
{
	return fail(error, "will not write %s to %s: it is %s", output->request.role, path, what);
}

static bool fail_to_write(const struct output_file *output, GError **error)
{
	return fail_errno(error, "cannot write %s to %s", output->request.role,
			  output->awaits_pid ? output->request.path : output->path);
}

static void record_failure(struct output_file *output)
{
	if (!output->failure)
		fail_to_write(output, &output->failure);
}

// Emptying a library would crash every process that has it mapped, perhaps the target.
static bool is_elf_file(const char *path)
{
	FILE *file = fopen(path, "re");
	if (!file)
		return false;
	char magic[SELFMAG];
	bool elf = fread(magic, SELFMAG, 1, file) == 1 && memcmp(magic, ELFMAG, SELFMAG) == 0;
	fclose(file);
	return elf;
}

static bool check_replaceable(const struct output_file *output, const char *path, GError **error)
{
	struct stat file;
	if (stat(path, &file) != 0)
		return true;
	const char *role = guard_find(output->guard, &file);
	if (!role && S_ISREG(file.st_mode) && is_elf_file(path))
		role = "a program or library";
	return !role || refuse(output, path, role, error);
}

// Returns the standard stream that `path` leads to, or -1. Opening it anew would overwrite what
// the program prints there.
static int standard_stream_at(const char *path)
{
	struct stat file, stream;
	if (stat(path, &file) != 0)
		return -1;
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fstat(fd, &stream) == 0 && stream.st_dev == file.st_dev &&
		    stream.st_ino == file.st_ino)
			return fd;
	}
	return -1;
}

// The copy lies above the standard descriptors, even if one of those is closed.
static int duplicate(int fd)
{
	return fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static int open_above_standard(const char *path, int flags)
{
	int fd = open(path, flags | O_CLOEXEC | O_NOCTTY, 0666);
	if (fd < 0 || fd > STDERR_FILENO)
		return fd;
	int copy = duplicate(fd);
	close(fd);
	return copy;
}

static int open_file(struct output_file *output)
{
	int fd = open_above_standard(output->path, O_WRONLY | O_CREAT | O_EXCL);
	output->created = fd >= 0;
	if (fd < 0 && errno == EEXIST && !output->awaits_pid)
		fd = open_above_standard(output->path, O_WRONLY | O_CREAT);
	return fd;
}

static int open_directory(struct output_file *output)
{
	output->created = mkdir(output->path, 0777) == 0;
	if (!output->created && (errno != EEXIST || access(output->path, W_OK) != 0))
		return -1;
	g_autoptr(GDir) entries = g_dir_open(output->path, 0, NULL);
	if (entries && g_dir_read_name(entries)) {
		errno = ENOTEMPTY;
		return -1;
	}
	return open_above_standard(output->path, O_RDONLY | O_DIRECTORY);
}

// Finds output->path, and the standard stream that it stands for or -1.
static bool resolve(struct output_file *output, int *ret_standard, GError **error)
{
	const char *pattern = output->request.path;
	if (!pattern || strcmp(pattern, "-") == 0) {
		*ret_standard = pattern ? STDOUT_FILENO : STDERR_FILENO;
		output->path = g_strdup(pattern ? "standard output" : "standard error");
		return true;
	}
	g_autofree char *directory = g_path_get_dirname(pattern);
	if (depends_on_pid(directory) && !g_str_has_suffix(pattern, "/"))
		return fail(error, "cannot write %s to %s: only the last component may hold %%p",
			    output->request.role, pattern);
	output->awaits_pid = depends_on_pid(pattern);
	// No traced process has our pid, and the same pattern twice gives the same stand-in.
	output->path = expand_path(pattern, -getpid());
	*ret_standard = standard_stream_at(output->path);
	return *ret_standard >= 0 || check_replaceable(output, output->path, error);
}

// Text from several writers may share a stream, and anything may go to a device like /dev/null.
static bool claim(struct output_file *output, bool standard, GError **error)
{
	struct stat file;
	if (fstat(output->fd, &file) != 0)
		return fail_to_write(output, error);
	bool binary = output->request.kind == OUTPUT_BINARY;
	if (binary && output_is_terminal(output))
		return refuse(output, output->path, "a terminal, and the data is binary", error);
	const char *role = guard_find(output->guard, &file);
	if (role)
		return refuse(output, output->path, role, error);
	output->owned = !standard && (S_ISREG(file.st_mode) || S_ISDIR(file.st_mode));
	if (output->owned || (binary && !S_ISCHR(file.st_mode)))
		guard_add(output->guard, &file, output->request.role);
	return true;
}

static bool open_descriptor(struct output_file *output, GError **error)
{
	int standard = -1;
	if (!resolve(output, &standard, error))
		return false;
	bool directory = output->request.kind == OUTPUT_DIRECTORY;
	if (standard >= 0 && directory)
		return refuse(output, output->path, "not a directory; name one with -o", error);
	if (standard >= 0)
		output->fd = duplicate(standard);
	else
		output->fd = directory ? open_directory(output) : open_file(output);
	return output->fd >= 0 ? claim(output, standard >= 0, error) : fail_to_write(output, error);
}

static void empty_file(struct output_file *output)
{
	if (output->owned && output->stream &&
	    (ftruncate(output->fd, 0) != 0 || lseek(output->fd, 0, SEEK_SET) != 0))
		record_failure(output);
}

static void replace_old_contents(struct output_file *output)
{
	if (!output->begun)
		empty_file(output);
	output->begun = true;
}

// This never fails: the backlog keeps the cause of a failure, which stdio would lose.
static ssize_t pass_to_backlog(void *cookie, const char *data, size_t size)
{
	struct output_file *output = cookie;
	replace_old_contents(output);
	if (!output->failure)
		backlog_write(output->backlog, data, size);
	return (ssize_t)size;
}

static void open_stream(struct output_file *output, struct backlogs *backlogs)
{
	output->backlog = backlogs_open(backlogs, output->fd, output->path);
	output->stream =
		fopencookie(output, "w", (cookie_io_functions_t){ .write = pass_to_backlog });
	setvbuf(output->stream, output->buffer, _IOFBF, sizeof(output->buffer));
}

struct output_file *output_open(const struct output_request *request, struct guard *guard,
				struct backlogs *backlogs, GError **error)
{
	struct output_file *output = g_new0(struct output_file, 1);
	output->request = *request;
	output->guard = guard;
	output->fd = -1;
	if (!open_descriptor(output, error)) {
		output_destroy(output);
		return NULL;
	}
	if (request->kind != OUTPUT_DIRECTORY)
		open_stream(output, backlogs);
	return output;
}

void output_destroy(struct output_file *output)
{
	if (!output)
		return;
	if (output->stream) {
		if (!output->begun)
			__fpurge(output->stream);
		fclose(output->stream);
	}
	if (output->fd >= 0)
		close(output->fd);
	if (output->created && !output->begun)
		remove(output->path);
	g_clear_error(&output->failure);
	g_free(output->path);
	g_free(output);
}

static void take_final_name(struct output_file *output, pid_t pid)
{
	g_autofree char *path = expand_path(output->request.path, pid);
	if (output->failure || !check_replaceable(output, path, &output->failure))
		return;
	if (rename(output->path, path) != 0) {
		record_failure(output);
		return;
	}
	g_free(output->path);
	output->path = g_steal_pointer(&path);
	output->awaits_pid = false;
}

void output_begin(struct output_file *output, pid_t pid)
{
	if (output->awaits_pid)
		take_final_name(output, pid);
	replace_old_contents(output);
}

FILE *output_stream(const struct output_file *output)
{
	return output->stream;
}

int output_directory(const struct output_file *output)
{
	return output->fd;
}

bool output_is_terminal(const struct output_file *output)
{
	return isatty(output->fd);
}

unsigned output_columns(const struct output_file *output)
{
	struct winsize size;
	return ioctl(output->fd, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

const char *output_path(const struct output_file *output)
{
	return output->owned ? output->path : NULL;
}

void output_rewind(struct output_file *output)
{
	fflush(output->stream);
	empty_file(output);
}

static bool check_failure(const struct output_file *output, GError **error)
{
	if (output->failure)
		g_propagate_error(error, g_error_copy(output->failure));
	return !output->failure;
}

bool output_flush(struct output_file *output, GError **error)
{
	if (!output->stream)
		return check_failure(output, error);
	// The lock also covers what pass_to_backlog() changes on behalf of another thread.
	flockfile(output->stream);
	if (output->begun)
		fflush(output->stream);
	errno = backlog_error(output->backlog);
	if (output->begun && errno)
		record_failure(output);
	bool ok = check_failure(output, error);
	funlockfile(output->stream);
	return ok;
}

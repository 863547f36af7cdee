// Reads and parses the files of /proc.
#include "tracer/base/procfs.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/utsname.h>

static char *proc_path(pid_t tid, const char *name)
{
	return g_strdup_printf("/proc/%d/%s", tid, name);
}

int proc_open(pid_t tid, const char *name, int flags)
{
	g_autofree char *path = proc_path(tid, name);
	return open(path, flags | O_CLOEXEC);
}

// Files of /proc have no size, and g_file_get_contents() takes twice the system calls for those.
char *proc_read(pid_t tid, const char *name, size_t *ret_size)
{
	GString *text = g_string_new(NULL);
	int fd = proc_open(tid, name, O_RDONLY);
	for (ssize_t count = fd >= 0; count > 0;) {
		char part[4096];
		count = read(fd, part, sizeof(part));
		if (count < 0)
			g_string_truncate(text, 0);
		else
			g_string_append_len(text, part, count);
	}
	if (fd >= 0)
		close(fd);
	if (ret_size)
		*ret_size = text->len;
	return g_string_free(text, false);
}

char *proc_read_link(pid_t tid, const char *name)
{
	g_autofree char *path = proc_path(tid, name);
	return g_file_read_link(path, NULL);
}

char *proc_thread_name(pid_t tid)
{
	size_t size = 0;
	char *name = proc_read(tid, "comm", &size);
	name[size ? size - 1 : 0] = '\0';
	return name;
}

const char *status_line(const char *status, const char *field)
{
	g_autofree char *label = g_strdup_printf("\n%s:\t", field);
	const char *line = strstr(status, label);
	return line ? line + strlen(label) : NULL;
}

uint64_t status_number(const char *status, const char *field, unsigned base)
{
	const char *line = status_line(status, field);
	if (!line)
		return 0;
	const char *last_tab = memrchr(line - 1, '\t', strcspn(line, "\n") + 1);
	return g_ascii_strtoull(last_tab + 1, NULL, base);
}

char status_state(const char *status)
{
	const char *line = status_line(status, "State");
	return line ? *line : 'X';
}

bool proc_is_zombie(pid_t tid)
{
	g_autofree char *status = proc_read(tid, "status", NULL);
	return status_state(status) == 'Z';
}

bool proc_is_traced_by_us(pid_t tid)
{
	g_autofree char *status = proc_read(tid, "status", NULL);
	return status_number(status, "TracerPid", 10) == (uint64_t)gettid();
}

// The line lists our id in each namespace, from that of /proc inwards.
bool proc_is_ours(void)
{
	g_autofree char *status = NULL;
	g_autofree char *expected = g_strdup_printf("%d\n", getpid());
	if (!g_file_get_contents("/proc/self/status", &status, NULL, NULL))
		return false;
	const char *ids = status_line(status, "NSpid") ?: status_line(status, "Pid");
	return ids && g_str_has_prefix(ids, expected);
}

bool proc_is_kernel_worker(pid_t tid)
{
	enum { IO_WORKER = 0x10, USER_WORKER = 0x4000, FLAGS_FIELD = 7 };
	g_autofree char *stat = proc_read(tid, "stat", NULL);
	g_auto(GStrv) fields = g_strsplit(strrchr(stat, ')') ?: "", " ", FLAGS_FIELD + 2);
	if (g_strv_length(fields) <= FLAGS_FIELD ||
	    !(g_ascii_strtoull(fields[FLAGS_FIELD], NULL, 10) & (IO_WORKER | USER_WORKER)))
		return false;
	// Before Linux 5.12 there are no such threads, and the flags have other meanings.
	struct utsname system;
	return uname(&system) != 0 || strverscmp(system.release, "5.12") >= 0;
}

bool proc_has_signal(pid_t tid, const char *field, int signal)
{
	g_autofree char *status = proc_read(tid, "status", NULL);
	return status_number(status, field, 16) & signal_bit(signal);
}

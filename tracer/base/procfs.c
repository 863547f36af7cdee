#include "tracer/base/procfs.h"

#include <fcntl.h>
#include <glib.h>

static char *proc_path(pid_t tid, const char *name)
{
	return g_strdup_printf("/proc/%d/%s", tid, name);
}

int proc_open(pid_t tid, const char *name, int flags)
{
	g_autofree char *path = proc_path(tid, name);
	return open(path, flags | O_CLOEXEC);
}

char *proc_read(pid_t tid, const char *name, size_t *ret_size)
{
	g_autofree char *path = proc_path(tid, name);
	char *text;
	return g_file_get_contents(path, &text, ret_size, NULL) ? text : g_strdup("");
}

char *proc_thread_name(pid_t tid)
{
	size_t size = 0;
	char *name = proc_read(tid, "comm", &size);
	name[size ? size - 1 : 0] = '\0';
	return name;
}

static const char *status_line(const char *status, const char *field)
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

bool proc_has_signal(pid_t tid, const char *field, int signal)
{
	g_autofree char *status = proc_read(tid, "status", NULL);
	return status_number(status, field, 16) & signal_bit(signal);
}

// Seizes every thread of a running process, or says why that cannot be done.
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/supervisor/breakpoints/inward_jumps.h"
#include "tracer/supervisor/control/program.h"
#include "tracer/supervisor/control/space_life.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/registry.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

enum { MAX_TRIES = 5, RETRY_DELAY = 2000 };

static char *why_denied(pid_t pid, const char *status)
{
	uint64_t tracer = status_number(status, "TracerPid", 10),
		 owner = status_number(status, "Uid", 10);
	g_autofree char *memory = g_strdup_printf("/proc/%d/mem", pid);
	g_autofree char *scope = NULL;
	struct stat file;
	if (tracer)
		return g_strdup_printf("it is already traced by process %" G_GUINT64_FORMAT
				       "; end that debugger or tracer first",
				       tracer);
	if (!strstr(status, "\nVmSize:"))
		return g_strdup("it is a kernel thread, which has no heap");
	if (geteuid() != 0 && owner != geteuid())
		return g_strdup("no permission, because it belongs to another user; run as that "
				"user or as root");
	if (geteuid() != 0 && stat(memory, &file) == 0 && file.st_uid != owner)
		return g_strdup("no permission, because it is not dumpable (it changed user, or "
				"asked for that); run as root");
	if (g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &scope, NULL, NULL) &&
	    *scope != '0')
		return g_strdup("no permission, because Yama restricts ptrace; run as root, or "
				"'sysctl kernel.yama.ptrace_scope=0'");
	return g_strdup(
		"no permission; this needs CAP_SYS_PTRACE (in a container, --cap-add=SYS_PTRACE)");
}

// Returns NULL if the thread is now ours, or needs no seizing. Otherwise the cause. A refusal may
// be for a passing reason that /proc no longer shows, or not yet: the thread's exit, or another's
// detach.
static char *seize(struct space *space, pid_t tid)
{
	if (proc_is_kernel_worker(tid))
		return NULL;
	for (int tries = 1; !thread_seize(tid); tries++) {
		g_autofree char *status = proc_read(tid, "status", NULL);
		// One that a seized thread has just created is ours already.
		if (strchr("ZX", status_state(status)) ||
		    status_number(status, "TracerPid", 10) == (uint64_t)getpid())
			return NULL;
		if (tries == MAX_TRIES)
			return why_denied(tid, status);
		g_usleep(RETRY_DELAY);
	}
	thread_create(space->supervisor, space, tid, space->pid);
	return NULL;
}

// Threads that are not yet seized may create more, so this goes round until it finds none.
static char *seize_all(struct space *space)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task", space->pid);
	g_autoptr(GHashTable) tried = g_hash_table_new(NULL, NULL);
	for (bool found = true; found;) {
		g_autoptr(GDir) tasks = g_dir_open(path, 0, NULL);
		found = false;
		for (const char *name; tasks && (name = g_dir_read_name(tasks));) {
			pid_t tid = (pid_t)g_ascii_strtoll(name, NULL, 10);
			if (!g_hash_table_add(tried, GINT_TO_POINTER(tid)) ||
			    thread_find(space->supervisor, tid))
				continue;
			size_t before = space->threads->len;
			char *cause = seize(space, tid);
			if (cause)
				return cause;
			// One that has died unseized may have left a child behind.
			g_autofree char *status = space->threads->len > before
							  ? NULL
							  : proc_read(tid, "status", NULL);
			found |= !status || !status_number(status, "TracerPid", 10);
		}
	}
	return space->threads->len ? NULL : g_strdup("it has already exited");
}

bool attach_seize_latecomers(struct space *space)
{
	size_t known = space->threads->len;
	g_free(seize_all(space));
	for (size_t i = known; i < space->threads->len; i++)
		thread_interrupt(space->threads->pdata[i]);
	return space->threads->len > known;
}

// Reading the modules' symbols and code is much of the work of an attach, and the process can run
// meanwhile. What is learnt is kept by module, so a copy of the space serves.
static void survey_ahead(const struct space *space)
{
	struct space ahead = *space;
	ahead.memory_fd = space_open_memory(space);
	if (ahead.memory_fd < 0)
		return;
	ahead.maps = maps_create(space->supervisor->modules);
	maps_refresh(ahead.maps, space_live_tid(space), ahead.memory_fd, NULL);
	size_t count;
	const struct image *const *images = maps_images(ahead.maps, &count);
	for (size_t i = 0; i < count; i++) {
		registry_module(&ahead, images[i]->module);
		if (space->supervisor->options->mode == MODE_BREAKPOINT_ONLY)
			search_inward_jumps_ahead(&ahead, images[i]);
	}
	maps_destroy(ahead.maps);
	close(ahead.memory_fd);
}

void program_attach(struct supervisor *supervisor)
{
	g_autofree char *status = proc_read(supervisor->options->attach, "status", NULL);
	pid_t pid = (pid_t)status_number(status, "Tgid", 10);
	if (!pid || pid == getpid() || pid == getppid()) {
		program_refuse(supervisor, "no such process");
		return;
	}
	supervisor->program->pid = pid;
	struct space *space = space_create(supervisor, pid, ORIGIN_ATTACH, NULL);
	g_autofree char *cause = seize_all(space);
	if (cause)
		program_refuse(supervisor, cause);
	else
		survey_ahead(space);
	if (space->threads->len)
		space_request(space, cause ? JOB_DETACH : JOB_INSTALL);
	else
		space_end(space, END_DETACHED, 0);
}

// All threads are seized, because any of them could unmap the code that an injection borrows.
bool attach_briefly(struct supervisor *supervisor, pid_t pid, unsigned jobs)
{
	struct space *space = space_create(supervisor, pid, ORIGIN_ATTACH, NULL);
	space->unwanted = true;
	g_autofree char *cause = seize_all(space);
	if (!space->threads->len) {
		space_end(space, END_DETACHED, 0);
		return false;
	}
	bool is_ready = !cause && space_open(space) &&
			maps_refresh(space->maps, space_live_tid(space), space->memory_fd, NULL);
	space_request(space, JOB_DETACH | (is_ready ? jobs : 0));
	return is_ready;
}

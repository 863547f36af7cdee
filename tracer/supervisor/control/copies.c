// Makes, kills and reaps the copies of processes.
#include "tracer/supervisor/control/copies.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracer/supervisor/control/copy_safety.h"
#include "tracer/supervisor/control/program.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/inject.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"
#include "tracer/supervisor/process/uplink.h"

// In microseconds. A command that is stopped must not keep a copy's memory taken for ever.
enum { LIFETIME = 60 * G_USEC_PER_SEC, LIFETIME_PER_MIB = 20000, PATIENCE = 10 * G_USEC_PER_SEC };
enum { DEATH_POLL = 2000 };

static struct copy *copy_at(const struct supervisor *supervisor, guint index)
{
	return &g_array_index(supervisor->copies, struct copy, index);
}

void copy_prepare(struct space *space)
{
	const struct supervisor *supervisor = space->supervisor;
	uint64_t promised = 0;
	for (guint i = 0; i < supervisor->copies->len; i++)
		promised += copy_at(supervisor, i)->cost;
	FOR_EACH_SPACE (other, supervisor) {
		promised += other == space ? 0 : other->copy_cost;
	}
	space->copy_cost = space->copies_differ ? 0 : copy_cost(space, promised);
}

static struct thread *frozen_thread_of(const struct space *space, pid_t tgid)
{
	FOR_EACH_THREAD (thread, space) {
		if (thread->state == THREAD_FROZEN && thread->tgid == tgid)
			return thread;
	}
	return NULL;
}

static void set_state(struct copy *copy, int state, int64_t duration)
{
	copy->state = state;
	copy->deadline = g_get_monotonic_time() + duration;
}

// While we trace it, its id cannot have gone to another process.
static void kill_copy(struct supervisor *supervisor, struct copy *copy)
{
	if (copy->state != COPY_IN_USE)
		return;
	if (proc_is_traced_by_us(copy->pid))
		kill(copy->pid, SIGKILL);
	set_state(copy, COPY_DYING, PATIENCE);
	wake_at(supervisor, 0);
}

static struct copy *fork_copy(struct thread *worker, uint64_t cost)
{
	struct space *space = worker->space;
	struct supervisor *supervisor = space->supervisor;
	struct copy copy = { .parent = worker->tgid, .cost = cost };
	INJECTION(injection, worker);
	if (!injection_allow_any_call(&injection, false))
		return NULL;
	copy.inner_pid = (pid_t)inject_fork(&injection);
	copy.pid = injection.child;
	if (!copy.pid)
		return NULL;
	set_state(&copy, COPY_IN_USE, LIFETIME + (int64_t)(cost >> 20) * LIFETIME_PER_MIB);
	g_array_append_val(supervisor->copies, copy);
	wake_at(supervisor, copy.deadline);
	return copy_at(supervisor, supervisor->copies->len - 1);
}

// Should memory run out after all, the kernel takes the copy first.
static void offer_to_oom_killer(pid_t pid)
{
	int fd = proc_open(pid, "oom_score_adj", O_WRONLY);
	if (fd < 0)
		return;
	(void)!write(fd, "1000", strlen("1000"));
	close(fd);
}

bool copy_make(struct space *space, const GArray *mappings, int pagemap, struct copy_files *ret)
{
	uint64_t cost = space->copy_cost;
	struct thread *worker = frozen_thread_of(space, space->pid);
	space->copy_cost = 0;
	if (!cost || !worker || !forks_into_own_namespace(worker->tid) ||
	    !shared_memory_is_plain(space, mappings, pagemap))
		return false;
	struct copy *copy = fork_copy(worker, cost);
	if (!copy)
		return false;
	offer_to_oom_killer(copy->pid);
	*ret = (struct copy_files){ copy->pid, proc_open(copy->pid, "mem", O_RDONLY),
				    proc_open(copy->pid, "pagemap", O_RDONLY) };
	if (copy->inner_pid > 0 && ret->memory >= 0 && ret->pagemap >= 0 &&
	    missing_memory_is_plain(space, mappings, pagemap, ret->pagemap)) {
		copy->number = ++space->supervisor->copies_sent;
		return true;
	}
	space->copies_differ = true;
	close(ret->memory);
	close(ret->pagemap);
	kill_copy(space->supervisor, copy);
	return false;
}

void copies_drop_oldest(struct supervisor *supervisor)
{
	supervisor->copies_dropped++;
	for (guint i = 0; i < supervisor->copies->len; i++) {
		if (copy_at(supervisor, i)->number == supervisor->copies_dropped)
			kill_copy(supervisor, copy_at(supervisor, i));
	}
}

// A process that has been let go is seized again, for as long as the one call takes.
static bool ask_parent_to_reap(struct supervisor *supervisor, const struct copy *copy)
{
	FOR_EACH_SPACE (space, supervisor) {
		if (space->pid == copy->parent) {
			space_request(space, JOB_REAP);
			return true;
		}
	}
	return attach_briefly(supervisor, copy->parent, JOB_REAP);
}

// Returns false once there is nothing more to do for the copy.
static bool advance(struct supervisor *supervisor, struct copy *copy)
{
	bool is_late = g_get_monotonic_time() >= copy->deadline;
	if (copy->state == COPY_IN_USE && (is_late || supervisor->uplink->closed))
		kill_copy(supervisor, copy);
	else if (is_late)
		return false;
	if (copy->state == COPY_IN_USE) {
		wake_at(supervisor, copy->deadline);
		return true;
	}
	wake_at(supervisor, g_get_monotonic_time() + DEATH_POLL);
	// If its parent has died, it has gone to a process that reaps all that comes.
	g_autofree char *status = proc_read(copy->pid, "status", NULL);
	if (status_number(status, "PPid", 10) != (uint64_t)copy->parent)
		return false;
	// A job would thaw a process that waits for the others of its report.
	if (copy->state == COPY_DEAD || supervisor->report_deadline ||
	    status_state(status) != 'Z' || status_number(status, "TracerPid", 10))
		return true;
	set_state(copy, COPY_DEAD, PATIENCE);
	return ask_parent_to_reap(supervisor, copy);
}

void copies_advance(struct supervisor *supervisor)
{
	for (guint i = supervisor->copies->len; i--;) {
		if (!advance(supervisor, copy_at(supervisor, i)))
			g_array_remove_index(supervisor->copies, i);
	}
}

void copies_reap(struct space *space)
{
	struct supervisor *supervisor = space->supervisor;
	for (guint i = supervisor->copies->len; i--;) {
		const struct copy *copy = copy_at(supervisor, i);
		struct thread *worker = frozen_thread_of(space, copy->parent);
		if (copy->state != COPY_DEAD || !worker)
			continue;
		INJECTION(injection, worker);
		if (copy->inner_pid > 0 && injection_allow_any_call(&injection, false))
			inject(&injection, SYS_wait4, copy->inner_pid, 0, WNOHANG | __WCLONE);
		g_array_remove_index(supervisor->copies, i);
	}
}

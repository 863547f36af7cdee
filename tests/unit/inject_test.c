// Injects system calls into the leader of a threaded process, alive and just killed.
#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracer/supervisor/control/space_life.h"
#include "tracer/supervisor/process/inject.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

static void *report_and_sleep(void *fd)
{
	pid_t tid = gettid();
	g_assert_cmpint(write(*(int *)fd, &tid, sizeof(tid)), ==, sizeof(tid));
	pause();
	return NULL;
}

static pid_t start_threaded_child(pid_t *ret_other)
{
	int ends[2];
	g_assert_no_errno(pipe(ends));
	pid_t child = fork();
	if (child == 0) {
		pthread_create(&(pthread_t){ 0 }, NULL, report_and_sleep, &ends[1]);
		pause();
	}
	g_assert_cmpint(read(ends[0], ret_other, sizeof(*ret_other)), ==, sizeof(*ret_other));
	return child;
}

// Leaves the status to be collected again.
static void await_stop(pid_t tid)
{
	g_assert_no_errno(waitid(P_PID, tid, &(siginfo_t){ 0 }, WSTOPPED | WNOWAIT | __WALL));
}

static struct thread *stop_leader(struct supervisor *supervisor, pid_t pid)
{
	struct space *space = space_create(supervisor, pid, ORIGIN_ATTACH, NULL);
	struct thread *leader = thread_create(supervisor, space, pid, pid);
	space->vetted_filters = UINT64_MAX;
	g_assert_true(thread_seize(pid) && space_open(space));
	thread_interrupt(leader);
	g_assert_cmpint(waitpid(pid, NULL, __WALL), ==, pid);
	g_assert_true(thread_fetch_registers(leader));
	g_assert_true(maps_refresh(space->maps, pid, space->memory_fd, NULL));
	return leader;
}

// The injection resumes the leader from its exit stop, and its death is then not reported while the
// other thread is held in its own.
static void test_killed_leader(void)
{
	// Nothing ever releases a supervisor.
	static struct supervisor supervisor;
	supervisor.modules = module_cache_create();
	supervisor.threads = g_hash_table_new(NULL, NULL);
	supervisor.spaces = g_ptr_array_new();
	supervisor.deferred = g_array_new(false, false, sizeof(struct wait_result));
	pid_t other, pid = start_threaded_child(&other);
	g_assert_true(thread_seize(other));
	INJECTION(injection, stop_leader(&supervisor, pid));
	g_assert_cmpint(inject(&injection, SYS_getpid, 0), ==, pid);

	kill(pid, SIGKILL);
	await_stop(pid);
	await_stop(other);
	g_assert_cmpint(inject(&injection, SYS_getpid, 0), ==, -ESRCH);
	g_assert_true(injection.lost);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/inject/killed-leader", test_killed_leader);
	return g_test_run();
}

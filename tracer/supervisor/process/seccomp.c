// Tries the agent's system calls under a seccomp filter, in a child of the supervisor.
#include "tracer/supervisor/process/seccomp.h"

#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracer/base/error.h"
#include "tracer/base/procfs.h"
#include "tracer/supervisor/process/await.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

enum { TRIAL_SECONDS = 1 }; // A filter can pass a call to a listener that never answers.

// Each includes those before it.
enum needs {
	TO_RUN, // The agent's own calls.
	TO_GROW, // Those that we inject later.
	TO_INSTALL,
};

// A call whose result is ignored here may fail, but must not kill.
static bool try_calls(enum needs needs)
{
	const size_t page = HEAP_PAGE_SIZE;
	uint32_t word = 0;
	if (syscall(SYS_futex, &word, FUTEX_WAKE, 1) < 0 ||
	    syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1) < 0)
		return false;
	syscall(SYS_futex, &word, FUTEX_WAIT, 1, NULL);
	if (needs == TO_RUN)
		return true;
	void *memory = mmap(NULL, page, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_NORESERVE | MAP_ANONYMOUS, -1, 0);
	madvise(memory, page, MADV_WIPEONFORK);
	syscall(SYS_mremap, memory, page, page, 0);
	munmap(memory, page);
	if (needs == TO_GROW || memory == MAP_FAILED)
		return memory != MAP_FAILED;
	int fd = memfd_create("", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	return gettid() > 0 &&
	       mmap(NULL, page, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED &&
	       close(fd) == 0;
}

// Without a `filter`, tries the ones that we have ourselves. One that is malformed restricts
// nothing.
static bool passes_trial(const struct sock_fprog *filter, enum needs needs)
{
	bool *passed = mmap(NULL, sizeof(*passed), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (passed == MAP_FAILED)
		return false;
	pid_t child = fork();
	if (child == 0) {
		limit_lifetime(TRIAL_SECONDS);
		prctl(PR_SET_DUMPABLE, 0);
		prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
		if (filter)
			prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter);
		*passed = try_calls(needs);
		syscall(SYS_exit_group, 0);
		__builtin_trap();
	}
	bool result = child > 0 && waitpid(child, NULL, 0) == child && *passed;
	munmap(passed, sizeof(*passed));
	return result;
}

uint64_t seccomp_filter_count(const char *status)
{
	return status_number(status, "Seccomp", 10) == SECCOMP_MODE_STRICT
		       ? UINT64_MAX
		       : status_number(status, "Seccomp_filters", 10);
}

// Our own filters never change.
static const char *own_status(void)
{
	static const char *status;
	status = status ?: proc_read(getpid(), "status", NULL);
	return status;
}

uint64_t seccomp_own_filter_count(void)
{
	return seccomp_filter_count(own_status());
}

bool new_filter_allows_agent(const struct thread *thread, uint64_t program)
{
	struct space *space = thread->space;
	struct sock_fprog filter = { 0 };
	struct sock_filter rules[BPF_MAXINSNS];
	space_read(space, program, &filter, sizeof(filter));
	size_t size = filter.len * sizeof(*rules);
	if (!size || size > sizeof(rules) ||
	    space_read(space, (uintptr_t)filter.filter, rules, size) != size)
		return true;
	filter.filter = rules;
	bool allows_growth = passes_trial(&filter, TO_GROW);
	g_autofree char *status = proc_read(thread->tid, "status", NULL);
	if (allows_growth && seccomp_filter_count(status) == space->vetted_filters)
		space->vetted_filters++;
	// Root can suspend the filter for what it injects, unless it is under a filter itself.
	return allows_growth ||
	       (geteuid() == 0 && !seccomp_own_filter_count() && passes_trial(&filter, TO_RUN));
}

enum verdict_on_filter { ALLOWS, FORBIDS, UNKNOWN };

// Only a privileged tracer may read filters.
static enum verdict_on_filter read_and_try(pid_t tid)
{
	struct sock_filter rules[BPF_MAXINSNS];
	for (long index = 0;; index++) {
		long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, rules);
		if (length < 0)
			return index ? ALLOWS : UNKNOWN;
		if (!passes_trial(&(struct sock_fprog){ length, rules }, TO_INSTALL))
			return FORBIDS;
	}
}

// A trial costs a fork, which is too much for each exec in a container.
static enum verdict_on_filter judge_own_filters(void)
{
	static bool have_passed;
	have_passed = have_passed || passes_trial(NULL, TO_INSTALL);
	return have_passed ? ALLOWS : FORBIDS;
}

static enum verdict_on_filter judge(struct thread *thread)
{
	const char *status = thread_status(thread);
	uint64_t mode = status_number(status, "Seccomp", 10);
	if (mode != SECCOMP_MODE_FILTER)
		return mode == SECCOMP_MODE_DISABLED ? ALLOWS : FORBIDS;
	bool are_ours = status_number(own_status(), "Seccomp", 10) == mode &&
			seccomp_filter_count(status) == seccomp_own_filter_count();
	return are_ours ? judge_own_filters() : read_and_try(thread->tid);
}

bool seccomp_allows_agent(struct thread *thread, GError **error)
{
	enum verdict_on_filter verdict = judge(thread);
	if (verdict == FORBIDS)
		return fail(error, "its seccomp filter forbids the agent's system calls");
	if (verdict == UNKNOWN && !thread->space->supervisor->options->force)
		return fail(error, "its seccomp filter might forbid the agent's system calls, and "
				   "only root can check that (--force takes the risk)");
	thread->space->vetted_filters = seccomp_filter_count(thread_status(thread));
	return true;
}

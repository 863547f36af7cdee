#include "tracer/supervisor/process/inject.h"

#include <errno.h>
#include <linux/rseq.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tracer/base/procfs.h"
#include "tracer/supervisor/process/seccomp.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

enum { ZOMBIE_POLL_NANOSECONDS = 20000000 };

static uint64_t search_mapping(const struct space *space, const struct mapping *mapping)
{
	uint8_t bytes[4096];
	for (uint64_t at = mapping->start; at < mapping->end; at += sizeof(bytes)) {
		const uint8_t *found = memmem(bytes, space_read(space, at, bytes, sizeof(bytes)),
					      "\x0f\x05", SYSCALL_LENGTH);
		if (found)
			return at + (found - bytes);
	}
	return 0;
}

// From the top down: the vdso and the loader are there, and they stay.
uint64_t find_syscall_instruction(struct space *space)
{
	if ((uint16_t)space_peek(space, space->syscall_instruction) == SYSCALL_OPCODE)
		return space->syscall_instruction;
	size_t count;
	const struct mapping *mappings = layout_mappings(space->layout, &count);
	space->syscall_instruction = 0;
	while (count-- && !space->syscall_instruction) {
		if (mappings[count].protection == (PROT_READ | PROT_EXEC))
			space->syscall_instruction = search_mapping(space, &mappings[count]);
	}
	return space->syscall_instruction;
}

// False if none came in time.
static bool await_sigchld(void)
{
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	return sigtimedwait(&child, NULL,
			    &(struct timespec){ .tv_nsec = ZOMBIE_POLL_NANOSECONDS }) > 0;
}

// False if it has died unreported, as a killed leader does until its threads have been let go.
static bool await_thread(struct supervisor *supervisor, struct wait_result *result)
{
	// The signal that this takes may have been meant for the main loop.
	wake_at(supervisor, 0);
	pid_t found;
	while (!(found = waitpid(result->tid, &result->status, __WALL | WNOHANG))) {
		if (!await_sigchld() && proc_is_zombie(result->tid))
			return false;
	}
	return found > 0;
}

// Runs the thread to a system call stop, or to a PTRACE_EVENT_STOP. Only SIGSTOP can come between.
static bool run_to(struct injection *injection, bool event_stop)
{
	struct thread *thread = injection->thread;
	for (long signal = 0; !injection->lost;) {
		if (event_stop)
			thread_interrupt(thread);
		ptrace(PTRACE_SYSCALL, thread->tid, 0, signal);
		struct wait_result result = { thread->tid, 0 };
		if (!await_thread(thread->space->supervisor, &result))
			break;
		int event = result.status >> 16;
		if (!WIFSTOPPED(result.status) || (event && event != PTRACE_EVENT_STOP)) {
			g_array_append_val(thread->space->supervisor->deferred, result);
			break;
		}
		if (event)
			thread->group_stopped = WSTOPSIG(result.status) != SIGTRAP;
		if (event_stop ? event : WSTOPSIG(result.status) == SYSCALL_STOP)
			return true;
		signal = !event && WSTOPSIG(result.status) == SIGSTOP ? SIGSTOP : 0;
	}
	injection->lost = true;
	return false;
}

// The kernel would have aborted a restartable sequence at this stop, but will not once it has seen
// the thread at our system call instead.
static void abort_restartable_sequence(struct thread *thread)
{
	struct __ptrace_rseq_configuration area = { 0 };
	struct rseq_cs sequence;
	ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof(area), &area);
	if (!area.rseq_abi_pointer)
		return;
	uint64_t address =
		space_peek(thread->space, area.rseq_abi_pointer + offsetof(struct rseq, rseq_cs));
	if (space_read(thread->space, address, &sequence, sizeof(sequence)) == sizeof(sequence) &&
	    thread->regs.rip - sequence.start_ip < sequence.post_commit_offset)
		thread_set_pc(thread, sequence.abort_ip);
}

static bool begin(struct injection *injection)
{
	struct thread *thread = injection->thread;
	injection->suspends_seccomp =
		seccomp_filter_count(thread->tid) > thread->space->vetted_filters;
	if (injection->suspends_seccomp && !thread_suspend_seccomp(thread, true) &&
	    !thread->space->supervisor->options->force)
		return false;
	abort_restartable_sequence(thread);
	injection->mask = thread_mask(thread);
	thread_set_mask(thread, UINT64_MAX);
	injection->began = true;
	return true;
}

long inject_call(struct injection *injection, long number, const uint64_t arguments[6])
{
	struct thread *thread = injection->thread;
	struct user_regs_struct regs = thread->regs;
	regs.rip = find_syscall_instruction(thread->space);
	if (!regs.rip || injection->lost)
		return -ESRCH;
	if (!injection->began && !begin(injection))
		return -EPERM;
	regs.orig_rax = -1;
	regs.rax = number;
	regs.rdi = arguments[0];
	regs.rsi = arguments[1];
	regs.rdx = arguments[2];
	regs.r10 = arguments[3];
	regs.r8 = arguments[4];
	regs.r9 = arguments[5];
	injection->lost = ptrace(PTRACE_SETREGS, thread->tid, 0, &regs) != 0;
	for (int stops = 0; stops < 2; stops++)
		run_to(injection, false);
	if (injection->lost || ptrace(PTRACE_GETREGS, thread->tid, 0, &regs) != 0)
		return -ESRCH;
	return (long)regs.rax;
}

bool inject_map(struct injection *injection, uint64_t address, uint64_t size, int protection,
		int flags, long fd)
{
	flags |= MAP_FIXED_NOREPLACE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);
	long result = inject(injection, SYS_mmap, address, size, protection, flags, fd);
	errno = result < 0 ? (int)-result : EEXIST;
	return result == (long)address;
}

bool inject_widen(struct injection *injection, uint64_t address, uint64_t *window, uint64_t size)
{
	if (size > *window &&
	    inject(injection, SYS_mremap, address, *window, size) == (long)address)
		*window = size;
	return size <= *window;
}

// Only from a PTRACE_EVENT_STOP does the kernel restart the program's own interrupted call.
void injection_end(struct injection *injection)
{
	struct thread *thread = injection->thread;
	if (!injection->began || !run_to(injection, true))
		return;
	ptrace(PTRACE_SETREGS, thread->tid, 0, &thread->regs);
	thread_set_mask(thread, injection->mask);
	if (injection->suspends_seccomp)
		thread_suspend_seccomp(thread, false);
	injection->began = false;
}

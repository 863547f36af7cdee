// Runs system calls in a stopped thread, from a stub that would restore the thread by itself.
#include "tracer/supervisor/process/inject.h"

#include <errno.h>
#include <linux/rseq.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tracer/supervisor/process/await.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/seccomp.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"
#include "unwind/unwind_rule.h"

// These are the stub and the frame that it pops. We stop the thread before its second instruction;
// the rest runs only if we have died or lost the thread.
__asm__(".pushsection .rodata\n"
	"injection_stub:\n"
	"	syscall\n"
	"	pop %rax; pop %rdi; pop %rsi; pop %rdx; pop %r10\n"
	"	syscall\n"
	"	pop %rax\n"
	"	pop %rax; pop %rdi; pop %rsi; pop %rdx; pop %r10; pop %r8; pop %r9; pop %rcx; pop "
	"%r11\n"
	"	ret $128\n"
	".org injection_stub + " G_STRINGIFY(INJECTION_STUB_SIZE) "\n"
								  ".popsection");
extern const uint8_t injection_stub[INJECTION_STUB_SIZE] __attribute__((visibility("hidden")));

static uint64_t room_after_code(const struct space *space, const struct mapping *mapping)
{
	uint64_t page = mapping->end - HEAP_PAGE_SIZE, site = mapping->end - INJECTION_STUB_SIZE;
	const struct image *image = maps_image_at(space->maps, page);
	if (!image || !(mapping->protection & PROT_EXEC) || mapping->shared)
		return 0;
	uint64_t end = module_code_end(image->module, page - image->bias);
	return end && end + image->bias <= site ? site : 0;
}

// The stub borrows the unused end of a page of code: the vdso's if possible, since that stays.
static uint64_t find_site(struct space *space)
{
	const struct mapping *known = maps_mapping_at(space->maps, space->injection_site);
	if (known && mapping_is_vdso(known))
		return space->injection_site;
	size_t count;
	const struct mapping *mappings = maps_mappings(space->maps, &count);
	uint64_t site = 0;
	while (count--) {
		const struct mapping *mapping = &mappings[count];
		uint64_t last = mapping->end - INJECTION_STUB_SIZE;
		uint8_t bytes[INJECTION_STUB_SIZE], zeros[INJECTION_STUB_SIZE] = { 0 };
		if (mapping_is_vdso(mapping) &&
		    space_read(space, last, bytes, sizeof(bytes)) == sizeof(bytes) &&
		    !memcmp(bytes, zeros, sizeof(bytes)))
			return space->injection_site = last;
		site = site ?: room_after_code(space, mapping);
	}
	return site;
}

// Unlike /proc/PID/mem, this may write to code whatever the kernel's configuration.
static bool poke_code(const struct thread *thread, uint64_t address, const uint8_t *bytes)
{
	for (size_t at = 0; at < INJECTION_STUB_SIZE; at += sizeof(long)) {
		long word;
		memcpy(&word, bytes + at, sizeof(word));
		if (ptrace(PTRACE_POKETEXT, thread->tid, address + at, word) != 0)
			return false;
	}
	return true;
}

static bool peek_code(const struct thread *thread, uint64_t address, uint8_t *ret)
{
	errno = 0;
	for (size_t at = 0; at < INJECTION_STUB_SIZE; at += sizeof(long))
		memcpy(ret + at, &(long){ ptrace(PTRACE_PEEKTEXT, thread->tid, address + at, 0) },
		       sizeof(long));
	return !errno;
}

static uint64_t frame_address(const struct thread *thread)
{
	return thread->regs.rsp - RED_ZONE - sizeof(struct injection_frame);
}

// A thread that has no stack at the moment goes without.
static void push_frame(struct injection *injection)
{
	const struct thread *thread = injection->thread;
	struct user_regs_struct regs = thread->regs;
	uint64_t address = frame_address(thread);
	if (restart_is_pending(thread))
		apply_restart(&regs);
	struct injection_frame frame = {
		SYS_exit,
		{ SYS_rt_sigprocmask, SIG_SETMASK, address + offsetof(struct injection_frame, mask),
		  0, sizeof(frame.mask) },
		injection->mask,
		{ regs.rax, regs.rdi, regs.rsi, regs.rdx, regs.r10, regs.r8, regs.r9, regs.rcx,
		  regs.r11 },
		regs.rip,
	};
	injection->has_frame = space_read(thread->space, address, &injection->old_stack,
					  sizeof(frame)) == sizeof(frame) &&
			       space_write(thread->space, address, &frame, sizeof(frame));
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
		enum await_outcome outcome =
			await_thread(thread->space->supervisor, thread->tid, &result.status);
		if (outcome == AWAIT_TIMEOUT) {
			thread_lose(thread,
				    "a thread did not finish a system call of the tracer's");
			thread_interrupt(thread);
		}
		if (outcome != AWAIT_STATUS)
			break;
		int event = result.status >> 16;
		if (event == PTRACE_EVENT_CLONE) {
			injection->child = (pid_t)thread_event_message(thread);
			signal = 0;
			continue;
		}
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

// Returns whether the thread has at most `harmless` filters, or they could be suspended.
static bool gets_past_filters(struct injection *injection, uint64_t harmless, bool is_needed)
{
	struct thread *thread = injection->thread;
	if (seccomp_filter_count(thread_status(thread)) <= harmless)
		return true;
	injection->suspends_seccomp = thread_suspend_seccomp(thread, true);
	return injection->suspends_seccomp ||
	       (is_needed && thread->space->supervisor->options->force);
}

bool injection_allow_any_call(struct injection *injection, bool is_needed)
{
	injection->trusts_filter =
		gets_past_filters(injection, seccomp_own_filter_count(), is_needed);
	return injection->trusts_filter;
}

// Returns 0, or a negative errno.
static long begin(struct injection *injection)
{
	struct thread *thread = injection->thread;
	injection->site = find_site(thread->space);
	if (!injection->site)
		return -ENOEXEC;
	if (!injection->trusts_filter &&
	    !gets_past_filters(injection, thread->space->vetted_filters, true))
		return -EPERM;
	abort_restartable_sequence(thread);
	injection->mask = thread_mask(thread);
	injection->lost = !peek_code(thread, injection->site, injection->old_code) ||
			  !poke_code(thread, injection->site, injection_stub);
	if (injection->lost)
		return -errno;
	push_frame(injection);
	injection->began = true;
	return 0;
}

long inject_call(struct injection *injection, long number, const uint64_t arguments[6])
{
	struct thread *thread = injection->thread;
	if (injection->lost || thread->state == THREAD_LOST)
		return -ESRCH;
	bool is_first = !injection->began;
	long error = is_first ? begin(injection) : 0;
	if (error)
		return error;
	// A child of a thread without a frame would have no way to exit.
	if (number == SYS_clone && !injection->has_frame)
		return -EFAULT;
	struct user_regs_struct regs = thread->regs;
	regs.rip = injection->site;
	regs.rsp = frame_address(thread) + offsetof(struct injection_frame, mask_call);
	regs.eflags &= ~(uint64_t)TRAP_FLAG;
	regs.orig_rax = -1;
	regs.rax = number;
	regs.rdi = arguments[0];
	regs.rsi = arguments[1];
	regs.rdx = arguments[2];
	regs.r10 = arguments[3];
	regs.r8 = arguments[4];
	regs.r9 = arguments[5];
	injection->lost = ptrace(PTRACE_SETREGS, thread->tid, 0, &regs) != 0;
	// Only now that the thread is in the stub is its mask sure to be put back.
	if (is_first)
		thread_set_mask(thread, UINT64_MAX);
	for (int stops = 0; stops < 2; stops++)
		run_to(injection, false);
	if (injection->lost || ptrace(PTRACE_GETREGS, thread->tid, 0, &regs) != 0)
		return -ESRCH;
	return (long)regs.rax;
}

static bool await_stop(struct supervisor *supervisor, pid_t tid, int *ret_status)
{
	return await_thread(supervisor, tid, ret_status) == AWAIT_STATUS && WIFSTOPPED(*ret_status);
}

// The child must not keep the table of descriptors alive past its parent's exit or exec. Before
// Linux 5.9 this call fails, and it does.
static void close_descriptors_of_child(const struct injection *injection)
{
	enum { CLOSE_RANGE_CALL = 436, UNSHARE_FIRST = 2 };
	struct supervisor *supervisor = injection->thread->space->supervisor;
	pid_t child = injection->child;
	struct user_regs_struct regs;
	int status;
	if (!await_stop(supervisor, child, &status) || ptrace(PTRACE_GETREGS, child, 0, &regs) != 0)
		return;
	regs.rip = injection->site;
	regs.orig_rax = -1;
	regs.rax = CLOSE_RANGE_CALL;
	regs.rdi = 0;
	regs.rsi = UINT32_MAX;
	regs.rdx = UNSHARE_FIRST;
	ptrace(PTRACE_SETREGS, child, 0, &regs);
	for (int stops = 0; stops < 2; stops += WSTOPSIG(status) == SYSCALL_STOP) {
		if (ptrace(PTRACE_SYSCALL, child, 0, 0) != 0 ||
		    !await_stop(supervisor, child, &status))
			return;
	}
}

// Sharing the descriptors at first spares the parent copying them, and the child closing them.
long inject_fork(struct injection *injection)
{
	long result = inject(injection, SYS_clone, CLONE_FILES, frame_address(injection->thread));
	if (injection->child)
		close_descriptors_of_child(injection);
	return result;
}

bool inject_map(struct injection *injection, uint64_t address, uint64_t size, int protection,
		int flags, long fd)
{
	flags |= MAP_FIXED_NOREPLACE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);
	// Under MCL_FUTURE a new mapping is locked, but what an unlocked one grows by is not.
	bool unlocks =
		injection->thread->space->locks_memory && injection_allow_any_call(injection, true);
	uint64_t mapped = unlocks ? HEAP_PAGE_SIZE : size;
	long result = inject(injection, SYS_mmap, address, mapped, protection, flags, fd);
	errno = result < 0 ? (int)-result : EEXIST;
	if (result != (long)address || !unlocks)
		return result == (long)address;
	inject(injection, SYS_munlock, address, mapped);
	if (inject_widen(injection, address, &mapped, size))
		return true;
	inject(injection, SYS_munmap, address, mapped);
	errno = ENOMEM;
	return false;
}

bool inject_widen(struct injection *injection, uint64_t address, uint64_t *window, uint64_t size)
{
	if (size > *window &&
	    inject(injection, SYS_mremap, address, *window, size) == (long)address)
		*window = size;
	return size <= *window;
}

static void restore_thread(const struct injection *injection)
{
	const struct thread *thread = injection->thread;
	thread_set_mask(thread, injection->mask);
	ptrace(PTRACE_SETREGS, thread->tid, 0, &thread->regs);
	poke_code(thread, injection->site, injection->old_code);
	if (injection->has_frame)
		space_write(thread->space, frame_address(thread), &injection->old_stack,
			    sizeof(injection->old_stack));
}

// Only from a PTRACE_EVENT_STOP does the kernel restart the program's own interrupted call.
void injection_end(struct injection *injection)
{
	struct thread *thread = injection->thread;
	if (injection->began && run_to(injection, true))
		restore_thread(injection);
	if (injection->suspends_seccomp)
		thread_suspend_seccomp(thread, false);
	injection->began = injection->suspends_seccomp = false;
}

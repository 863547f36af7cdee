// Stands between translated code and the kernel. Every system call is made from
// trampolines.S with the program's own registers; the few that concern us are seen before or after.
#include <asm/prctl.h>
#include <errno.h>
#include <linux/prctl.h>
#include <linux/ptrace.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tracer/agent/check.h"
#include "unwind/unwind_rule.h"

enum { UCONTEXT_FLAGS = UCONTEXT_RIP + 8 };
enum { SET_SYSCALL_USER_DISPATCH = 59 };

static void poke(uint64_t address, uint64_t value)
{
	__builtin_memcpy(pointer_to(address), &value, sizeof(value));
}

static unsigned continue_after(struct agent_thread *thread)
{
	thread->registers[GPR_RCX] = pc_of(thread->tagged_pc) + SYSCALL_LENGTH;
	thread->tagged_pc += SYSCALL_LENGTH;
	return on_resume(thread);
}

static unsigned answer_for_kernel(struct agent_thread *thread, long result)
{
	thread->registers[GPR_RAX] = result;
	return continue_after(thread);
}

// The frame holds an original address, so the kernel must return to us instead. A program that
// single-steps itself runs in place: its next trap gives the supervisor the thread again.
static void redirect_signal_return(struct agent_thread *thread)
{
	uint64_t context = thread->registers[GPR_RSP], pc = peek(context + UCONTEXT_RIP);
	if (!pc || peek(context + UCONTEXT_FLAGS) & TRAP_FLAG)
		return;
	thread->pc_after_signal = pc;
	thread->signal_frame_pc = context + UCONTEXT_RIP;
	poke(context + UCONTEXT_RIP, trampoline_address(AT_SIGNAL_RETURN));
}

unsigned on_signal_return(struct agent_thread *thread)
{
	thread->signal_frame_pc = 0;
	thread->tagged_pc = tag_pc(thread->pc_after_signal, CONTEXT_PROGRAM);
	return on_resume(thread);
}

static void announce_restriction(struct agent_thread *thread)
{
	uint32_t option = thread->registers[GPR_RDI];
	uint64_t value = thread->registers[GPR_RSI];
	if (thread->syscall_number == SYS_seccomp && option <= SECCOMP_SET_MODE_FILTER)
		ask(thread, REQUEST_FILTER, thread->registers[GPR_RDX],
		    option == SECCOMP_SET_MODE_STRICT && !value);
	if (thread->syscall_number == SYS_ptrace &&
	    (option == PTRACE_TRACEME || option == PTRACE_ATTACH || option == PTRACE_SEIZE))
		ask(thread, REQUEST_DEBUGGER, option == PTRACE_TRACEME ? 0 : (uint32_t)value, 0);
	if (thread->syscall_number != SYS_prctl)
		return;
	if (option == PR_SET_SECCOMP)
		ask(thread, REQUEST_FILTER,
		    value == SECCOMP_MODE_FILTER ? thread->registers[GPR_RDX] : 0,
		    value == SECCOMP_MODE_STRICT);
	else if (option == SET_SYSCALL_USER_DISPATCH && value)
		ask(thread, REQUEST_FILTER, 0, true);
	else if (option == PR_SET_DUMPABLE && !value)
		ask(thread, REQUEST_UNDUMPABLE, 0, 0);
}

// It is called only while all code runs from the cache. Returns true if the call is not to reach
// the kernel.
static bool intercept(struct agent_thread *thread, long *ret_result)
{
	uint64_t *registers = thread->registers, first = registers[GPR_RDI];
	uint64_t second = registers[GPR_RSI];
	switch (thread->syscall_number) {
	case SYS_rt_sigreturn:
		redirect_signal_return(thread);
		break;
	case SYS_arch_prctl:
		thread->awaits_result = (uint32_t)first == ARCH_GET_GS;
		if ((uint32_t)first != ARCH_SET_GS)
			break;
		*ret_result = second < USER_SPACE_END ? 0 : -EPERM;
		if (second < USER_SPACE_END)
			thread->program_gs = second;
		return true;
	case SYS_rseq:
		// A critical section would not abort in a copy, so the kernel seems to lack them.
		*ret_result = -ENOSYS;
		return agent.hides_rseq;
	case SYS_clone:
		// The child would run with this thread's GS.
		registers[GPR_RDI] &= ~(uint64_t)CLONE_UNTRACED;
		break;
	case SYS_execve:
	case SYS_execveat:
		if (agent.settings.counts_accesses)
			ask(thread, REQUEST_EXEC, 0, 0);
		break;
	default:
		break;
	}
	return false;
}

static bool changes_mappings(uint64_t number)
{
	return number == SYS_mmap || number == SYS_munmap || number == SYS_mremap ||
	       number == SYS_mprotect || number == SYS_pkey_mprotect || number == SYS_brk;
}

static bool is_own_call(const struct agent_thread *thread)
{
	uint64_t pc = pc_of(thread->tagged_pc);
	return !recorder_is_in_allocator(&thread->recorder) &&
	       (pc < agent.loader.start || pc >= agent.loader.end);
}

// A program has few such calls. If there are more, the stubs are used again in turn.
static uint64_t clone_stub_for(uint64_t return_pc)
{
	uint64_t stub = 0;
	while (stub < CLONE_STUB_COUNT && agent.clone_returns[stub] != return_pc)
		stub++;
	if (stub == CLONE_STUB_COUNT) {
		stub = __atomic_fetch_add(&agent.clone_stubs_used, 1, __ATOMIC_RELAXED) %
		       CLONE_STUB_COUNT;
		agent.clone_returns[stub] = return_pc;
	}
	return trampoline_address(AT_CLONE_STUBS) + stub * CLONE_STUB_SIZE + LANDING_PAD_SIZE;
}

unsigned on_syscall(struct agent_thread *thread, uint64_t tagged_pc)
{
	thread->tagged_pc = tagged_pc;
	if (!supervisor_lives())
		return go_native(thread, pc_of(tagged_pc));
	// The thread may sleep or end here, and the others must know what it has done.
	if (thread->lines.log_used)
		sum_log(thread);
	thread->syscall_number = (uint32_t)thread->registers[GPR_RAX];
	if (agent.settings.checks_accesses && !thread->recorder.stack.depth)
		check_syscall(thread);
	thread->awaits_result = changes_mappings(thread->syscall_number);
	if (thread->syscall_number == SYS_brk)
		thread->old_break = kernel_call(SYS_brk, 0, 0, 0, 0);
	if (thread->awaits_result && is_own_call(thread)) {
		bool ran_down = run_strings_up();
		record_before_own_syscall(&thread->recorder, thread->syscall_number,
					  thread->registers);
		restore_direction(ran_down);
	}
	// Made through syscall(), it never returns there.
	if (thread->syscall_number == SYS_rt_sigreturn)
		thread->recorder.stack.depth = 0;
	thread->awaits_result |= thread->syscall_number == SYS_prctl &&
				 (uint32_t)thread->registers[GPR_RDI] == PR_SET_NAME;
	announce_restriction(thread);
	if (thread->syscall_number == SYS_mlockall &&
	    ask(thread, REQUEST_LOCK_MEMORY, (uint32_t)thread->registers[GPR_RDI], 0))
		return answer_for_kernel(thread, 0);
	long result;
	if (agent.owns_gs && intercept(thread, &result))
		return answer_for_kernel(thread, result);
	thread->target =
		is_clone_call(thread->syscall_number)
			? clone_stub_for(pc_of(tagged_pc) + SYSCALL_LENGTH)
			: trampoline_address(agent.owns_gs ? AT_SYSCALL : AT_INNER_SYSCALL);
	if (agent.owns_gs)
		return LEAVE_BY_GS;
	thread->target -= LANDING_PAD_SIZE;
	return LEAVE_BY_STACK;
}

static bool may_be_code(uint64_t start, uint64_t size)
{
	for (uint64_t i = 0; i < agent.code.count; i++) {
		if (start < agent.code.spans[i].end && start + size > agent.code.spans[i].start)
			return true;
	}
	return false;
}

static void report_if_code(struct agent_thread *thread, uint64_t start, uint64_t size)
{
	if (may_be_code(start, size))
		ask(thread, REQUEST_REMAPPED, start, start + size);
}

static void report_protection(struct agent_thread *thread, uint64_t start, uint64_t size,
			      uint64_t protection)
{
	if (protection > (PROT_READ | PROT_WRITE | PROT_EXEC))
		report_if_code(thread, start, size);
	else if (protection & PROT_EXEC || may_be_code(start, size))
		ask(thread, REQUEST_REMAPPED, start + 1 + protection, start + size);
}

static void follow_result(struct agent_thread *thread)
{
	const uint64_t *registers = thread->registers;
	uint64_t number = thread->syscall_number, result = registers[GPR_RAX];
	if (number == SYS_prctl) {
		ask(thread, REQUEST_RENAMED, 0, 0);
		return;
	}
	if (recorder_is_in_allocator(&thread->recorder))
		record_allocator_syscall(&thread->recorder, number, thread->old_break, registers);
	else if (is_own_call(thread))
		record_own_syscall(&thread->recorder, number, thread->old_break,
				   &(struct caller){ pc_of(thread->tagged_pc) + SYSCALL_LENGTH,
						     registers[GPR_RSP], registers });
	if (!agent.owns_gs || result >= USER_SPACE_END || number == SYS_brk)
		return;
	if (agent.settings.checks_accesses && number == SYS_mmap && is_own_call(thread))
		unpoison(thread, result, registers[GPR_RSI]);
	if (number == SYS_arch_prctl)
		poke(registers[GPR_RSI], thread->program_gs);
	else if (number == SYS_mprotect)
		report_protection(thread, registers[GPR_RDI], registers[GPR_RSI],
				  registers[GPR_RDX]);
	else
		report_if_code(thread, number == SYS_mmap ? result : registers[GPR_RDI],
			       registers[GPR_RSI]);
	if (number == SYS_mremap)
		report_if_code(thread, result, registers[GPR_RDX]);
}

unsigned on_syscall_done(struct agent_thread *thread)
{
	if (!supervisor_lives())
		return go_native(thread, pc_of(thread->tagged_pc) + SYSCALL_LENGTH);
	if (thread->awaits_result) {
		bool ran_down = run_strings_up();
		follow_result(thread);
		restore_direction(ran_down);
	}
	thread->awaits_result = false;
	return continue_after(thread);
}

// Remembers a process's latest fault, and unwinds the faulting thread if that proves fatal.
//
// Many programs handle their faults, so nothing costly is done until the process dies.
#include "tracer/supervisor/control/crash.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include "tracer/supervisor/breakpoints/breakpoints.h"
#include "tracer/supervisor/process/registry.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"
#include "tracer/supervisor/process/uplink.h"

enum { STACK_FAULT_REACH = 64 << 10 };

#define CRASH_SIGNALS                                                                    \
	(MEMORY_FAULTS | signal_bit(SIGABRT) | signal_bit(SIGILL) | signal_bit(SIGFPE) | \
	 signal_bit(SIGTRAP) | signal_bit(SIGSYS))

// The processor gives no address when it refuses one that is not canonical, or not aligned.
static bool find_refused_address(struct thread *thread, uint64_t *ret)
{
	struct insn insn;
	if (!decode_original(thread->space, thread->regs.rip, &insn) || insn.memory_count != 1 ||
	    insn.memory[0].segment == SEGMENT_FS || insn.memory[0].segment == SEGMENT_GS ||
	    insn.flow != FLOW_NEXT)
		return false;
	uint64_t registers[GPR_COUNT];
	thread_registers(thread, registers);
	*ret = operand_address(&insn.memory[0], insn.address32, registers);
	return true;
}

void crash_note_signal(struct thread *thread, const siginfo_t *info)
{
	if (!(signal_bit(info->si_signo) & CRASH_SIGNALS))
		return;
	struct fault *latest = &thread->space->latest_fault;
	// A handler may raise its signal again, and so does the kernel if it cannot run the
	// handler.
	bool is_repeat = latest->tid == thread->tid && latest->signal == info->si_signo &&
			 (info->si_code == SI_TKILL ||
			  (info->si_code == SI_KERNEL && latest->pc == thread->regs.rip));
	if (is_repeat)
		return;
	*latest = (struct fault){ thread->tid, info->si_signo, .pc = thread->regs.rip };
	if (info->si_code == SI_KERNEL) {
		latest->has_address = signal_bit(info->si_signo) & MEMORY_FAULTS &&
				      find_refused_address(thread, &latest->address);
	} else if (info->si_code > 0) {
		latest->has_address = true;
		latest->address = (uintptr_t)info->si_addr;
	}
}

static bool allows(const struct space *space, uint64_t address, int protection)
{
	const struct mapping *mapping = maps_mapping_at(space->maps, address);
	return mapping && mapping->protection & protection;
}

static bool is_stack_overflow(const struct thread *thread, const struct fault *fault)
{
	uint64_t top = thread->regs.rsp;
	return fault->signal == SIGSEGV && fault->has_address &&
	       fault->address - top + STACK_FAULT_REACH < 2 * STACK_FAULT_REACH &&
	       (fault->address < top || !allows(thread->space, top, PROT_WRITE));
}

// After a call through a bad pointer, the stack begins at that call.
static struct remote_frame innermost_frame(struct thread *thread)
{
	struct remote_frame frame = { .pc = thread->regs.rip, .exact = true };
	thread_registers(thread, frame.registers);
	uint64_t caller = space_peek(thread->space, thread->regs.rsp);
	if (!allows(thread->space, frame.pc, PROT_EXEC) &&
	    allows(thread->space, caller, PROT_EXEC)) {
		frame.pc = caller;
		frame.exact = false;
		frame.registers[GPR_RSP] += sizeof(caller);
	}
	return frame;
}

bool crash_report(struct thread *thread, int status)
{
	struct space *space = thread->space;
	const struct fault *fault = &space->latest_fault;
	if (!WIFSIGNALED(status) || fault->signal != WTERMSIG(status) || fault->tid != thread->tid)
		return false;
	space_refresh(space);
	struct remote_frame first = innermost_frame(thread);
	struct stack stack;
	registry_unwind_from(space, &first, &stack);
	struct crash_info crash = {
		.signal = fault->signal,
		.thread = thread->id,
		.has_address = fault->has_address,
		.address = fault->address,
		.is_stack_overflow = is_stack_overflow(thread, fault),
		.stack = { .frames = stack.frames,
			   .depth = stack.depth,
			   .truncated = stack.truncated },
	};
	uplink_send_event(space->supervisor->uplink,
			  (struct event){ EVENT_CRASH, space->id, .crash = crash });
	return true;
}

// Remembers a process's latest fault, and unwinds the faulting thread if that proves fatal.
//
// Many programs handle their faults, so nothing costly is done until the process dies.
#include "tracer/supervisor/control/crash.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include "tracer/supervisor/breakpoints/breakpoints.h"
#include "tracer/supervisor/control/active_calls.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"
#include "tracer/supervisor/process/unwinding.h"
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

static bool is_stack_overflow(const struct thread *thread, const struct fault *fault)
{
	uint64_t top = thread->regs.rsp;
	return fault->signal == SIGSEGV && fault->has_address &&
	       fault->address - top + STACK_FAULT_REACH < 2 * STACK_FAULT_REACH &&
	       (fault->address < top || !maps_allow(thread->space->maps, top, PROT_WRITE));
}

// After a call through a bad pointer, the stack begins at that call.
static struct remote_frame innermost_frame(struct thread *thread)
{
	struct remote_frame frame = { .pc = thread->regs.rip, .exact = true };
	thread_registers(thread, frame.registers);
	uint64_t caller = space_peek(thread->space, thread->regs.rsp);
	if (!maps_allow(thread->space->maps, frame.pc, PROT_EXEC) &&
	    maps_allow(thread->space->maps, caller, PROT_EXEC)) {
		frame.pc = caller;
		frame.exact = false;
		frame.registers[GPR_RSP] += sizeof(caller);
	}
	return frame;
}

// What it called must lie where the allocator does: a trapped free may have returned unseen.
static bool find_caller(struct thread *thread, const struct active_call *call,
			struct remote_frame *ret)
{
	struct remote_frame frames[THREAD_FRAMES];
	size_t count = unwind_thread(thread, frames);
	const struct maps *maps = thread->space->maps;
	for (size_t i = 1; i < count; i++) {
		*ret = frames[i];
		if (ret->pc == call->return_address &&
		    ret->registers[GPR_RSP] == call->stack_pointer + 8)
			return !thread->recorder || maps_image_at(maps, frames[i - 1].pc) ==
							    maps_image_at(maps, call->hook.address);
	}
	return false;
}

static void report_call(struct thread *thread, const struct active_call *call)
{
	struct remote_frame frame;
	if (!find_caller(thread, call, &frame))
		return;
	struct stack stack;
	unwind_call(thread->space,
		    &(struct caller){ frame.pc, frame.registers[GPR_RSP], frame.registers },
		    &stack);
	struct site_info site = { NO_ID, call->hook.allocator, stack.frames, stack.depth,
				  stack.truncated };
	uplink_send(thread->space->supervisor->uplink,
		    (struct message){ MESSAGE_FATAL_CALL, .event.process = thread->space->id,
				      .fatal = { call->pointer, thread->id, site } });
}

// If the signal has struck inside free or realloc, this gives the command that call's stack.
static void report_fatal_call(struct thread *thread)
{
	for (size_t i = 0; i <= thread->suspensions->len; i++) {
		struct call_stack calls;
		thread_read_suspended_calls(thread, i, &calls);
		if (calls.depth && calls.calls[0].pointer)
			report_call(thread, &calls.calls[0]);
	}
}

void crash_report(struct thread *thread, int status)
{
	struct space *space = thread->space;
	const struct fault *fault = &space->latest_fault;
	if (!WIFSIGNALED(status) || fault->signal != WTERMSIG(status) || fault->tid != thread->tid)
		return;
	space_refresh(space);
	struct remote_frame first = innermost_frame(thread);
	struct stack stack;
	unwind_from(space, &first, &stack);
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
	report_fatal_call(thread);
}

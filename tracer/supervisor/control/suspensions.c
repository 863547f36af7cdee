// Sets an allocator call aside while a signal handler runs, and resumes it at the sigreturn.
#include "tracer/supervisor/control/suspensions.h"

#include <sys/syscall.h>

#include "tracer/supervisor/control/active_calls.h"
#include "tracer/supervisor/control/position.h"

enum { MAX_SUSPENSIONS = 8, LARGEST_HANDLER_STACK = 1 << 20 };

void suspend_calls(struct thread *thread)
{
	bool handler_began = thread->stack_at_signal && thread->stack_at_signal != thread->regs.rsp;
	thread->stack_at_signal = 0;
	if (!handler_began || !thread_is_outside(thread))
		return;
	struct suspension suspension = { thread->regs.rsp, thread->tagged_pc, { 0 } };
	thread_read_calls(thread, &suspension.calls);
	thread->tagged_pc = 0;
	if (!suspension.calls.depth)
		return;
	if (thread->suspensions->len == MAX_SUSPENSIONS)
		g_array_remove_index(thread->suspensions, 0);
	g_array_append_val(thread->suspensions, suspension);
	thread_write_calls(thread, &(struct call_stack){ 0 });
}

void follow_suspensions(struct thread *thread, bool at_entry)
{
	GArray *suspensions = thread->suspensions;
	if (!at_entry && thread->returning_to_call && thread_leave_here(thread)) {
		const struct suspension *last =
			&g_array_index(suspensions, struct suspension, suspensions->len - 1);
		// The handler may have sent the thread somewhere else.
		if (thread->regs.rsp <= last->calls.calls[0].stack_pointer)
			thread_write_calls(thread, &last->calls);
		thread->tagged_pc = last->tagged_pc;
		g_array_set_size(suspensions, suspensions->len - 1);
	}
	thread->returning_to_call = false;
	while (at_entry && !thread_is_on_agent_stack(thread) && suspensions->len) {
		uint64_t top =
			g_array_index(suspensions, struct suspension, suspensions->len - 1).frame +
			8;
		thread->returning_to_call =
			thread->regs.orig_rax == SYS_rt_sigreturn && thread->regs.rsp == top;
		if (top - thread->regs.rsp < LARGEST_HANDLER_STACK)
			break;
		g_array_set_size(suspensions, suspensions->len - 1);
	}
}

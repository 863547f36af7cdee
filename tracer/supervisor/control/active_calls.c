// Reads and writes a thread's stack of allocator calls, in the agent or in our own recorder.
#include "tracer/supervisor/control/active_calls.h"

#include "tracer/supervisor/breakpoints/trap_recorder.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/space.h"

void thread_read_calls(const struct thread *thread, struct call_stack *ret)
{
	*ret = thread->recorder ? thread->recorder->recorder.stack : (struct call_stack){ 0 };
	if (thread->area != NO_ID)
		space_read(thread->space, THREAD_ADDRESS(thread, recorder.stack), ret,
			   sizeof(*ret));
	ret->depth = MIN(ret->depth, MAX_CALL_NESTING);
}

void thread_read_suspended_calls(const struct thread *thread, size_t index, struct call_stack *ret)
{
	if (index < thread->suspensions->len)
		*ret = g_array_index(thread->suspensions, struct suspension, index).calls;
	else
		thread_read_calls(thread, ret);
}

void thread_write_calls(const struct thread *thread, const struct call_stack *calls)
{
	if (thread->recorder)
		thread->recorder->recorder.stack = *calls;
	if (thread->area != NO_ID)
		space_write(thread->space, THREAD_ADDRESS(thread, recorder.stack), calls,
			    sizeof(*calls));
}

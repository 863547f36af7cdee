#include "tracer/supervisor/process/thread.h"

#include <sys/ptrace.h>

#include "tracer/base/procfs.h"
#include "tracer/protocol/pool.h"
#include "tracer/supervisor/process/uplink.h"

// The kernel's own codes for an interrupted system call.
enum { ERESTARTSYS = 512, ENOIOCTLCMD = 515, ERESTART_RESTARTBLOCK = 516 };

static const long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
			    PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXEC |
			    PTRACE_O_TRACEEXIT;

bool thread_seize(pid_t tid)
{
	return ptrace(PTRACE_SEIZE, tid, 0, options) == 0;
}

bool thread_suspend_seccomp(const struct thread *thread, bool suspend)
{
	return ptrace(PTRACE_SETOPTIONS, thread->tid, 0,
		      options | (suspend ? PTRACE_O_SUSPEND_SECCOMP : 0)) == 0;
}

struct thread *thread_create(struct supervisor *supervisor, struct space *space, pid_t tid,
			     pid_t tgid)
{
	struct thread *thread = g_new(struct thread, 1);
	*thread = (struct thread){
		.tid = tid, .tgid = tgid, .id = NO_ID, .space = space, .slot = NO_ID
	};
	thread->suspensions = g_array_new(false, false, sizeof(struct suspension));
	g_hash_table_insert(supervisor->threads, GINT_TO_POINTER(tid), thread);
	if (space)
		g_ptr_array_add(space->threads, thread);
	return thread;
}

struct thread *thread_find(const struct supervisor *supervisor, pid_t tid)
{
	return g_hash_table_lookup(supervisor->threads, GINT_TO_POINTER(tid));
}

void thread_destroy(struct supervisor *supervisor, struct thread *thread)
{
	g_hash_table_remove(supervisor->threads, GINT_TO_POINTER(thread->tid));
	if (thread->space)
		g_ptr_array_remove(thread->space->threads, thread);
	g_array_unref(thread->suspensions);
	g_free(thread->recorder);
	g_free(thread);
}

static void send_thread(const struct thread *thread, enum message_type type, const char *name)
{
	struct message message = {
		.type = type,
		.event = { EVENT_THREAD, thread->space->id,
			   .thread = { .id = thread->id, .tid = thread->tid, .name = name } },
		.channel = { thread->channel->offset, thread->channel->words },
	};
	uplink_send(thread->space->supervisor->uplink, message);
}

bool thread_announce(struct thread *thread)
{
	thread->channel = pool_open_channel(thread->space->pool);
	if (!thread->channel)
		return false;
	thread->id = thread->space->supervisor->thread_count++;
	g_autofree char *name = proc_thread_name(thread->tid);
	send_thread(thread, MESSAGE_CHANNEL, name);
	return true;
}

void thread_announce_name(const struct thread *thread)
{
	g_autofree char *name = proc_thread_name(thread->tid);
	if (thread->channel && *name)
		send_thread(thread, MESSAGE_EVENT, name);
}

void thread_close_channel(struct thread *thread)
{
	if (!thread->channel)
		return;
	send_thread(thread, MESSAGE_CHANNEL_END, "");
	thread->channel->in_use = false;
	thread->channel = NULL;
}

bool thread_fetch_registers(struct thread *thread)
{
	thread->regs_changed = false;
	return ptrace(PTRACE_GETREGS, thread->tid, 0, &thread->regs) == 0;
}

register_word *thread_register(struct thread *thread, enum gpr reg)
{
	struct user_regs_struct *r = &thread->regs;
	register_word *const fields[GPR_COUNT] = {
		&r->rax, &r->rcx, &r->rdx, &r->rbx, &r->rsp, &r->rbp, &r->rsi, &r->rdi,
		&r->r8,	 &r->r9,  &r->r10, &r->r11, &r->r12, &r->r13, &r->r14, &r->r15,
	};
	return fields[reg];
}

void thread_registers(struct thread *thread, uint64_t ret[GPR_COUNT])
{
	for (enum gpr reg = 0; reg < GPR_COUNT; reg++)
		ret[reg] = *thread_register(thread, reg);
}

void thread_set_pc(struct thread *thread, uint64_t pc)
{
	thread->regs.rip = pc;
	thread->regs_changed = true;
}

bool restart_is_pending(const struct thread *thread)
{
	int64_t error = (int64_t)-thread->regs.rax;
	return is_in_syscall(thread) && error >= ERESTARTSYS && error <= ERESTART_RESTARTBLOCK &&
	       error != ENOIOCTLCMD;
}

uint64_t thread_mask(const struct thread *thread)
{
	uint64_t mask = 0;
	ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(mask), &mask);
	return mask;
}

void thread_set_mask(const struct thread *thread, uint64_t mask)
{
	ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(mask), &mask);
}

unsigned long thread_event_message(const struct thread *thread)
{
	unsigned long message = 0;
	ptrace(PTRACE_GETEVENTMSG, thread->tid, 0, &message);
	return message;
}

void thread_interrupt(const struct thread *thread)
{
	ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
}

static void restart_with(struct thread *thread, int request, long signal)
{
	if (thread->regs_changed)
		ptrace(PTRACE_SETREGS, thread->tid, 0, &thread->regs);
	thread->regs_changed = false;
	ptrace(request, thread->tid, 0, signal);
}

void thread_resume(struct thread *thread, int signal)
{
	const struct space *space = thread->space;
	// In a group stop, it runs only to finish our business, and must then be stopped again.
	bool is_wanted = !thread->exiting &&
			 (thread->outside || thread->must_step || thread->group_stopped ||
			  thread->must_leave || (space && space->freezing));
	bool follows_syscalls = thread->steering || thread->suspensions->len || thread->deadline ||
				thread->storm.signal || (space && space->engine == ENGINE_TRAPS);
	if (thread->wants_memory ||
	    (is_wanted && !thread->steering && !thread->stepping && !thread->expects_trap))
		thread_interrupt(thread);
	restart_with(thread,
		     thread->stepping	? PTRACE_SINGLESTEP
		     : follows_syscalls ? PTRACE_SYSCALL
					: PTRACE_CONT,
		     signal);
}

void thread_release(struct thread *thread)
{
	thread->frozen = false;
	if (thread->group_stopped)
		restart_with(thread, PTRACE_LISTEN, 0);
	else
		thread_resume(thread, 0);
}

void thread_detach(struct thread *thread)
{
	restart_with(thread, PTRACE_DETACH, 0);
}

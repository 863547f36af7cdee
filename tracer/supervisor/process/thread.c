// Makes the ptrace requests for one thread, and tells the command of it.
#include "tracer/supervisor/process/thread.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "tracer/base/procfs.h"
#include "tracer/protocol/channel_file.h"
#include "tracer/supervisor/process/uplink.h"
#include "unwind/unwind_rule.h"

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
		.tid = tid, .tgid = tgid, .id = NO_ID, .space = space, .area = NO_ID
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
	g_free(thread->status);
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
	thread->channel = channel_file_lease(thread->space->channel_file, thread);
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
	thread->channel->owner = NULL;
	thread->channel = NULL;
}

bool thread_fetch_registers(struct thread *thread)
{
	thread->regs_changed = false;
	g_clear_pointer(&thread->status, g_free);
	return ptrace(PTRACE_GETREGS, thread->tid, 0, &thread->regs) == 0;
}

void thread_flush_registers(struct thread *thread)
{
	if (thread->regs_changed && thread->state != THREAD_LOST)
		ptrace(PTRACE_SETREGS, thread->tid, 0, &thread->regs);
	thread->regs_changed = false;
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

void apply_restart(struct user_regs_struct *regs)
{
	regs->rax = -regs->rax == ERESTART_RESTARTBLOCK ? SYS_restart_syscall : regs->orig_rax;
	regs->orig_rax = -1;
	regs->rip -= SYSCALL_LENGTH;
}

const char *thread_status(struct thread *thread)
{
	if (!thread->status)
		thread->status = proc_read(thread->tid, "status", NULL);
	return thread->status;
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

bool thread_is_dying(const struct thread *thread)
{
	siginfo_t stop;
	return ptrace(PTRACE_GETSIGINFO, thread->tid, 0, &stop) != 0 ||
	       stop.si_code >> 8 == PTRACE_EVENT_EXIT;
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

static bool wants_event_stop(const struct thread *thread)
{
	switch (thread->state) {
	case THREAD_EXITING:
	case THREAD_STEPPING:
		return false;
	case THREAD_SEEKING:
		return thread->needs & NEEDS_SYSCALLS;
	default:
		// In a group stop, it runs only to finish our business, and must then stop again.
		return !thread->expects_trap &&
		       (thread->state != THREAD_RUNNING || thread->needs || thread->group_stopped ||
			(thread->space && thread->space->freezing));
	}
}

static int how_to_run(const struct thread *thread)
{
	if (thread->state == THREAD_STEPPING)
		return PTRACE_SINGLESTEP;
	bool follows_syscalls = thread->state == THREAD_SEEKING || thread->suspensions->len ||
				thread->deadline || thread->flood.signal ||
				(thread->space && thread->space->engine->plants_traps);
	return follows_syscalls ? PTRACE_SYSCALL : PTRACE_CONT;
}

bool thread_resume(struct thread *thread, struct resumption resumption)
{
	thread_flush_registers(thread);
	if (resumption.kind == RESUME_HOLD)
		return true;
	if (resumption.kind == RESUME_DETACH)
		return ptrace(PTRACE_DETACH, thread->tid, 0, 0) == 0;
	if (resumption.kind == RESUME_RELEASE && thread->group_stopped)
		return ptrace(PTRACE_LISTEN, thread->tid, 0, 0) == 0;
	if (wants_event_stop(thread))
		thread_interrupt(thread);
	return ptrace(how_to_run(thread), thread->tid, 0, (long)resumption.signal) == 0;
}

// A traced thread: its registers and signal mask during a stop, and the one way to resume it.
#pragma once

#include "tracer/supervisor/process/state.h"

enum { SYSCALL_STOP = SIGTRAP | 0x80, USER_CODE_SEGMENT = 0x33 };

// Starts tracing, with the options that every thread has.
bool thread_seize(pid_t tid);
// Only a privileged tracer may.
bool thread_suspend_seccomp(const struct thread *thread, bool suspend);

// `space` may be NULL.
struct thread *thread_create(struct supervisor *supervisor, struct space *space, pid_t tid,
			     pid_t tgid);
struct thread *thread_find(const struct supervisor *supervisor, pid_t tid);
void thread_destroy(struct supervisor *supervisor, struct thread *thread);

// Gives it a channel, and tells the command. False if there is no memory for one.
bool thread_announce(struct thread *thread);
void thread_announce_name(const struct thread *thread);
void thread_close_channel(struct thread *thread);

bool thread_fetch_registers(struct thread *thread);
typedef typeof(((struct user_regs_struct *)0)->rax) register_word; // glibc and musl differ.
register_word *thread_register(struct thread *thread, enum gpr reg);
void thread_registers(struct thread *thread, uint64_t ret[GPR_COUNT]);
void thread_set_pc(struct thread *thread, uint64_t pc);

// Whether the thread is stopped in, or on its way out of, a system call.
static inline bool is_in_syscall(const struct thread *thread)
{
	return (int64_t)thread->regs.orig_rax >= 0;
}

// Whether the kernel will run the system call again, unless a signal handler runs first.
bool restart_is_pending(const struct thread *thread);

uint64_t thread_mask(const struct thread *thread);
void thread_set_mask(const struct thread *thread, uint64_t mask);
unsigned long thread_event_message(const struct thread *thread);

// Asks for a PTRACE_EVENT_STOP before the thread's next instruction. Any other stop cancels it.
void thread_interrupt(const struct thread *thread);
// Delivers `signal` unless it is 0. The thread stops again as its state requires.
void thread_resume(struct thread *thread, int signal);
// Resumes from a PTRACE_EVENT_STOP: a thread of a stopped process stays stopped.
void thread_release(struct thread *thread);
void thread_detach(struct thread *thread);

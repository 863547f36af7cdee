// A traced thread: its registers and signal mask during a stop, and the one way to resume it.
#pragma once

#include "tracer/base/procfs.h"
#include "tracer/supervisor/process/state.h"

enum { SYSCALL_STOP = SIGTRAP | 0x80, USER_CODE_SEGMENT = 0x33 };

// What is to become of a stopped thread. Every handler of a stop returns one.
struct resumption {
	enum {
		RESUME_RUN, // It stops again as its state requires.
		RESUME_RELEASE, // From a PTRACE_EVENT_STOP: it runs unless its process is stopped.
		RESUME_HOLD,
		RESUME_DETACH,
	} kind;
	int signal; // To deliver, or 0.
};

static inline struct resumption run_with(int signal)
{
	return (struct resumption){ RESUME_RUN, signal };
}

#define RUN run_with(0)
#define RELEASE ((struct resumption){ .kind = RESUME_RELEASE })
#define HOLD ((struct resumption){ .kind = RESUME_HOLD })
#define DETACH ((struct resumption){ .kind = RESUME_DETACH })

// The kernel resets the handler of a fault that is blocked, so we never block these.
#define MEMORY_FAULTS (signal_bit(SIGSEGV) | signal_bit(SIGBUS))

// Starts tracing, with the options that every thread has.
bool thread_seize(pid_t tid);
// Only a privileged tracer may.
bool thread_suspend_seccomp(const struct thread *thread, bool suspend);

// `space` may be NULL.
struct thread *thread_create(struct supervisor *supervisor, struct space *space, pid_t tid,
			     pid_t tgid);
struct thread *thread_find(const struct supervisor *supervisor, pid_t tid);
void thread_destroy(struct supervisor *supervisor, struct thread *thread);

// Gives it a channel, and tells the command. Returns false if there is no memory for one.
bool thread_announce(struct thread *thread);
void thread_announce_name(const struct thread *thread);
void thread_close_channel(struct thread *thread);

bool thread_fetch_registers(struct thread *thread);
// Gives the kernel the changed registers, with which the thread would run if we died now.
void thread_flush_registers(struct thread *thread);
typedef typeof(((struct user_regs_struct *)0)->rax) register_word; // glibc and musl differ.
register_word *thread_register(struct thread *thread, enum gpr reg);
void thread_registers(struct thread *thread, uint64_t ret[GPR_COUNT]);
void thread_set_pc(struct thread *thread, uint64_t pc);

// Returns whether the thread is stopped in, or on its way out of, a system call.
static inline bool is_in_syscall(const struct thread *thread)
{
	return (int64_t)thread->regs.orig_rax >= 0;
}

// Returns whether the kernel will run the system call again, unless a signal handler runs first.
bool restart_is_pending(const struct thread *thread);

// Moves the thread to where such a restart would.
void apply_restart(struct user_regs_struct *regs);

// Returns the text of its status file in /proc, which is read once for each stop. It must be
// stopped.
const char *thread_status(struct thread *thread);
uint64_t thread_mask(const struct thread *thread);
void thread_set_mask(const struct thread *thread, uint64_t mask);
// Returns whether a thread that we held in a stop has been killed since.
bool thread_is_dying(const struct thread *thread);
unsigned long thread_event_message(const struct thread *thread);

// Asks for a PTRACE_EVENT_STOP before the thread's next instruction. Any other stop cancels it.
void thread_interrupt(const struct thread *thread);
// Returns false if the thread was not stopped after all.
bool thread_resume(struct thread *thread, struct resumption resumption);

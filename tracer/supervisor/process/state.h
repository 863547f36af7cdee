// All that the supervisor knows: its address spaces and their threads.
//
// It is one thread with one loop. A stop is handled and the thread resumed; work that needs a whole
// address space to hold still is a job, which runs once every thread is frozen. A tracee may vanish
// at any moment: requests to it then fail quietly, and its wait status tells the rest.
#pragma once

#include <glib.h>
#include <signal.h>
#include <sys/user.h>

#include "tracer/agent/abi.h"
#include "tracer/base/for_each.h"
#include "tracer/base/map.h"
#include "tracer/protocol/tracing_options.h"
#include "tracer/supervisor/process/contention.h"
#include "tracer/supervisor/process/engine.h"
#include "unwind/maps.h"

enum job {
	JOB_INSTALL = 1,
	JOB_PATCH = 2,
	JOB_GROW_CACHE = 4,
	JOB_REENTER = 8, // Nothing but the freeze: threads look their code up afresh.
	JOB_REPORT = 16,
	JOB_DETACH = 32,
	JOB_REAP = 64, // See copies.h.
	JOB_RENEW_CACHE = 128, // See renewal.h.
};

// An allocator call that a signal handler has interrupted.
struct suspension {
	uint64_t frame; // The handler's first stack pointer.
	uint64_t tagged_pc;
	struct call_stack calls;
};

// What the program believes about SIGTRAP, which must really stay deliverable while it runs.
struct trap_mask {
	bool lifted; // It is blocked only in the program's belief.
	bool is_holding; // One has come meanwhile, which is sent again when the mask is imposed.
	bool is_sending; // It is in a tgkill whose SIGTRAP we have taken out.
	bool is_owed; // Another thread has made such a call for it.
	bool will_ignore; // The sigaction call that is under way ignores SIGTRAP.
	siginfo_t held;
};

struct signal_flood {
	uint64_t position; // A hash of the registers at the last signal; 0 after a respite.
	unsigned repeats; // How many signals in a row have found the thread there again.
	int signal; // This signal is being held off, or it is 0.
	int64_t until;
};

// A thread's way to a safepoint; see safepoint.h.
struct seeking {
	siginfo_t held; // This signal is delivered there; si_signo is 0 if there is none.
	bool placeholder_sent;
	int64_t next_check; // The thread is then checked for being stuck.
	unsigned checks;
};

//	RUNNING --leave--> OUTSIDE --enter--> RUNNING
//	RUNNING --cannot leave--> SEEKING --safepoint--> OUTSIDE
//	OUTSIDE <--> STEPPING, FROZEN
//	any --> LOST, EXITING
enum thread_state {
	THREAD_RUNNING, // It is under its engine, so its registers may hold our addresses.
	THREAD_SEEKING, // It runs, with signals blocked, until the agent holds it at its safepoint.
	// In these three, its registers are the program's own, and `tagged_pc` is its pc.
	THREAD_OUTSIDE, // It enters its engine at its next PTRACE_EVENT_STOP.
	THREAD_STEPPING, // It runs one original instruction.
	THREAD_FROZEN, // It is held for a job.
	THREAD_LOST, // It does not come to a halt, so it will be let go wherever it is.
	THREAD_EXITING, // It will never run again.
};

// What a thread needs done at its next PTRACE_EVENT_STOP.
enum thread_need {
	NEEDS_SYSCALLS = 1, // Its agent's request takes injected system calls.
	NEEDS_STEP = 2, // Its next instruction has no translation, and is to run in place.
	NEEDS_DETACH = 4, // It is to be let go alone.
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): grouped by subject.
struct thread {
	pid_t tid;
	pid_t tgid;
	uint32_t id;
	struct space *space; // NULL before the launched program's first exec.
	enum thread_state state;
	unsigned needs; // A set of enum thread_need.
	bool group_stopped;
	bool in_vfork;

	struct user_regs_struct regs; // At the latest stop.
	bool regs_changed;
	char *status; // See thread_status().
	uint64_t tagged_pc;
	uint64_t own_mask; // While it seeks or steps.
	struct seeking seeking;
	bool step_is_uncounted;

	uint64_t stack_at_signal; // While a signal is being delivered.
	GArray *suspensions;
	bool returning_to_call; // It is leaving the handler of the last suspension.
	int64_t deadline; // Of a timed system call that our stops have restarted, or 0.
	struct signal_flood flood;

	uint64_t stack_top;
	struct channel_lease *channel;
	uint32_t area; // NO_ID without an agent.
	pid_t shares_fs_with; // The creator whose FS base it has too, or 0.
	uint32_t fs_sharers; // How many threads share its own.

	// The rest is for traps.
	struct trap_recorder *recorder;
	struct trap_mask trap_mask;
	// We have since moved the thread to just past an int3, so its pc is no sign of a trap.
	bool was_placed_after_trap;
	bool expects_trap; // It has run an int3 of ours, and the signal is still to come.
};

static inline bool thread_is_outside(const struct thread *thread)
{
	return thread->state == THREAD_OUTSIDE || thread->state == THREAD_STEPPING ||
	       thread->state == THREAD_FROZEN;
}

// A signal of the kind that a crash raises.
struct fault {
	pid_t tid;
	int signal;
	uint64_t pc;
	bool has_address;
	uint64_t address;
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): grouped by subject.
struct space {
	struct supervisor *supervisor;
	uint32_t id; // NO_ID until the command has been told of it.
	pid_t pid;
	pid_t parent_pid; // 0 for the process that was launched or attached to.
	enum process_origin origin;
	const struct engine *engine;
	bool unwanted; // To be let go unreported, as by --no-follow.
	// --only-program leaves it out. It has no engine, and is followed only for its children.
	bool passed_over;
	bool gave_up; // See space_give_up().
	bool has_lost_threads; // They may be in our code, so it must stay mapped.
	uint64_t vetted_filters; // How many seccomp filters are known to allow our system calls.
	bool hides_rseq; // It has run from the cache since its exec, and was refused rseq.
	bool locks_memory; // It may have called mlockall(), so that new mappings are locked.
	bool ignores_sigtrap; // The program believes that it ignores SIGTRAP.
	uint64_t rss_at_start;
	uint64_t injection_site; // In the vdso, once it is known to have room; else 0.
	int memory_fd;
	struct maps *maps;
	struct maps_observer observer;
	struct unwinder *unwinder;
	struct generated_code *generated_code; // It is NULL until a frame lies outside the modules.
	GPtrArray *threads;

	struct thread *in_loader_hook; // It is set while that thread's request is being served.
	unsigned jobs;
	int64_t jobs_since; // When the threads were first asked to stop for them, or 0.
	bool freezing;
	int64_t stall_check; // When to look for threads that hold the freeze up.
	bool report_taken; // It stays frozen until the others have been seen too.
	uint64_t copy_cost; // If its next leak check may use a copy, the memory that may take.
	bool copies_differ; // A copy has proved to lack some of its pointers.
	unsigned vforks; // Threads that wait for a vfork child, and so cannot be frozen.
	unsigned postponements;
	int64_t postponed_until;

	// Held at its exit, to keep the memory alive for the leak check.
	struct thread *held_at_exit;
	int exit_status;
	struct fault latest_fault;
	int64_t exit_held_until;
	GArray *past_threads; // Of struct thread_snapshot.
	GArray *past_registers; // Of the threads that the process's exit has killed.

	struct channel_file *channel_file;
	struct agent_link *agent;
	struct page_heat *heat; // At the latest reading of the counters, or NULL.
	struct breakpoints *breakpoints;
	GHashTable *notes; // From a text to whether it is blind.
};

static inline bool space_is_traced(const struct space *space)
{
	return space->engine->add_thread;
}

struct spare_cache {
	char *key;
	struct cache *cache;
};

struct supervisor {
	const struct tracing_options *options;
	struct uplink *uplink;
	struct registry *registry;
	struct frame_table *frames;
	struct module_cache *modules;
	struct decoder *decoder;
	struct listener *listener;
	GHashTable *threads; // By tid.
	GHashTable *early_stops; // Wait statuses by tid, of children that no parent has reported.
	GHashTable *strays; // Tids of lost threads that are to be let go if they ever stop.
	GArray *deferred; // Of struct wait_result, met while waiting for something else.
	GPtrArray *spaces;
	GArray *spare_caches; // The oldest is first; see spare_caches.h.
	bool has_jobs; // Some space may have jobs, or be frozen.
	bool has_stops; // A SIGCHLD has been taken, and not every wait status collected since.
	GArray *copies; // Of struct copy, the oldest first.
	uint64_t copies_sent;
	uint64_t copies_dropped;
	uint32_t process_count;
	uint32_t thread_count;
	// With --layout, this leads from an ended thread's id to that of the first made after it.
	struct map successors;
	int64_t timer; // When something next needs a look, in monotonic microseconds.
	int64_t report_deadline; // 0 unless a report is being gathered.
	bool detaching;
	struct program *program;
	struct contention contention;
	int64_t start_time;
	int64_t next_checkpoint;
	int64_t next_heat_reading;
	int64_t next_stall_check;
};

struct wait_result {
	pid_t tid;
	int status;
};

static inline void wake_at(struct supervisor *supervisor, int64_t time)
{
	supervisor->timer = MIN(supervisor->timer, time);
}

#define FOR_EACH_THREAD(item, owner) FOR_EACH (struct thread *, item, (owner)->threads)
#define FOR_EACH_SPACE(item, owner) FOR_EACH (struct space *, item, (owner)->spaces)

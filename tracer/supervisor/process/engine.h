// What differs between the three ways to set breakpoints. control/engines.c has one table for each.
#pragma once

#include <signal.h>
#include <stdbool.h>

struct space;
struct thread;

struct engine {
	bool copies_all_code; // Then GS is the agent's too.
	bool plants_traps; // Then threads stop at every system call and after every signal.

	// Equips a thread that has a channel. The member is NULL if the space is not traced.
	bool (*add_thread)(struct thread *thread);
	// Sets the breakpoints that are not set yet, or asks for the job that does.
	void (*arm)(struct space *space);
	void (*inherit)(struct space *child, const struct space *parent);
	// `worker` is a frozen thread, or NULL if all are lost.
	void (*remove)(struct space *space, struct thread *worker);

	// Returns true if the signal is the engine's own, or is not for the program yet.
	bool (*takes_signal)(struct thread *thread, siginfo_t *info);
	// It is called at a PTRACE_EVENT_STOP, and returns false if the thread must run on to
	// another stop to be frozen.
	bool (*settle)(struct thread *thread);
	void (*follow_syscall)(struct thread *thread, bool at_entry);
	// These are called before the thread runs its own code, and before the kernel gives it a
	// signal or lets it go.
	void (*before_own_code)(struct thread *thread);
	void (*before_kernel)(struct thread *thread);
};

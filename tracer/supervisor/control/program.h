// The process that the user named: starts it or seizes it, and relays what concerns the command.
#pragma once

#include "tracer/supervisor/process/state.h"

struct program {
	pid_t pid;
	pid_t command_pid;
	bool launched;
	bool gone; // It has ended, or nothing more will be heard of it.
	bool stopped;
	int exec_error_fd; // Yields an errno if the launch has failed.
	int64_t signal_seen[NSIG]; // When each was last delivered.
	int64_t signal_due[NSIG]; // When to pass each on, or 0.
};

// False, with a failure reported to the command, if /proc would lead us to another process.
bool program_can_be_found(struct supervisor *supervisor);
// Both report a failure to the command. `mask` is the signal mask that the program is to have.
void program_launch(struct supervisor *supervisor, const sigset_t *mask);
void program_attach(struct supervisor *supervisor);
// A clone that was under way when its caller was seized is not reported, and may have been too late
// for the list of threads. Call this once all are frozen. Returns true if more must now be waited
// for.
bool attach_seize_latecomers(struct space *space);
// Seizes a process that has been let go, for `jobs` and a second detach. Returns false if it
// cannot.
bool attach_briefly(struct supervisor *supervisor, pid_t pid, unsigned jobs);
// Fails an attach.
void program_refuse(struct supervisor *supervisor, const char *cause);

static inline bool program_is(const struct program *program, pid_t pid)
{
	return program->pid == pid;
}

void program_saw_signal(struct program *program, const struct thread *thread, int signal);
// Call it at a PTRACE_EVENT_STOP: the command stops and continues with the program.
void program_saw_job_control(struct supervisor *supervisor, const struct thread *thread,
			     int signal);
// Call it while the supervisor waits for a command that may have stopped with the program.
void program_check_continued(struct supervisor *supervisor);
void program_saw_death(struct supervisor *supervisor, pid_t pid, int status);
void program_was_detached(struct program *program, pid_t pid);

// Passes on a signal that the command got, unless the program turns out to have got it too.
void program_forward(struct supervisor *supervisor, int signal);
void program_send_due_signals(struct supervisor *supervisor, int64_t now);

// Launches the program, and relays its stops, its end and the command's signals.
#include "tracer/supervisor/control/program.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/supervisor/process/thread.h"
#include "tracer/supervisor/process/uplink.h"

enum { FORWARD_DELAY = 20000, SAME_SIGNAL_WINDOW = 250000 };

static void G_GNUC_PRINTF(3, 4)
	report_failure(struct supervisor *supervisor, int status, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	uplink_send(supervisor->uplink,
		    (struct message){ MESSAGE_FAILED, .number = status, .text = text });
	supervisor->program->gone = true;
}

void program_refuse(struct supervisor *supervisor, const char *cause)
{
	report_failure(supervisor, EXIT_TRACER_FAILED, "cannot attach to %d: %s",
		       supervisor->options->attach, cause);
}

bool program_can_be_found(struct supervisor *supervisor)
{
	if (proc_is_ours())
		return true;
	report_failure(
		supervisor, EXIT_TRACER_FAILED,
		"/proc is not mounted, or belongs to another pid namespace and so shows other "
		"processes; mount this one's, as 'unshare --mount-proc' and 'nsenter --mount' "
		"do");
	return false;
}

// Waits for a byte that says it is traced; without one, the program is not run at all.
static _Noreturn void become_program(char **command, const sigset_t *mask, int go_fd, int error_fd)
{
	char go;
	if (read(go_fd, &go, 1) == 1) {
		sigprocmask(SIG_SETMASK, mask, NULL);
		execvp(command[0], command);
		G_GNUC_UNUSED ssize_t written = write(error_fd, &errno, sizeof(errno));
	}
	_exit(EXIT_TRACER_FAILED);
}

void program_launch(struct supervisor *supervisor, const sigset_t *mask)
{
	struct program *program = supervisor->program;
	char **command = supervisor->options->command;
	int go[2], errors[2];
	if (pipe2(go, O_CLOEXEC) != 0 || pipe2(errors, O_CLOEXEC) != 0 ||
	    (program->pid = fork()) < 0) {
		report_failure(supervisor, EXIT_TRACER_FAILED, "cannot start %s: %s", command[0],
			       g_strerror(errno));
		return;
	}
	if (program->pid == 0) {
		close(go[1]);
		become_program(command, mask, go[0], errors[1]);
	}
	program->launched = true;
	program->exec_error_fd = errors[0];
	if (thread_seize(program->pid) && write(go[1], "", 1) == 1)
		thread_create(supervisor, NULL, program->pid, program->pid);
	else
		report_failure(
			supervisor, EXIT_TRACER_FAILED,
			"cannot trace %s: %s; this process may be traced itself, or ptrace "
			"forbidden here (a container needs "
			"--cap-add=SYS_PTRACE, and kernel.yama.ptrace_scope must be below 2)",
			command[0], g_strerror(errno));
	close(go[0]);
	close(go[1]);
	close(errors[1]);
}

void program_saw_signal(struct program *program, const struct thread *thread, int signal)
{
	if (program_is(program, thread->tgid))
		program->signal_seen[signal] = g_get_monotonic_time();
}

static void set_stopped(struct supervisor *supervisor, int signal)
{
	struct program *program = supervisor->program;
	if (!program->launched || program->stopped == (signal != 0) || supervisor->uplink->closed)
		return;
	program->stopped = signal;
	program->signal_due[SIGCONT] = 0;
	// The command stops itself where it can, so that the shell names the right cause.
	if (signal != SIGSTOP) {
		uplink_send(supervisor->uplink,
			    (struct message){ signal ? MESSAGE_STOPPED : MESSAGE_CONTINUED,
					      .number = signal });
		uplink_push(supervisor->uplink);
	}
	if (signal == SIGSTOP || !signal)
		kill(program->command_pid, signal ? SIGSTOP : SIGCONT);
}

void program_saw_job_control(struct supervisor *supervisor, const struct thread *thread, int signal)
{
	if (program_is(supervisor->program, thread->tgid))
		set_stopped(supervisor, signal == SIGTRAP ? 0 : signal);
}

void program_check_continued(struct supervisor *supervisor)
{
	siginfo_t change = { 0 };
	if (supervisor->program->stopped &&
	    !waitid(P_PID, supervisor->program->pid, &change,
		    WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) &&
	    change.si_pid)
		set_stopped(supervisor, 0);
}

void program_saw_death(struct supervisor *supervisor, pid_t pid, int status)
{
	struct program *program = supervisor->program;
	if (!program_is(program, pid) || program->gone)
		return;
	set_stopped(supervisor, 0);
	program->gone = true;
	int cause;
	if (program->launched &&
	    read(program->exec_error_fd, &cause, sizeof(cause)) == sizeof(cause))
		report_failure(supervisor, cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN,
			       "cannot run %s: %s", supervisor->options->command[0],
			       g_strerror(cause));
	else
		uplink_send(supervisor->uplink,
			    (struct message){ MESSAGE_PROGRAM_ENDED, .number = status });
	uplink_push(supervisor->uplink);
}

// A launched program remains our child, and its exit status is still to come.
void program_was_detached(struct program *program, pid_t pid)
{
	if (program_is(program, pid) && !program->launched)
		program->gone = true;
}

void program_forward(struct supervisor *supervisor, int signal)
{
	if (signal == SIGCONT && !supervisor->program->stopped)
		return;
	supervisor->program->signal_due[signal] = g_get_monotonic_time() + FORWARD_DELAY;
	wake_at(supervisor, supervisor->program->signal_due[signal]);
}

void program_send_due_signals(struct supervisor *supervisor, int64_t now)
{
	struct program *program = supervisor->program;
	for (int signal = 1; signal < NSIG && !program->gone; signal++) {
		int64_t due = program->signal_due[signal];
		if (due > now)
			wake_at(supervisor, due);
		if (!due || due > now)
			continue;
		program->signal_due[signal] = 0;
		if (signal == SIGCONT ? program->stopped
				      : due - program->signal_seen[signal] > SAME_SIGNAL_WINDOW &&
						!proc_has_signal(program->pid, "ShdPnd", signal))
			kill(program->pid, signal);
	}
}

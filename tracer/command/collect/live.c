// The command's loop while it traces: messages, rings, signals and timers.
#include "tracer/command/collect/live.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracer/base/error.h"
#include "tracer/command/collect/collector.h"
#include "tracer/command/collect/status_line.h"
#include "tracer/supervisor/control/supervisor.h"

// These times are in nanoseconds. While records pour in, short naps spare the target the cost of
// waking us.
enum {
	IDLE_SLEEP = 100000000,
	BUSY_SLEEP = 200000,
	STATUS_INTERVAL = 200000000,
	NAMING_DELAY = 500000000,
	UNREAD_PATIENCE = 500000000
};
enum { BUSY_WORDS = 256, TURNS_PER_SIGNAL = 10 };

struct session {
	const struct tracing_options *options;
	struct analysis *analysis;
	struct backlogs *backlogs;
	struct collector collector;
	struct inbox inbox;
	int signal_fd;
	bool done;
	bool supervisor_left;
	bool detaching;
	bool program_ended;
	bool detaches_from_survivors;
	pid_t supervisor;
	int interrupted_by; // The last signal that asked us to end.
	int stop_signal; // That has stopped the launched program, until we have stopped too.
	uint64_t continued_at; // In ticks.
	int status;
	char *failure;
	bool shows_status;
	// This many drains are allowed although a backlog is full: a thread that waits for room in
	// its ring takes no signal.
	unsigned spare_turns;
	// These times count from the start, and 0 means never.
	uint64_t next_report;
	uint64_t report_began; // Of the one that --interval has ordered, until it is written.
	uint64_t last_unheld; // When no backlog was full.
	uint64_t detach_at;
	uint64_t next_status;
	uint64_t next_flush;
	uint64_t name_survivors_at;
};

static uint64_t elapsed(const struct session *session)
{
	return read_clock(CLOCK_MONOTONIC) - session->collector.clock.first_nanoseconds;
}

static void detach(struct session *session)
{
	if (!session->detaching)
		inbox_send_order(&session->inbox, ORDER_DETACH);
	session->detaching = true;
}

static void clear_status(struct session *session)
{
	if (session->shows_status)
		status_line_clear(session->analysis);
}

// Returns whether the target must wait for a reader of ours. What is on its way out never does.
static bool holds_back(const struct session *session)
{
	return !session->detaching && !session->supervisor_left &&
	       backlogs_find_full(session->backlogs);
}

// A launched program may wait, as it would for its own output. A service that we came to may not.
static void detach_if_unread(struct session *session)
{
	const char *unread = backlogs_find_full(session->backlogs);
	if (!unread || !session->options->attach ||
	    elapsed(session) - session->last_unheld < UNREAD_PATIENCE)
		return;
	g_autofree char *text = g_strdup_printf("Detached early because nobody was reading %s fast "
						"enough, and the process had to wait.",
						unread);
	GHashTableIter processes;
	g_hash_table_iter_init(&processes, session->collector.processes);
	for (void *id; g_hash_table_iter_next(&processes, &id, NULL);)
		analysis_consume(
			session->analysis,
			&(struct event){ EVENT_NOTE, GPOINTER_TO_UINT(id), .note.text = text });
	clear_status(session);
	print_notice(session->analysis, text);
	detach(session);
}

static void on_program_end(struct session *session, int status)
{
	session->program_ended = true;
	session->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	session->name_survivors_at = elapsed(session) + NAMING_DELAY;
	session->detaches_from_survivors =
		WIFSIGNALED(status) && WTERMSIG(status) == session->interrupted_by;
}

// However short the interval, the target runs for as long as a report has held it up.
static void space_out_reports(struct session *session)
{
	if (session->report_began)
		session->next_report =
			MAX(session->next_report, 2 * elapsed(session) - session->report_began);
	session->report_began = 0;
}

// An attach may take longer than the whole duration, and there would then be nothing to report. So
// the time counts from its end, unless --only-program may mean that no process is ever announced.
static void start_duration(struct session *session)
{
	if (session->options->duration && !session->detach_at)
		session->detach_at = elapsed(session) + session->options->duration;
}

static void take_messages(struct session *session)
{
	for (struct message message; inbox_next(&session->inbox, &message);) {
		if (message.type == MESSAGE_STOPPED || message.type == MESSAGE_CONTINUED) {
			// We have already sat out a stop from before we were last continued.
			session->stop_signal =
				message.ticks > session->continued_at ? message.number : 0;
		} else if (message.type == MESSAGE_PROGRAM_ENDED) {
			on_program_end(session, message.number);
		} else if (message.type == MESSAGE_FAILED) {
			session->status = message.number;
			g_free(session->failure);
			session->failure = g_strdup(message.text);
		} else if (message.type == MESSAGE_DONE) {
			session->done = true;
		} else {
			if (message.event.type == EVENT_REPORT)
				clear_status(session);
			if (message.event.type == EVENT_PROCESS)
				start_duration(session);
			collector_take(&session->collector, &message);
			if (message.event.type == EVENT_REPORT)
				space_out_reports(session);
		}
	}
}

// The signal is raised while blocked, so a SIGCONT that comes after our last look discards it.
static void stop_with_program(struct session *session)
{
	sigset_t stop;
	sigemptyset(&stop);
	sigaddset(&stop, session->stop_signal);
	kill(getpid(), session->stop_signal);
	take_messages(session);
	if (!session->stop_signal)
		return;
	sigprocmask(SIG_UNBLOCK, &stop, NULL);
	session->continued_at = ordered_ticks();
	sigprocmask(SIG_BLOCK, &stop, NULL);
	session->stop_signal = 0;
}

static void on_signal(struct session *session, const struct signalfd_siginfo *info)
{
	int signal = (int)info->ssi_signo;
	bool has_program = session->options->command && !session->program_ended;
	if (signal == SIGUSR1) {
		inbox_send_order(&session->inbox, ORDER_REPORT);
		return;
	}
	session->spare_turns = TURNS_PER_SIGNAL;
	if (signal == SIGTSTP || (pid_t)info->ssi_pid == session->supervisor)
		return;
	if (signal != SIGCONT)
		session->interrupted_by = signal;
	// What the terminal sends goes to the whole group, the program included.
	if (has_program && (info->ssi_code != SI_KERNEL || signal == SIGHUP))
		inbox_send_order(&session->inbox, signal);
	else if (!has_program && signal != SIGCONT)
		detach(session);
}

static void deal_with_survivors(struct session *session)
{
	session->name_survivors_at = 0;
	if (session->detaches_from_survivors)
		detach(session);
	if (!session->detaching)
		print_survivors(session->analysis, session->collector.processes);
}

// Returns how long it is until the next is due.
static uint64_t run_timers(struct session *session)
{
	const struct tracing_options *options = session->options;
	uint64_t now = elapsed(session), next = now + IDLE_SLEEP;
	if (now >= session->next_flush) {
		session->next_flush = now + IDLE_SLEEP / 2;
		if (!analysis_flush(session->analysis))
			detach(session);
	}
	if (session->detach_at && now >= session->detach_at)
		detach(session);
	// The supervisor takes this for our death, and lets go without waiting for us to read.
	if (session->collector.failed)
		shutdown(session->inbox.socket, SHUT_WR);
	if (session->detach_at > now)
		next = MIN(next, session->detach_at);
	if (options->interval && now >= session->next_report) {
		if (!holds_back(session) && !session->report_began) {
			inbox_send_order(&session->inbox, ORDER_REPORT);
			session->report_began = now;
		}
		session->next_report = (now / options->interval + 1) * options->interval;
	}
	if (session->name_survivors_at && now >= session->name_survivors_at)
		deal_with_survivors(session);
	if (session->shows_status && now >= session->next_status) {
		status_line_show(session->analysis, now);
		session->next_status = now + STATUS_INTERVAL;
	}
	return MIN(next, options->interval ? session->next_report : next) - now;
}

static void wait_for_work(struct session *session, uint64_t nanoseconds, bool held)
{
	struct pollfd sources[] = {
		{ session->signal_fd, POLLIN, 0 },
		{ held ? -1 : session->collector.wake_fd, POLLIN, 0 },
		{ session->inbox.socket, POLLRDHUP, 0 },
	};
	ppoll(sources, G_N_ELEMENTS(sources), &(struct timespec){ .tv_nsec = (long)nanoseconds },
	      NULL);
	struct signalfd_siginfo info;
	if (sources[0].revents && read(session->signal_fd, &info, sizeof(info)) > 0)
		on_signal(session, &info);
	if (sources[1].revents)
		eventfd_read(session->collector.wake_fd, &(eventfd_t){ 0 });
	session->supervisor_left |= sources[2].revents != 0;
}

// Messages make output too, so they wait with the rings. Returns how many words were in those.
static uint64_t collect(struct session *session)
{
	uint64_t now = clock_calibrate(&session->collector.clock);
	uint64_t horizon = __atomic_load_n(&session->inbox.queue->horizon, __ATOMIC_SEQ_CST);
	take_messages(session);
	return collector_drain(&session->collector, horizon ? MIN(now, horizon) : now,
			       session->options->streaming);
}

static void run(struct session *session)
{
	for (;;) {
		store_release(&session->inbox.queue->turns, session->inbox.queue->turns + 1);
		bool held = holds_back(session);
		if (!held)
			session->last_unheld = elapsed(session);
		uint64_t words = !held || session->spare_turns ? collect(session) : 0;
		if (session->done || session->inbox.closed)
			return;
		if (held && words)
			session->spare_turns--;
		if (held)
			detach_if_unread(session);
		bool is_busy = !held && words >= BUSY_WORDS;
		collector_set_polling(&session->collector, is_busy);
		if (session->stop_signal)
			stop_with_program(session);
		uint64_t pause = run_timers(session);
		wait_for_work(session, is_busy ? MIN(pause, BUSY_SLEEP) : pause,
			      holds_back(session));
	}
}

// All signals stay blocked: what the program sends to its group must not stop or end us.
static int open_signals(void)
{
	static const int heard[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGCONT, SIGTSTP };
	sigset_t mask;
	sigemptyset(&mask);
	for (size_t i = 0; i < G_N_ELEMENTS(heard); i++) {
		struct sigaction action;
		// SIGHUP stays ignored if it was, as under nohup.
		if (heard[i] != SIGHUP || sigaction(SIGHUP, NULL, &action) != 0 ||
		    action.sa_handler != SIG_IGN)
			sigaddset(&mask, heard[i]);
	}
	return signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK);
}

// Nothing is traced any more, so Ctrl-\ may cut a long report short. Signals that have come so far
// were meant for the run, and must not end the command later.
static void close_signals(int signal_fd)
{
	for (struct signalfd_siginfo info; read(signal_fd, &info, sizeof(info)) > 0;)
		continue;
	close(signal_fd);
	sigset_t quit;
	sigemptyset(&quit);
	sigaddset(&quit, SIGQUIT);
	sigprocmask(SIG_UNBLOCK, &quit, NULL);
}

static bool conclude(struct session *session, GError **error)
{
	if (session->failure)
		return fail(error, "%s", session->failure);
	if (session->done && !session->collector.failed)
		return true;
	session->status = EXIT_TRACER_FAILED;
	return fail(error, session->collector.failed
				   ? "cannot map the records of a thread: out of memory"
				   : "the supervisor process was killed");
}

bool live_trace(const struct tracing_options *options, struct analysis *analysis, int *ret_status,
		GError **error)
{
	*ret_status = EXIT_TRACER_FAILED;
	int sockets[2], wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct message_queue *queue = mmap(NULL, sizeof(*queue), PROT_READ | PROT_WRITE,
					   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (wake_fd < 0 || queue == MAP_FAILED ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
		return fail_errno(error, "cannot start the supervisor");
	struct tick_clock clock = clock_start();
	sigset_t all, original;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &original);
	struct link_ends ends = { queue, sockets[1], wake_fd, options->attach ? getpid() : 0 };
	pid_t supervisor = fork();
	if (supervisor == 0) {
		close(sockets[0]);
		supervise(options, ends, &original);
		_exit(0);
	}
	if (supervisor < 0)
		return fail_errno(error, "cannot start the supervisor");
	close(sockets[1]);
	struct session session = {
		.options = options,
		.detach_at =
			options->attach && !options->only_programs->len ? 0 : options->duration,
		.analysis = analysis,
		.backlogs = analysis_backlogs(analysis),
		.supervisor = supervisor,
		.signal_fd = open_signals(),
		.shows_status = options->attach && isatty(STDERR_FILENO) &&
				!analysis_streams_to_terminal(analysis),
		.next_report = options->interval,
		.next_status = STATUS_INTERVAL,
	};
	inbox_init(&session.inbox, queue, sockets[0]);
	raise_own_limits();
	backlogs_start(session.backlogs);
	collector_start(&session.collector, analysis, clock, &session.inbox, wake_fd);
	run(&session);
	clear_status(&session);
	collector_finish(&session.collector);
	bool succeeded = conclude(&session, error);
	*ret_status = session.status;
	close_signals(session.signal_fd);
	waitpid(supervisor, NULL, 0);
	g_free(session.failure);
	inbox_deinit(&session.inbox);
	close(sockets[0]);
	close(wake_fd);
	munmap(queue, sizeof(*queue));
	return succeeded;
}

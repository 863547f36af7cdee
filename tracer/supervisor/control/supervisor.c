// The supervisor's loop: the agents' requests, stops, timers, the command's orders and jobs.
#include "tracer/supervisor/control/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "tracer/protocol/channel_file.h"
#include "tracer/supervisor/control/copies.h"
#include "tracer/supervisor/control/jobs.h"
#include "tracer/supervisor/control/lifecycle.h"
#include "tracer/supervisor/control/program.h"
#include "tracer/supervisor/control/requests.h"
#include "tracer/supervisor/control/restart.h"
#include "tracer/supervisor/control/safepoint.h"
#include "tracer/supervisor/control/signal_flood.h"
#include "tracer/supervisor/control/stall.h"
#include "tracer/supervisor/control/stops.h"
#include "tracer/supervisor/counters/page_readout.h"
#include "tracer/supervisor/process/frames.h"
#include "tracer/supervisor/process/listener.h"
#include "tracer/supervisor/process/registry.h"
#include "tracer/supervisor/process/uplink.h"

// Requests and traps come in bursts, and waking a sleeper costs more than handling one.
enum { POLLING_TIME = 150, POLLS_PER_WAIT = 40, ORDER_INTERVAL = 5000 };
enum { FIRST_CHECKPOINT = G_USEC_PER_SEC, LONGEST_CHECKPOINT_INTERVAL = 60 * G_USEC_PER_SEC };

void raise_own_limits(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

// Signals for the command's group must not reach us, and no reader should wait for our output.
static void step_aside(bool launched)
{
	if (launched)
		setpgid(0, 0);
	else
		setsid();
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) == 0)
			dup2(null, fd);
	}
	prctl(PR_SET_NAME, "mtrace-superv");
	raise_own_limits();
	struct rlimit limit;
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0)
		setrlimit(RLIMIT_FSIZE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

static void obey_orders(struct supervisor *supervisor)
{
	GByteArray *orders = supervisor->uplink->orders;
	for (size_t i = 0; i < orders->len; i++) {
		if (orders->data[i] == ORDER_REPORT)
			request_report(supervisor);
		else if (orders->data[i] == ORDER_DETACH)
			request_detach(supervisor);
		else if (orders->data[i] == ORDER_DROP_COPY)
			copies_drop_oldest(supervisor);
		else if (orders->data[i] < NSIG)
			program_forward(supervisor, orders->data[i]);
	}
	g_byte_array_set_size(orders, 0);
	if (!supervisor->uplink->closed)
		return;
	if (!supervisor->detaching)
		request_detach(supervisor);
	FOR_EACH_SPACE (space, supervisor) {
		if (space->channel_file)
			channel_file_discard_records(space->channel_file);
	}
	wake_at(supervisor, g_get_monotonic_time() + ORDER_INTERVAL);
}

// Each checkpoint repeats all counters, so they thin out as the run goes on.
static void take_checkpoint(struct supervisor *supervisor, int64_t now)
{
	if (now >= supervisor->next_checkpoint) {
		FOR_EACH_SPACE (space, supervisor) {
			read_out_accesses(space);
		}
		supervisor->next_checkpoint =
			now + CLAMP(now - supervisor->start_time, FIRST_CHECKPOINT,
				    LONGEST_CHECKPOINT_INTERVAL);
	}
	wake_at(supervisor, supervisor->next_checkpoint);
}

static void run_timers(struct supervisor *supervisor, int64_t now)
{
	supervisor->timer = INT64_MAX;
	program_send_due_signals(supervisor, now);
	copies_advance(supervisor);
	if (supervisor->options->streaming)
		take_checkpoint(supervisor, now);
	read_out_heat_if_due(supervisor, now);
	FOR_EACH_SPACE (space, supervisor) {
		check_held_exit(space);
		FOR_EACH_THREAD (thread, space) {
			restart_check_deadline(thread, now);
			flood_check_deadline(thread, now);
			safepoint_check_deadline(thread, now);
		}
	}
}

static bool is_done(const struct supervisor *supervisor)
{
	return !g_hash_table_size(supervisor->threads) && !supervisor->copies->len &&
	       (supervisor->program->gone || supervisor->detaching);
}

// Asking for a wait status takes time in proportion to the tracees, so it waits for a SIGCHLD.
static void take_signal(struct supervisor *supervisor, int signal_fd)
{
	struct signalfd_siginfo signal;
	if (read(signal_fd, &signal, sizeof(signal)) <= 0)
		return;
	if (signal.ssi_signo == SIGCHLD)
		supervisor->has_stops = true;
	else if (signal.ssi_signo == BELL_SIGNAL)
		listener_answer_doorbells(supervisor->listener);
	else
		request_detach(supervisor);
}

static void wait_for_orders_or_signals(struct supervisor *supervisor, int signal_fd,
				       int64_t microseconds)
{
	struct uplink *uplink = supervisor->uplink;
	struct pollfd sources[] = {
		{ signal_fd, POLLIN, 0 },
		{ uplink->closed ? -1 : uplink->ends.socket, POLLIN, 0 },
	};
	ppoll(sources, G_N_ELEMENTS(sources),
	      &(struct timespec){ microseconds / G_USEC_PER_SEC,
				  microseconds % G_USEC_PER_SEC * 1000 },
	      NULL);
	if (sources[1].revents)
		uplink_receive(uplink, 0);
}

static bool poll_requests(struct supervisor *supervisor)
{
	int polls = contention_allows_polling(&supervisor->contention) ? POLLS_PER_WAIT : 1;
	for (int i = 0; i < polls && supervisor->options->mode != MODE_NO_AGENT; i++) {
		if (serve_requests(supervisor))
			return true;
		__builtin_ia32_pause();
	}
	return false;
}

// For a while after any work, the next is most likely a request from the process that asked last.
// Returns whether it has looked for the command's orders too.
static bool rest(struct supervisor *supervisor, int signal_fd, int64_t now, int64_t last_work)
{
	struct listener *listener = supervisor->listener;
	int64_t longest = MAX(supervisor->timer - now, 0);
	bool expects_request = now - last_work < ORDER_INTERVAL && listener_has_latest(listener);
	if (!listener_rest(listener, expects_request))
		return false;
	if (listener_is_polling(listener))
		longest = MIN(longest, ORDER_INTERVAL);
	if (expects_request)
		supervisor->has_stops |= listener_await(listener, longest);
	else
		wait_for_orders_or_signals(supervisor, signal_fd, longest);
	return !expects_request;
}

static void run(struct supervisor *supervisor, int signal_fd)
{
	int64_t last_work = 0, last_orders = 0;
	while (!is_done(supervisor)) {
		bool worked = poll_requests(supervisor);
		take_signal(supervisor, signal_fd);
		worked |= handle_stops(supervisor);
		int64_t now = g_get_monotonic_time();
		if (now >= supervisor->timer)
			run_timers(supervisor, now);
		obey_orders(supervisor);
		stall_check(supervisor, now);
		advance_jobs(supervisor);
		if (worked) {
			contention_update(&supervisor->contention, now);
			last_work = now;
		}
		bool polls = contention_allows_polling(&supervisor->contention) &&
			     now - last_work < POLLING_TIME;
		bool has_work = supervisor->deferred->len || supervisor->has_stops ||
				supervisor->uplink->orders->len || (worked && supervisor->has_jobs);
		if (now - last_orders > ORDER_INTERVAL) {
			listener_rest(supervisor->listener, true);
			wait_for_orders_or_signals(supervisor, signal_fd, 0);
			last_orders = now;
		} else if (!polls && !has_work && !is_done(supervisor) &&
			   rest(supervisor, signal_fd, now, last_work)) {
			last_orders = g_get_monotonic_time();
		}
	}
}

void supervise(const struct tracing_options *options, struct link_ends ends, const sigset_t *mask)
{
	struct uplink uplink = { ends, .orders = g_byte_array_new() };
	struct program program = { .command_pid = getppid() };
	struct supervisor supervisor = {
		.options = options,
		.uplink = &uplink,
		.registry = registry_create(),
		.frames = frame_table_create(),
		.modules = module_cache_create(),
		.decoder = decoder_create(),
		.threads = g_hash_table_new(NULL, NULL),
		.early_stops = g_hash_table_new(NULL, NULL),
		.strays = g_hash_table_new(NULL, NULL),
		.deferred = g_array_new(false, false, sizeof(struct wait_result)),
		.spaces = g_ptr_array_new(),
		.spare_caches = g_array_new(false, false, sizeof(struct spare_cache)),
		.copies = g_array_new(false, false, sizeof(struct copy)),
		.has_stops = true,
		.program = &program,
		.contention = contention_start(),
		.start_time = g_get_monotonic_time(),
	};
	bool can_trace = program_can_be_found(&supervisor);
	if (can_trace && options->command)
		program_launch(&supervisor, mask);
	step_aside(options->command);
	supervisor.listener = listener_create();
	if (can_trace && options->attach)
		program_attach(&supervisor);
	sigset_t heard;
	sigemptyset(&heard);
	sigaddset(&heard, SIGCHLD);
	sigaddset(&heard, SIGTERM);
	sigaddset(&heard, BELL_SIGNAL);
	run(&supervisor, signalfd(-1, &heard, SFD_CLOEXEC | SFD_NONBLOCK));
	uplink_send(&uplink, (struct message){ .type = MESSAGE_DONE });
	uplink_push(&uplink);
}

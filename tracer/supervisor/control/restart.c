// Restarts the system calls that our stops interrupt, and ends them when their time is up.
#include "tracer/supervisor/control/restart.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tracer/supervisor/control/position.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

// The kernel restarts a call with this code unless a handler runs, and then reports EINTR.
enum { ERESTARTNOHAND = 514 };

enum timeout { NO_TIMEOUT, MILLISECONDS, TIMESPEC, IO_URING, SOCKET_RECEIVE, SOCKET_SEND };

// These come from linux/io_uring.h of Linux 6.13.
enum {
	HAS_EXTRA_ARGUMENT = 1 << 3,
	IS_ABSOLUTE = 1 << 5,
	IS_REGISTERED = 1 << 6,
	TIMESPEC_AT = 16
};

static const struct interruptible {
	int number;
	enum timeout timeout;
	enum gpr argument;
	int timeout_result;
} calls[] = {
	{ SYS_epoll_wait, MILLISECONDS, GPR_R10, 0 },
	{ SYS_epoll_pwait, MILLISECONDS, GPR_R10, 0 },
	{ SYS_epoll_pwait2, TIMESPEC, GPR_R10, 0 },
	{ SYS_rt_sigtimedwait, TIMESPEC, GPR_RDX, -EAGAIN },
	{ SYS_semtimedop, TIMESPEC, GPR_R10, -EAGAIN },
	{ SYS_io_getevents, TIMESPEC, GPR_R8, 0 },
	{ SYS_semop, NO_TIMEOUT, GPR_RDI, 0 },
	{ SYS_io_pgetevents, TIMESPEC, GPR_R8, 0 },
	{ SYS_io_uring_enter, IO_URING, GPR_R8, -ETIME },
	{ SYS_accept, SOCKET_RECEIVE, GPR_RDI, -EAGAIN },
	{ SYS_accept4, SOCKET_RECEIVE, GPR_RDI, -EAGAIN },
	{ SYS_read, SOCKET_RECEIVE, GPR_RDI, -EAGAIN },
	{ SYS_readv, SOCKET_RECEIVE, GPR_RDI, -EAGAIN },
	{ SYS_recvfrom, SOCKET_RECEIVE, GPR_RDI, -EAGAIN },
	{ SYS_recvmsg, SOCKET_RECEIVE, GPR_RDI, -EAGAIN },
	{ SYS_recvmmsg, SOCKET_RECEIVE, GPR_RDI, -EAGAIN },
	{ SYS_connect, SOCKET_SEND, GPR_RDI, -EINPROGRESS },
	{ SYS_write, SOCKET_SEND, GPR_RDI, -EAGAIN },
	{ SYS_writev, SOCKET_SEND, GPR_RDI, -EAGAIN },
	{ SYS_sendto, SOCKET_SEND, GPR_RDI, -EAGAIN },
	{ SYS_sendmsg, SOCKET_SEND, GPR_RDI, -EAGAIN },
	{ SYS_sendmmsg, SOCKET_SEND, GPR_RDI, -EAGAIN },
	{ SYS_sendfile, SOCKET_SEND, GPR_RDI, -EAGAIN },
};

static int64_t microseconds(int64_t seconds, int64_t fraction)
{
	return CLAMP(seconds, 0, INT32_MAX) * G_USEC_PER_SEC + CLAMP(fraction, 0, G_USEC_PER_SEC);
}

static int64_t socket_timeout(const struct thread *thread, uint64_t fd, int option)
{
	int process = (int)syscall(SYS_pidfd_open, thread->tgid, 0);
	int socket = (int)syscall(SYS_pidfd_getfd, process, fd, 0);
	struct timeval timeout = { 0 };
	if (socket >= 0) {
		getsockopt(socket, SOL_SOCKET, option, &timeout, &(socklen_t){ sizeof(timeout) });
		close(socket);
	}
	if (process >= 0)
		close(process);
	return microseconds(timeout.tv_sec, timeout.tv_usec);
}

// Returns microseconds, or 0 or less if there is no timeout.
static int64_t timeout_of(struct thread *thread, const struct interruptible *call)
{
	uint64_t argument = *thread_register(thread, call->argument);
	struct timespec timeout = { 0 };
	switch (call->timeout) {
	case MILLISECONDS:
		return (int64_t)(int32_t)argument * 1000;
	case IO_URING:
		if ((thread->regs.r10 & (HAS_EXTRA_ARGUMENT | IS_ABSOLUTE)) != HAS_EXTRA_ARGUMENT)
			return 0;
		argument = space_peek(thread->space, argument + TIMESPEC_AT);
		__attribute__((fallthrough));
	case TIMESPEC:
		space_read(thread->space, argument, &timeout, sizeof(timeout));
		return microseconds(timeout.tv_sec, timeout.tv_nsec / 1000 + (timeout.tv_nsec > 0));
	case SOCKET_RECEIVE:
	case SOCKET_SEND:
		return socket_timeout(thread, argument,
				      call->timeout == SOCKET_SEND ? SO_SNDTIMEO : SO_RCVTIMEO);
	default:
		return 0;
	}
}

void restart_if_interrupted(struct thread *thread)
{
	// The agent's own waits try again by themselves; a filter may forbid restart_syscall.
	if (restart_is_pending(thread) && thread_is_on_agent_stack(thread)) {
		thread->regs.rax = -EINTR;
		thread->regs_changed = true;
	}
	// The kernel restarts io_pgetevents itself, but with the whole timeout each time.
	bool is_interrupted =
		(long)thread->regs.rax == -EINTR ||
		(thread->regs.orig_rax == SYS_io_pgetevents && restart_is_pending(thread));
	// A registered timeout lies where we cannot find it, so such a call keeps its EINTR.
	if (thread->regs.orig_rax == SYS_io_uring_enter && thread->regs.r10 & IS_REGISTERED)
		return;
	const struct interruptible *call = NULL;
	for (size_t i = 0; is_interrupted && i < G_N_ELEMENTS(calls); i++) {
		if ((long)thread->regs.orig_rax == calls[i].number)
			call = &calls[i];
	}
	if (!call)
		return;
	int64_t now = g_get_monotonic_time();
	if (!thread->deadline) {
		int64_t timeout = timeout_of(thread, call);
		thread->deadline = timeout > 0 ? now + timeout : 0;
	}
	bool expired = thread->deadline && now >= thread->deadline;
	thread->regs.rax = expired ? call->timeout_result : -ERESTARTNOHAND;
	thread->regs_changed = true;
	if (expired)
		thread->deadline = 0;
	else if (thread->deadline)
		wake_at(thread->space->supervisor, thread->deadline);
}

void restart_check_deadline(struct thread *thread, int64_t now)
{
	if (thread->deadline && now >= thread->deadline)
		thread_interrupt(thread);
	if (thread->deadline)
		wake_at(thread->space->supervisor, MAX(thread->deadline, now + 1000));
}

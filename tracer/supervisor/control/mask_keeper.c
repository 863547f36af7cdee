// Starts the keeper, and keeps the list of blocked signals that it shares with us.
#include "tracer/supervisor/control/mask_keeper.h"

#include <glib.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/protocol/channel.h"
#include "tracer/supervisor/process/await.h"

enum { CAPACITY = 512, PATIENCE_SECONDS = 10 };

struct blocked_signal {
	pid_t tid; // 0 in an unused entry.
	int signal;
};

static struct blocked_signal *list;

static void unblock(struct blocked_signal blocked)
{
	int status;
	uint64_t mask;
	if (ptrace(PTRACE_SEIZE, blocked.tid, 0, 0) ||
	    ptrace(PTRACE_INTERRUPT, blocked.tid, 0, 0) ||
	    waitpid(blocked.tid, &status, __WALL) < 0 ||
	    ptrace(PTRACE_GETSIGMASK, blocked.tid, sizeof(mask), &mask))
		return;
	mask &= ~signal_bit(blocked.signal);
	ptrace(PTRACE_SETSIGMASK, blocked.tid, sizeof(mask), &mask);
	ptrace(PTRACE_DETACH, blocked.tid, 0, status >> 16 ? 0L : (long)WSTOPSIG(status));
}

// The kernel lets the tracees go before it gives us a new parent. Every signal is blocked here.
static _Noreturn void keep_masks(pid_t supervisor)
{
	sigset_t wake;
	sigemptyset(&wake);
	sigaddset(&wake, SIGUSR1);
	setpgid(0, 0);
	prctl(PR_SET_NAME, "mtrace-keeper");
	prctl(PR_SET_PDEATHSIG, SIGUSR1);
	while (getppid() == supervisor)
		sigwaitinfo(&wake, NULL);
	limit_lifetime(PATIENCE_SECONDS);
	for (size_t i = 0; i < CAPACITY; i++) {
		if (list[i].tid)
			unblock(list[i]);
	}
	_exit(0);
}

static bool start(void)
{
	void *memory = mmap(NULL, CAPACITY * sizeof(*list), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return false;
	list = memory;
	pid_t supervisor = getpid();
	// Without the process, holding a signal off is still better than never getting on.
	if (fork() == 0)
		keep_masks(supervisor);
	return true;
}

static struct blocked_signal *find(pid_t tid)
{
	for (size_t i = 0; list && i < CAPACITY; i++) {
		if (list[i].tid == tid)
			return &list[i];
	}
	return NULL;
}

bool mask_keeper_add(pid_t tid, int signal)
{
	struct blocked_signal *entry = list || start() ? find(0) : NULL;
	if (entry) {
		entry->signal = signal;
		store_release(&entry->tid, tid);
	}
	return entry;
}

void mask_keeper_remove(pid_t tid)
{
	struct blocked_signal *entry = find(tid);
	if (entry)
		entry->tid = 0;
}

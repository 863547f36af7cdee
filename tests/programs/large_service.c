// A service that is large enough to be checked through a copy. Its threads move blocks about all
// the time, so only a still image shows that just one block is lost. Its argument says where it
// keeps the only pointer to another, or what else stands in the way of a fork.
//
// Each line of input makes it lose that block and keep the other, once, and answer. The answer is
// "ok" unless it has seen a child, a SIGCHLD, or a second run of itself. A "?" asks whether
// it has ever reaped a copy.
// flags: -D_GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STEP __attribute__((noinline)) static

enum { BALLAST = 40 << 20, PLACES = 64, SPACING = BALLAST / PLACES / sizeof(void *) };

static void *volatile *places;
static void *volatile *hiding_place;
static void *volatile lost;
static volatile sig_atomic_t disturbed;
static volatile int *second_runs; // It is shared, so a copy that ran would show.
static pid_t own_pid;

static void note_signal(int number)
{
	disturbed = number;
}

STEP void lose(void)
{
	lost = malloc(100);
	lost = NULL;
}

STEP void hide(void)
{
	*hiding_place = malloc(200);
}

STEP void *renew(void *old)
{
	free(old);
	return malloc(300);
}

static void *shuffle(void *first)
{
	for (size_t i = (size_t)first;; i = (i + 2) % PLACES) {
		void *volatile *from = &places[i * SPACING];
		void *volatile *to = &places[(i + 22) % PLACES * SPACING];
		void *old = *to;
		*to = *from;
		*from = renew(old);
		*second_runs += getpid() != own_pid;
		usleep(50);
	}
	return NULL;
}

static void *map_page(int sharing)
{
	return mmap(NULL, 4096, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
}

// Overwrites what the calls before it left on the stack.
STEP void wipe_stack(void)
{
	volatile char frame[4096];
	for (size_t i = 0; i < sizeof(frame); i++)
		frame[i] = 0;
}

// From now on a clone or a close_range kills the process.
static bool forbid_copies(void)
{
	enum { CLOSE_RANGE_CALL = 436 };
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CLOSE_RANGE_CALL, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog filter = { sizeof(steps) / sizeof(*steps), steps };
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	       syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) ==
		       0;
}

// Nothing reads this descriptor, so a fork would wait for ever.
static bool follow_forks(void)
{
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
	struct uffdio_api api = { .api = UFFD_API, .features = UFFD_FEATURE_EVENT_FORK };
	struct uffdio_register page = { .range = { (size_t)map_page(MAP_PRIVATE), 4096 },
					.mode = UFFDIO_REGISTER_MODE_MISSING };
	return ioctl(fd, UFFDIO_API, &api) == 0 && ioctl(fd, UFFDIO_REGISTER, &page) == 0;
}

static bool set_up_obstacle(const char *name)
{
	if (strcmp(name, "seccomp") == 0)
		return forbid_copies();
	if (strcmp(name, "userfaultfd") == 0)
		return follow_forks();
	// A copy would be the new namespace's init, whose end would make every later fork fail.
	return strcmp(name, "pid_namespace") != 0 || unshare(CLONE_NEWPID) == 0;
}

static void tell_of_copies(void)
{
	struct rusage children;
	getrusage(RUSAGE_CHILDREN, &children);
	dprintf(STDOUT_FILENO, children.ru_maxrss ? "copied\n" : "never copied\n");
}

int main(int argc, char **argv)
{
	const char *where = argc > 1 ? argv[1] : "";
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	(void)signal(SIGCHLD, note_signal);
	own_pid = getpid();
	second_runs = map_page(MAP_SHARED);
	places = memset(malloc(BALLAST), 0, BALLAST);
	hiding_place = map_page(strcmp(where, "shared") == 0 ? MAP_SHARED : MAP_PRIVATE);
	if (strcmp(where, "dontfork") == 0 || strcmp(where, "wipeonfork") == 0)
		madvise((void *)hiding_place, 4096,
			*where == 'd' ? MADV_DONTFORK : MADV_WIPEONFORK);
	if (strcmp(where, "locked") == 0)
		mlock((void *)hiding_place, 4096);
	pthread_create(&(pthread_t){ 0 }, NULL, shuffle, NULL);
	pthread_create(&(pthread_t){ 0 }, NULL, shuffle, (void *)1);
	dprintf(STDOUT_FILENO, set_up_obstacle(where) ? "ok\n" : "unsupported\n");
	for (char byte; read(STDIN_FILENO, &byte, 1) > 0;) {
		if (byte == '?') {
			tell_of_copies();
			continue;
		}
		if (!*hiding_place) {
			lose();
			hide();
			wipe_stack();
		}
		*second_runs += getpid() != own_pid;
		bool has_child = waitpid(-1, NULL, WNOHANG) >= 0 || errno != ECHILD;
		dprintf(STDOUT_FILENO,
			disturbed || has_child || *second_runs ? "disturbed\n" : "ok\n");
	}
	return 0;
}

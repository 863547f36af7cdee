// A service that is large enough to be checked through a copy. Its threads move blocks about all
// the time, so only a still image shows that just one block is lost. Its argument says where it
// keeps the only pointer to another.
//
// Each line of input makes it lose that block and keep the other, once, and answer. The answer is
// "ok" unless it has seen a child, a SIGCHLD, or a second run of itself.
// flags: -D_GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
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
	dprintf(STDOUT_FILENO, "ok\n");
	for (char byte; read(STDIN_FILENO, &byte, 1) > 0;) {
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

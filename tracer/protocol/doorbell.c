// Runs the thread that waits on a bell's futex.
#include "tracer/protocol/doorbell.h"

#include <glib.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STACK_SIZE = 128 << 10, LONGEST_SLEEP = 999999999 };

struct doorbell {
	struct bell *bell;
	void (*ring)(void *context);
	void *context;
	bool closing;
	pthread_t thread;
};

void futex_wake(uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

void futex_wait(uint32_t *word, uint32_t value, long nanoseconds)
{
	syscall(SYS_futex, word, FUTEX_WAIT, value, &(struct timespec){ .tv_nsec = nanoseconds });
}

static void *listen_to_bell(void *argument)
{
	struct doorbell *doorbell = argument;
	for (uint32_t heard = 0;;) {
		uint32_t count = load_acquire(&doorbell->bell->count);
		if (load_acquire(&doorbell->closing))
			return NULL;
		if (count != heard)
			doorbell->ring(doorbell->context);
		heard = count;
		futex_wait(&doorbell->bell->count, heard, LONGEST_SLEEP);
	}
}

struct doorbell *doorbell_create(struct bell *bell, void (*ring)(void *context), void *context)
{
	struct doorbell *doorbell = g_new(struct doorbell, 1);
	*doorbell = (struct doorbell){ .bell = bell, .ring = ring, .context = context };
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	if (pthread_create(&doorbell->thread, &attributes, listen_to_bell, doorbell) != 0)
		g_clear_pointer(&doorbell, g_free);
	pthread_attr_destroy(&attributes);
	return doorbell;
}

void doorbell_destroy(struct doorbell *doorbell)
{
	if (doorbell) {
		store_release(&doorbell->closing, true);
		__atomic_add_fetch(&doorbell->bell->count, 1, __ATOMIC_SEQ_CST);
		futex_wake(&doorbell->bell->count);
		pthread_join(doorbell->thread, NULL);
	}
	g_free(doorbell);
}

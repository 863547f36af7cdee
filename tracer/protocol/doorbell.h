// Listens to a bell in shared memory on a thread of its own, since poll() cannot wait for a futex.
#pragma once

#include "tracer/protocol/channel.h"

// The values of a bell's `watched`, which is a futex too.
enum bell_watch {
	BELL_UNWATCHED, // A doorbell's thread sleeps on `count`.
	BELL_POLLED, // The listener is awake, and needs no wake-up.
	BELL_AWAITED, // The listener itself sleeps on `watched`.
};

struct doorbell;

// The thread calls `ring`. Returns NULL if it cannot be started.
struct doorbell *doorbell_create(struct bell *bell, void (*ring)(void *context), void *context);
void doorbell_destroy(struct doorbell *doorbell);

// Wakes all who wait on a word of shared memory.
void futex_wake(uint32_t *word);
void futex_wait(uint32_t *word, uint32_t value, long nanoseconds);

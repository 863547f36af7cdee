// Turns the strokes of a bell in shared memory into events on an eventfd, which poll() can wait
// for.
#pragma once

#include "tracer/protocol/channel.h"

struct doorbell;

struct doorbell *doorbell_create(struct bell *bell, int wake_fd);
void doorbell_destroy(struct doorbell *doorbell);

// Wakes all who wait on a word of shared memory.
void futex_wake(uint32_t *word);
void futex_wait(uint32_t *word, uint32_t value, long nanoseconds);

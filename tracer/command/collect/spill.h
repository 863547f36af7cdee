// A private extension of one ring, for the records that come while the command is busy.
#pragma once

#include <stdint.h>

// Words keep the positions that they had in the ring, and lie at (position - origin) & mask. Zeroed
// is empty.
struct spill {
	uint64_t *words;
	uint64_t mask; // One less than the number of words, which is a power of two.
	uint64_t origin;
	uint64_t head; // The ring has been copied up to here.
};

// Copies the ring's words from `spill->head` up to `head`, and keeps those from `tail` on.
void spill_extend(struct spill *spill, const uint64_t *ring, uint64_t ring_mask, uint64_t tail,
		  uint64_t head);
void spill_clear(struct spill *spill);

static inline uint64_t spill_capacity(const struct spill *spill)
{
	return spill->words ? spill->mask + 1 : 0;
}

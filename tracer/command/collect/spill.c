// Copies a ring's words into a larger circle, which doubles as it fills.
#include "tracer/command/collect/spill.h"

#include <glib.h>

static void copy_words(uint64_t *to, uint64_t to_mask, const uint64_t *from, uint64_t from_mask,
		       uint64_t start, uint64_t end)
{
	for (uint64_t at = start; at != end; at++)
		to[at & to_mask] = __atomic_load_n(&from[at & from_mask], __ATOMIC_RELAXED);
}

void spill_extend(struct spill *spill, const uint64_t *ring, uint64_t ring_mask, uint64_t tail,
		  uint64_t head)
{
	if (!spill->words)
		spill->head = tail;
	if (!spill->words || head - tail > spill_capacity(spill)) {
		uint64_t capacity = UINT64_C(1) << g_bit_storage(MAX(head - tail, ring_mask));
		uint64_t *words = g_new(uint64_t, capacity);
		copy_words(words, capacity - 1, spill->words, spill->mask, tail, spill->head);
		g_free(spill->words);
		*spill = (struct spill){ words, capacity - 1, spill->head };
	}
	copy_words(spill->words, spill->mask, ring, ring_mask, spill->head, head);
	spill->head = head;
}

void spill_clear(struct spill *spill)
{
	g_free(spill->words);
	*spill = (struct spill){ 0 };
}

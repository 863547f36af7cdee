// Copies a ring's words into a larger circle, which doubles as it fills.
#include "tracer/command/collect/spill.h"

#include <glib.h>

// Appends the words of `from`, which is a circle too, up to `end`.
static void append(struct spill *spill, const struct spill *from, uint64_t end)
{
	for (uint64_t at = spill->head; at != end; at++)
		spill->words[(at - spill->origin) & spill->mask] = __atomic_load_n(
			&from->words[(at - from->origin) & from->mask], __ATOMIC_RELAXED);
	spill->head = end;
}

// Copying a large spill would take longer than a ring lasts. None is needed unless it has wrapped
// around, which it does not while nothing is read from it.
static void grow(struct spill *spill, uint64_t capacity, uint64_t tail)
{
	if (spill->head - spill->origin <= spill_capacity(spill)) {
		spill->words = g_renew(uint64_t, spill->words, capacity);
		spill->mask = capacity - 1;
		return;
	}
	struct spill old = *spill;
	*spill = (struct spill){ g_new(uint64_t, capacity), capacity - 1, tail, tail };
	append(spill, &old, old.head);
	g_free(old.words);
}

void spill_extend(struct spill *spill, const uint64_t *ring, uint64_t ring_mask, uint64_t tail,
		  uint64_t head)
{
	if (!spill->words)
		spill->origin = spill->head = tail;
	if (!spill->words || head - tail > spill_capacity(spill))
		grow(spill, UINT64_C(1) << g_bit_storage(MAX(head - tail, ring_mask)), tail);
	append(spill, &(struct spill){ .words = (uint64_t *)ring, .mask = ring_mask }, head);
}

void spill_clear(struct spill *spill)
{
	g_free(spill->words);
	*spill = (struct spill){ 0 };
}

// A spill keeps every unread word, whether it grows before or after it has wrapped around.
#include "tracer/command/collect/spill.h"

#include <glib.h>

enum { RING_WORDS = 64, FIRST_POSITION = 1000003 };

static void test_words_outlast_growth(void)
{
	for (int pace = 0; pace < RING_WORDS / 2; pace++) {
		struct spill spill = { 0 };
		uint64_t ring[RING_WORDS], tail = FIRST_POSITION, head = tail;
		for (int step = 0; step < 200; step++) {
			for (int left = g_test_rand_int_range(1, RING_WORDS); left--; head++)
				ring[head % RING_WORDS] = head;
			spill_extend(&spill, ring, RING_WORDS - 1, tail, head);
			for (uint64_t at = tail; at < head; at++)
				g_assert_cmpuint(spill.words[(at - spill.origin) & spill.mask], ==,
						 at);
			tail = MIN(tail + pace, head);
		}
		spill_clear(&spill);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/spill/growth", test_words_outlast_growth);
	return g_test_run();
}

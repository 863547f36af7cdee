// Picks the few heaviest of many items.
#pragma once

#include <glib.h>
#include <stddef.h>
#include <stdint.h>

// Zero leaves the item out.
typedef uint64_t weigh_item(const void *item);

// Pointers to at most `limit` items of an array: the heaviest first, and equals in their order.
// *ret_total, if asked for, is how many had a weight.
GPtrArray *rank_items(const void *items, size_t count, size_t item_size, weigh_item *weigh,
		      size_t limit, size_t *ret_total);

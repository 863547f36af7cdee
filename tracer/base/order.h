// For comparison functions.
#pragma once

#include <stdint.h>

// -1, 0 or 1 as `a` is below, equal to or above `b`. It cannot overflow as a subtraction can.
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static inline int order_words(const void *left, const void *right)
{
	return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

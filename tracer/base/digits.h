// Numbers for the outputs that write them by the million, where printf would take several times
// as long as tracing. Each writes digits with no prefix or terminator, and returns their end.
#pragma once

#include <stdint.h>

enum { MAX_HEX_DIGITS = 16, MAX_DECIMAL_DIGITS = 20 };

static inline char *put_hex(char *out, uint64_t value)
{
	int digits = MAX_HEX_DIGITS - __builtin_clzll(value | 1) / 4;
	while (digits--)
		*out++ = "0123456789abcdef"[value >> 4 * digits & 0xf];
	return out;
}

// Writes the last `count` digits, with leading zeros.
static inline char *put_padded_decimal(char *out, uint64_t value, int count)
{
	for (int i = count; i-- > 0; value /= 10)
		out[i] = (char)('0' + value % 10);
	return out + count;
}

static inline char *put_decimal(char *out, uint64_t value)
{
	int count = 1;
	for (uint64_t rest = value / 10; rest; rest /= 10)
		count++;
	return put_padded_decimal(out, value, count);
}

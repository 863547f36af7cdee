// Tells which of jemalloc's controls change an arena. An arena's handle is its index plus one, as
// in the flags of mallocx(). This file is part of recorder.c.
#pragma once

#include "tracer/agent/recorder/recorder.h"

// The places of "reset" and "destroy" under "arena.<i>", and of "arena" under "thread". Unlike
// those of the first level, they are the same in all of jemalloc 5.
enum { MIB_RESET = 3, MIB_DESTROY = 4, MIB_THREAD_ARENA = 0 };

static inline uint64_t arena_in_flags(uint64_t flags)
{
	return (uint32_t)flags >> 20;
}

// Reads whole aligned words, which never cross into a page that the bytes are not on.
static inline uint8_t peek_byte(struct recorder *recorder, uint64_t address)
{
	return host_peek(recorder, address & -8) >> address % 8 * 8;
}

static inline bool starts_with(struct recorder *recorder, uint64_t at, const char *text)
{
	while (*text && peek_byte(recorder, at++) == (uint8_t)*text)
		text++;
	return !*text;
}

static inline struct arena_change bind_thread(struct recorder *recorder, uint64_t index_address)
{
	uint32_t index = host_peek(recorder, index_address & -8) >> index_address % 8 * 8;
	return (struct arena_change){ ARENA_MADE_DEFAULT, index + UINT64_C(1) };
}

// `arguments` are (name, old value, its size, new value, its size), of a call that succeeded.
static inline struct arena_change read_mallctl(struct recorder *recorder, const uint64_t *arguments)
{
	uint64_t at = arguments[0], index = 0;
	if (arguments[3] && starts_with(recorder, at, "thread.arena"))
		return bind_thread(recorder, arguments[3]);
	if (!starts_with(recorder, at, "arena."))
		return (struct arena_change){ ARENA_UNCHANGED, 0 };
	at += sizeof("arena.") - 1;
	for (uint8_t digit; (digit = peek_byte(recorder, at) - '0') < 10; at++)
		index = index * 10 + digit;
	return (struct arena_change){ starts_with(recorder, at, ".reset")     ? ARENA_RESET
				      : starts_with(recorder, at, ".destroy") ? ARENA_DESTROYED
									      : ARENA_UNCHANGED,
				      index + 1 };
}

// `arguments` are (indexes, their count, old value, its size, new value, its size). No other
// control with such indexes takes such values.
static inline struct arena_change read_mallctl_by_mib(struct recorder *recorder,
						      const uint64_t *arguments)
{
	uint64_t mib = arguments[0], count = arguments[1], new_value = arguments[4];
	uint64_t last = host_peek(recorder, mib + 8 * (count - 1));
	if (count == 2 && last == MIB_THREAD_ARENA && new_value && arguments[5] == sizeof(unsigned))
		return bind_thread(recorder, new_value);
	if (count != 3 || arguments[2] || new_value || (last != MIB_RESET && last != MIB_DESTROY))
		return (struct arena_change){ ARENA_UNCHANGED, 0 };
	return (struct arena_change){ last == MIB_RESET ? ARENA_RESET : ARENA_DESTROYED,
				      host_peek(recorder, mib + 8) + 1 };
}

// The routines and system calls that --check-accesses judges by their arguments, and how a bad
// access passes through a ring. The agent includes this header.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// What a routine reads and writes. `n` is its last argument, a count of characters.
enum routine_effect {
	EFFECT_COPY, // (to, from, n)
	EFFECT_FILL, // (to, character, n)
	EFFECT_COMPARE, // (left, right, n), up to their first difference.
	EFFECT_FIND, // (bytes, character, n)
	EFFECT_FIND_LAST, // Likewise, from the end.
	EFFECT_FIND_UNBOUNDED, // (bytes, character)
	// From here on, a terminator ends the work too.
	EFFECT_LENGTH, // (string)
	EFFECT_LENGTH_N, // (string, n)
	EFFECT_FIND_IN_STRING, // (string, character)
	EFFECT_COMPARE_STRINGS, // (left, right)
	EFFECT_COMPARE_STRINGS_N,
	EFFECT_COMPARE_FOLDED, // Likewise, without regard to case.
	EFFECT_COMPARE_FOLDED_N,
	EFFECT_COPY_STRING, // (to, from)
	EFFECT_COPY_STRING_N, // It fills all `n`.
	EFFECT_APPEND, // (to, from)
	EFFECT_APPEND_N,
	EFFECT_SPAN, // (string, set)
	EFFECT_SPAN_OTHERS,
	EFFECT_FIND_STRING, // (string, part)
};

struct routine {
	char name[15];
	uint8_t effect; // enum routine_effect
	uint8_t width; // Of a character.
};

// C libraries have versions of these that read whole words or vectors past the end on purpose.
// Where several share their code, the earliest gives the name.
static const struct routine routines[] = {
	{ "memcpy", EFFECT_COPY, 1 },
	{ "memmove", EFFECT_COPY, 1 },
	{ "mempcpy", EFFECT_COPY, 1 },
	{ "memset", EFFECT_FILL, 1 },
	{ "memcmp", EFFECT_COMPARE, 1 },
	{ "__memcmpeq", EFFECT_COMPARE, 1 },
	{ "memchr", EFFECT_FIND, 1 },
	{ "memrchr", EFFECT_FIND_LAST, 1 },
	{ "rawmemchr", EFFECT_FIND_UNBOUNDED, 1 },
	{ "strlen", EFFECT_LENGTH, 1 },
	{ "strrchr", EFFECT_LENGTH, 1 },
	{ "strnlen", EFFECT_LENGTH_N, 1 },
	{ "strchr", EFFECT_FIND_IN_STRING, 1 },
	{ "strchrnul", EFFECT_FIND_IN_STRING, 1 },
	{ "strcmp", EFFECT_COMPARE_STRINGS, 1 },
	{ "strncmp", EFFECT_COMPARE_STRINGS_N, 1 },
	{ "strcasecmp_l", EFFECT_COMPARE_FOLDED, 1 },
	{ "strncasecmp_l", EFFECT_COMPARE_FOLDED_N, 1 },
	{ "strcasecmp", EFFECT_COMPARE_FOLDED, 1 },
	{ "strncasecmp", EFFECT_COMPARE_FOLDED_N, 1 },
	{ "strcpy", EFFECT_COPY_STRING, 1 },
	{ "stpcpy", EFFECT_COPY_STRING, 1 },
	{ "strncpy", EFFECT_COPY_STRING_N, 1 },
	{ "stpncpy", EFFECT_COPY_STRING_N, 1 },
	{ "strcat", EFFECT_APPEND, 1 },
	{ "strncat", EFFECT_APPEND_N, 1 },
	{ "strspn", EFFECT_SPAN, 1 },
	{ "strcspn", EFFECT_SPAN_OTHERS, 1 },
	{ "strpbrk", EFFECT_SPAN_OTHERS, 1 },
	{ "strstr", EFFECT_FIND_STRING, 1 },
	{ "wmemset", EFFECT_FILL, 4 },
	{ "wmemcmp", EFFECT_COMPARE, 4 },
	{ "wmemchr", EFFECT_FIND, 4 },
	{ "wcslen", EFFECT_LENGTH, 4 },
	{ "wcsrchr", EFFECT_LENGTH, 4 },
	{ "wcsnlen", EFFECT_LENGTH_N, 4 },
	{ "wcschr", EFFECT_FIND_IN_STRING, 4 },
	{ "wcscmp", EFFECT_COMPARE_STRINGS, 4 },
	{ "wcsncmp", EFFECT_COMPARE_STRINGS_N, 4 },
	{ "wcscpy", EFFECT_COPY_STRING, 4 },
	{ "wcpcpy", EFFECT_COPY_STRING, 4 },
	{ "wcsncpy", EFFECT_COPY_STRING_N, 4 },
	{ "wcpncpy", EFFECT_COPY_STRING_N, 4 },
	{ "wcscat", EFFECT_APPEND, 4 },
	{ "wcsncat", EFFECT_APPEND_N, 4 },
};

enum { ROUTINE_COUNT = sizeof(routines) / sizeof(*routines) };

// Who made a call on a block. A forked process inherits the stamps of its ancestors, whose sites
// have other numbers, so `forks` tells whose it is.
union stamp {
	uint64_t word;
	struct {
		uint64_t site_plus_one : 24; // It is 0 if the site is not known.
		uint64_t thread : 20;
		// In the agent it counts the forks before the call, and in a ring those since.
		uint64_t forks : 4;
	};
};

enum { STAMP_BITS = 48, CALL_NAME_SIZE = 24 };

// The words of a RECORD_BAD_ACCESS, whose site is that of the access.
struct bad_access_record {
	uint64_t address;
	uint64_t size;
	uint64_t block;
	uint64_t block_size;
	union stamp allocation;
	union stamp release;
	char call[CALL_NAME_SIZE]; // The routine or the system call, or "".
	uint8_t store;
	uint8_t is_freed;
	uint8_t is_system_call;
};

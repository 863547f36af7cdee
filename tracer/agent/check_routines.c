// Checks a call of a string routine as it begins: finds the bytes that a plain loop would touch.
#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "tracer/agent/check.h"

#define NO_LIMIT (UINT64_MAX / 8)

// These constants have the lowest or highest bit of each character of a word.
HOT uint64_t lowest_bits(unsigned width)
{
	return width == 1 ? UINT64_C(0x0101010101010101) : UINT64_C(0x100000001);
}

// The first character that is 0 has the lowest bit of the result.
HOT uint64_t zeros_in(uint64_t word, unsigned width)
{
	return (word - lowest_bits(width)) & ~word & lowest_bits(width) << (8 * width - 1);
}

// Reads the bytes up to the end of the page, at most 8, and says how many those are.
HOT uint64_t peek_on_page(uint64_t at, unsigned *ret_count)
{
	unsigned room = HEAP_PAGE_SIZE - at % HEAP_PAGE_SIZE;
	*ret_count = room < 8 ? room : 8;
	return room < 8 ? peek(at + room - 8) >> 8 * (8 - room) : peek(at);
}

HOT uint8_t byte_at(uint64_t at)
{
	return peek(at & -8) >> at % 8 * 8;
}

// The wait returns at once, and the kernel's answer tells a word of 0 from one that faults.
bool is_readable(uint64_t at)
{
	return peek(at) || kernel_call(SYS_futex, at, FUTEX_WAIT_PRIVATE, 1,
				       (uintptr_t)(long[2]){ 0 }) != -EFAULT;
}

uint64_t search_length(uint64_t at, uint64_t limit, unsigned width, uint32_t wanted, uint32_t other)
{
	uint64_t mask = width == 1 ? UINT8_MAX : UINT32_MAX, done = 0;
	uint64_t first = (wanted & mask) * lowest_bits(width);
	uint64_t second = (other & mask) * lowest_bits(width);
	limit = limit < NO_LIMIT ? limit : NO_LIMIT;
	for (unsigned count; done < limit * width; done += count) {
		if (wanted && other && (at + done) % HEAP_PAGE_SIZE < 8 &&
		    !is_readable((at + done) & -8))
			return done / width;
		uint64_t word = peek_on_page(at + done, &count);
		uint64_t found = zeros_in(word ^ first, width) | zeros_in(word ^ second, width);
		if (found && __builtin_ctzll(found) / 8U < count) {
			done += __builtin_ctzll(found) / 8 + 1;
			break;
		}
	}
	done = width == 1 ? done : done / 4;
	return done < limit ? done : limit;
}

// With the terminator, if that comes within `limit`.
HOT uint64_t string_length(uint64_t at, uint64_t limit, unsigned width)
{
	return search_length(at, limit, width, 0, 0);
}

// How many characters of each side a comparison reads.
static uint64_t compared_length(uint64_t left, uint64_t right, uint64_t limit, unsigned width,
				bool ends_at_zero)
{
	uint64_t done = 0;
	limit = limit < NO_LIMIT ? limit : NO_LIMIT;
	for (unsigned count, other_count; done < limit * width; done += count) {
		uint64_t word = peek_on_page(left + done, &count);
		uint64_t ends = (word ^ peek_on_page(right + done, &other_count)) |
				(ends_at_zero ? zeros_in(word, width) : 0);
		count = count < other_count ? count : other_count;
		if (ends && __builtin_ctzll(ends) / 8U < count) {
			done += __builtin_ctzll(ends) / 8 + width;
			break;
		}
		if (!ends_at_zero && (left + done) % HEAP_PAGE_SIZE < 8 &&
		    !is_readable((left + done) & -8))
			break;
	}
	done = width == 1 ? done : done / 4;
	return done < limit ? done : limit;
}

// A locale may fold more than ASCII's letters, and its routine then reads further than this.
static uint64_t folded_length(uint64_t left, uint64_t right, uint64_t limit)
{
	for (uint64_t i = 0; i < limit; i++) {
		uint8_t one = byte_at(left + i), other = byte_at(right + i);
		bool is_letter = (uint8_t)((one | 0x20) - 'a') <= 'z' - 'a';
		if (!one || (one ^ other) & ~(is_letter ? 0x20 : 0))
			return i + 1;
	}
	return limit;
}

static uint64_t span_length(uint64_t string, uint64_t set, bool spans_members)
{
	uint64_t members[4] = { 0 };
	for (uint8_t byte; (byte = byte_at(set)); set++)
		members[byte / 64] |= UINT64_C(1) << byte % 64;
	for (uint64_t i = 0;; i++) {
		uint8_t byte = byte_at(string + i);
		if (!byte || (members[byte / 64] >> byte % 64 & 1) != spans_members)
			return i + 1;
	}
}

// `length` is that of the part, without its terminator.
static uint64_t length_to_match(uint64_t string, uint64_t part, uint64_t length)
{
	for (uint64_t at = string; length;) {
		at += search_length(at, NO_LIMIT, 1, byte_at(part), 0);
		uint64_t compared = compared_length(at - 1, part, length + 1, 1, true);
		if (compared > length)
			return at - 1 + length - string;
		if (!byte_at(at - 1 + compared - 1))
			return at - 1 + compared - string;
	}
	return 0;
}

// How many characters from the end a search backwards reads.
static uint64_t length_from_end(uint64_t start, uint64_t count, uint8_t wanted)
{
	uint64_t done = 0;
	while (done < count) {
		uint64_t at = start + count - ++done;
		if ((at % HEAP_PAGE_SIZE == HEAP_PAGE_SIZE - 1 && !is_readable(at & -8)) ||
		    byte_at(at) == wanted)
			break;
	}
	return done;
}

// How many characters a call reads at its first two arguments, and writes at the first.
struct extents {
	uint64_t first;
	uint64_t second;
	uint64_t written;
	uint64_t first_skipped; // The characters before those that are read.
	uint64_t written_skipped;
};

static struct extents extents_of_append(uint64_t to, uint64_t from, uint64_t limit, unsigned width)
{
	uint64_t old = string_length(to, NO_LIMIT, width),
		 added = string_length(from, limit, width);
	bool is_cut = string_length(from + (added - 1) * width, added ? 2 : 0, width) != 1;
	return (struct extents){ old, added, added + is_cut, .written_skipped = old - 1 };
}

HOT struct extents extents_of(const struct routine *routine, uint64_t first, uint64_t second,
			      uint64_t third)
{
	unsigned width = routine->width;
	uint64_t length, limit = third;
	switch (routine->effect) {
	case EFFECT_COPY:
		return (struct extents){ .second = third, .written = third };
	case EFFECT_FILL:
		return (struct extents){ .written = third };
	case EFFECT_FIND_UNBOUNDED:
		limit = NO_LIMIT;
		__attribute__((fallthrough));
	case EFFECT_FIND:
		return (struct extents){ .first = search_length(first, limit, width, second,
								second) };
	case EFFECT_FIND_LAST:
		length = length_from_end(first, third, second);
		return (struct extents){ length, .first_skipped = third - length };
	case EFFECT_LENGTH:
		return (struct extents){ .first = string_length(first, NO_LIMIT, width) };
	case EFFECT_LENGTH_N:
		return (struct extents){ .first = string_length(first, second, width) };
	case EFFECT_FIND_IN_STRING:
		return (struct extents){ .first =
						 search_length(first, NO_LIMIT, width, second, 0) };
	case EFFECT_COMPARE_STRINGS:
		limit = NO_LIMIT;
		__attribute__((fallthrough));
	case EFFECT_COMPARE:
	case EFFECT_COMPARE_STRINGS_N:
		length = compared_length(first, second, limit, width,
					 routine->effect != EFFECT_COMPARE);
		return (struct extents){ length, .second = length };
	case EFFECT_COMPARE_FOLDED:
		limit = NO_LIMIT;
		__attribute__((fallthrough));
	case EFFECT_COMPARE_FOLDED_N:
		length = folded_length(first, second, limit);
		return (struct extents){ length, .second = length };
	case EFFECT_COPY_STRING:
		length = string_length(second, NO_LIMIT, width);
		return (struct extents){ .second = length, .written = length };
	case EFFECT_COPY_STRING_N:
		return (struct extents){ .second = string_length(second, third, width),
					 .written = third };
	case EFFECT_APPEND:
		return extents_of_append(first, second, NO_LIMIT, width);
	case EFFECT_APPEND_N:
		return extents_of_append(first, second, third, width);
	case EFFECT_FIND_STRING:
		length = string_length(second, NO_LIMIT, 1);
		return (struct extents){ length_to_match(first, second, length - 1),
					 .second = length };
	default:
		return (struct extents){ span_length(first, second, routine->effect == EFFECT_SPAN),
					 .second = string_length(second, NO_LIMIT, 1) };
	}
}

void check_routine(struct agent_thread *thread, const struct routine *routine, uint64_t pc)
{
	uint64_t first = thread->registers[GPR_RDI], second = thread->registers[GPR_RSI];
	struct extents extents = extents_of(routine, first, second, thread->registers[GPR_RDX]);
	struct checked_place place = { pc, .call = routine->name };
	uint64_t width = routine->width;
	if (extents.first)
		check_range(thread, &place, first + extents.first_skipped * width,
			    extents.first * width, false);
	if (extents.second)
		check_range(thread, &place, second, extents.second * width, false);
	if (extents.written)
		check_range(thread, &place, first + extents.written_skipped * width,
			    extents.written * width, true);
}

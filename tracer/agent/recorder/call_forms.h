// Reads the calls whose arguments or results are not those of their kind; see call_form.h.
// This file is part of recorder.c.
#pragma once

#include "tracer/agent/recorder/mallctl.h"
#include "tracer/agent/recorder/recorder.h"

static inline enum call_form form_of(const struct active_call *call)
{
	return call->hook.form & FORM_MASK;
}

// Keeps the arguments for the return, as the function's kind expects them.
static inline void save_arguments(struct active_call *call, const uint64_t registers[GPR_COUNT])
{
	const uint64_t all[] = { registers[GPR_RDI],
				 registers[GPR_RSI],
				 registers[GPR_RDX],
				 registers[GPR_RCX],
				 registers[GPR_R8],
				 registers[GPR_R9],
				 0 };
	for (unsigned i = 0; i < MAX_ARGUMENTS; i++)
		call->arguments[i] = all[i + !!(call->hook.form & FORM_SKIPS_FIRST)];
}

// The caller may give an arena's handle to another thread as soon as the arena is gone, so these
// changes are recorded before they are made.
static inline struct arena_change arena_change_at_entry(const struct active_call *call,
							uint64_t first_argument)
{
	struct arena_change change = { ARENA_UNCHANGED, first_argument };
	enum call_form form = form_of(call);
	if (form == FORM_ARENA_FLAGS)
		change.handle =
			arena_in_flags(call->arguments[call->hook.kind == KIND_MALLOC ? 1 : 2]);
	if ((call->hook.form & FORM_IN_ARENA) == FORM_IN_ARENA || form == FORM_ARENA_FLAGS ||
	    form == FORM_ARENA_ALIAS)
		change.operation = ARENA_CHOSEN;
	else if (form == FORM_ARENA_DEFAULT)
		change.operation = ARENA_MADE_DEFAULT;
	else if (form == FORM_ARENA_DELETE)
		change.operation = ARENA_DELETED;
	else if (form == FORM_ARENA_RESET)
		change.operation = ARENA_RESET;
	else if (form == FORM_ARENA_DESTROY)
		change.operation = ARENA_DESTROYED;
	return change;
}

static inline struct arena_change
arena_change_at_return(struct recorder *recorder, const struct active_call *call, uint64_t result)
{
	enum call_form form = form_of(call);
	if (form == FORM_ARENA_NEW || form == FORM_ARENA_ALIAS)
		return (struct arena_change){ form == FORM_ARENA_NEW ? ARENA_CREATED
								     : ARENA_ALIASED,
					      result };
	if (form == FORM_MALLCTL && !(uint32_t)result)
		return read_mallctl(recorder, call->arguments);
	if (form == FORM_MALLCTL_BY_MIB && !(uint32_t)result)
		return read_mallctl_by_mib(recorder, call->arguments);
	return (struct arena_change){ ARENA_UNCHANGED, 0 };
}

// The size includes the terminator. `width` is that of a character, in bytes.
static inline uint64_t string_size(struct recorder *recorder, uint64_t string, unsigned width)
{
	uint64_t mask = UINT64_MAX >> (64 - 8 * width);
	for (uint64_t at = string; string;) {
		uint64_t word = host_peek(recorder, at & -8) >> at % 8 * 8;
		for (uint64_t end = (at | 7) + 1; at < end; at += width, word >>= 8 * width) {
			if (!(word & mask))
				return at + width - string;
		}
	}
	return 0;
}

// Sets *ret_block, and the call's size if only the return tells it. Returns false if the call
// turned out to be no request for memory.
static inline bool read_result(struct recorder *recorder, struct active_call *call,
			       const uint64_t registers[GPR_COUNT], uint64_t *ret_block)
{
	uint64_t result = *ret_block;
	bool has_failed = (uint32_t)result; // If it is a status.
	switch (form_of(call)) {
	case FORM_STRING_BY_REFERENCE:
		*ret_block = has_failed ? 0 : host_peek(recorder, call->arguments[0]);
		__attribute__((fallthrough));
	case FORM_STRING:
	case FORM_STRING_OR_BUFFER:
		call->size = string_size(recorder, *ret_block, 1);
		return *ret_block &&
		       (form_of(call) != FORM_STRING_OR_BUFFER || *ret_block != call->arguments[1]);
	case FORM_WIDE_STRING:
		call->size = string_size(recorder, result, sizeof(uint32_t));
		return result;
	case FORM_SIZE_RETURNING:
		call->size = result ? registers[GPR_RDX] : call->size;
		return true;
	case FORM_FREES_ON_FAILURE:
		// That makes it a realloc(p, 0).
		call->size = result || !call->pointer ? call->size : 0;
		return true;
	case FORM_BY_REFERENCE:
		*ret_block = has_failed ? 0 : host_peek(recorder, call->arguments[0]);
		// A size of zero with no block would pass for a free.
		call->size = has_failed && !call->size ? 1 : call->size;
		return true;
	case FORM_IN_PLACE:
		*ret_block = result >= call->size ? call->pointer : 0;
		call->size = result >= call->size ? result : call->size;
		return true;
	default:
		return true;
	}
}

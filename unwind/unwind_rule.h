// An unwind rule leads from a frame to its caller's, and is simple enough to follow without DWARF.
// The agent includes this header, so it needs no libc.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// CFA is the caller's rsp; the return address lies just below it.
enum unwind_kind {
	UNWIND_RSP, // CFA = rsp + cfa_offset.
	UNWIND_RBP, // CFA = rbp + cfa_offset.
	UNWIND_RBP_INDIRECT, // CFA = *(rbp + cfa_offset), and the caller's rbp = *rbp.
	UNWIND_GUESS, // Nothing is known, as in JIT code: try UNWIND_RBP if rbp is plausible.
	UNWIND_SIGNAL, // The frame is a signal trampoline's, and rsp points at a ucontext_t.
	UNWIND_OUTERMOST, // The stack is complete with this frame.
	UNWIND_COMPLEX, // Only a full unwinder gets past this frame.
};

struct unwind_rule {
	int32_t cfa_offset;
	int16_t rbp_offset; // The caller's rbp = *(CFA + rbp_offset); 0 if rbp is unchanged.
	uint8_t kind; // enum unwind_kind
};

// Returns UNWIND_COMPLEX if the offsets do not fit.
static inline struct unwind_rule unwind_rule_make(enum unwind_kind kind, int64_t cfa_offset,
						  int64_t rbp_offset)
{
	if (cfa_offset != (int32_t)cfa_offset || rbp_offset != (int16_t)rbp_offset)
		return (struct unwind_rule){ .kind = UNWIND_COMPLEX };
	return (struct unwind_rule){ (int32_t)cfa_offset, (int16_t)rbp_offset, kind };
}

// A ucontext_t keeps the interrupted registers at these offsets.
enum { UCONTEXT_RBP = 120, UCONTEXT_RSP = 160, UCONTEXT_RIP = 168 };

// A guessed frame pointer lies at most this far above rsp.
enum { MAX_GUESSED_FRAME_SIZE = 1 << 20 };

struct unwind_frame {
	uint64_t pc;
	uint64_t rsp;
	uint64_t rbp;
};

enum unwind_step {
	STEP_CALLER, // The frame is now the caller's. After UNWIND_SIGNAL its pc is exact.
	STEP_COMPLETE, // There is no caller.
	STEP_LOST, // The stack makes no sense from here on.
	STEP_COMPLEX, // Only a full unwinder can go on.
};

// Fetches the word at `address` of the target. Returns false if it cannot be read.
typedef bool word_reader(uint64_t address, uint64_t *ret, void *context);

// Follows `rule` from *frame, which means nothing afterwards unless the result is STEP_CALLER.
// It is always inlined, so that `read` is too.
static inline __attribute__((always_inline)) enum unwind_step
unwind_step(struct unwind_rule rule, struct unwind_frame *frame, word_reader *read, void *context)
{
	uint64_t rsp = frame->rsp;
	uint64_t cfa = (rule.kind == UNWIND_RSP ? rsp : frame->rbp) + rule.cfa_offset;

	if (__builtin_expect(rule.kind > UNWIND_RBP, false)) {
		switch (rule.kind) {
		case UNWIND_RBP_INDIRECT:
			if (!read(cfa, &cfa, context) || !read(frame->rbp, &frame->rbp, context))
				return STEP_LOST;
			break;
		case UNWIND_GUESS:
			if (frame->rbp - rsp > MAX_GUESSED_FRAME_SIZE || frame->rbp % 8 != 0)
				return STEP_LOST;
			cfa = frame->rbp + 16;
			rule.rbp_offset = -16;
			break;
		case UNWIND_SIGNAL:
			if (!read(rsp + UCONTEXT_RIP, &frame->pc, context) ||
			    !read(rsp + UCONTEXT_RSP, &frame->rsp, context) ||
			    !read(rsp + UCONTEXT_RBP, &frame->rbp, context))
				return STEP_LOST;
			return STEP_CALLER;
		case UNWIND_OUTERMOST:
			return STEP_COMPLETE;
		default:
			return STEP_COMPLEX;
		}
	}
	if (cfa <= rsp || !read(cfa - 8, &frame->pc, context) ||
	    (rule.rbp_offset != 0 && !read(cfa + rule.rbp_offset, &frame->rbp, context)))
		return STEP_LOST;
	frame->rsp = cfa;
	// Coroutine libraries mark the end of a stack with a null return address.
	if (frame->pc == 0)
		return rule.kind == UNWIND_GUESS ? STEP_LOST : STEP_COMPLETE;
	return STEP_CALLER;
}

struct module;

// Returns the rule of the frame that continues at `offset`, a return address unless `exact`.
struct unwind_rule module_unwind_rule(struct module *module, uint64_t offset, bool exact);

// Returns whether rbp is the frame pointer while the instruction at `offset` runs.
bool module_has_frame_pointer(struct module *module, uint64_t offset);

// Returns whether call frame information describes the instruction at `offset`.
bool module_has_cfi(struct module *module, uint64_t offset);

struct function_bounds {
	uint64_t start;
	uint64_t end;
};

// Returns where the nearest functions with CFI start: at or before `offset`, and after it.
struct function_bounds module_function_bounds(struct module *module, uint64_t offset);

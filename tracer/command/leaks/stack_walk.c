// Follows unwind rules through the stack of a stopped thread.
#include "tracer/command/leaks/stack_walk.h"

#include "unwind/unwind_rule.h"

enum { MAX_FRAMES = 4096, WORD = sizeof(uint64_t) };
// In bytes: a thread's outermost frame, and all those above main().
enum { LARGEST_FIRST_FRAME = 64, START_UP_FRAMES = 256 };

// A walk reads upwards, a few words from each page.
struct stack_reader {
	struct scanner *scanner;
	uint64_t page;
	uint64_t words[HEAP_PAGE_SIZE / WORD];
};

static bool read_stack(uint64_t address, uint64_t *ret, void *context)
{
	struct stack_reader *reader = context;
	uint64_t page = address & -(uint64_t)HEAP_PAGE_SIZE;
	if (!page || address % WORD ||
	    (page != reader->page &&
	     !scanner_read(reader->scanner, page, reader->words, sizeof(reader->words))))
		return false;
	reader->page = page;
	*ret = reader->words[(address - page) / WORD];
	return true;
}

// A coroutine's last return address was put there by hand: it begins a function, or it is null. But
// a walk through a C library without call frame information may end in a null too, and so near the
// top of the stack that no coroutine's would.
static bool ends_short(const struct thread_snapshot *thread, const struct loaded_image *image,
		       struct unwind_frame last)
{
	if (!last.pc)
		return !(image && image->is_system) &&
		       (!thread->stack_top || last.rsp + START_UP_FRAMES < thread->stack_top);
	if (thread->stack_top)
		return last.rsp + LARGEST_FIRST_FRAME < thread->stack_top;
	if (!image || !image->file)
		return false;
	uint64_t offset = last.pc - image->bias;
	return module_function_bounds(image->file, offset).start == offset;
}

struct stack_walk stack_walk(const struct target *target, const struct thread_snapshot *thread)
{
	struct stack_walk walk = { .frames =
					   g_array_new(FALSE, FALSE, sizeof(struct stack_frame)) };
	struct stack_reader reader = { .scanner = target->scanner };
	struct unwind_frame at = thread->frame;
	bool exact = thread->is_exact;
	for (enum unwind_step step = STEP_CALLER;
	     step == STEP_CALLER && walk.frames->len < MAX_FRAMES;) {
		const struct loaded_image *image = target_image_at(target, at.pc);
		struct unwind_rule rule = { .kind = UNWIND_GUESS };
		if (image && image->file)
			rule = module_unwind_rule(image->file, at.pc - image->bias, exact);
		struct stack_frame frame = { at.pc - !exact, { at.rsp, at.rsp } };
		step = unwind_step(rule, &at, read_stack, &reader);
		exact = rule.kind == UNWIND_SIGNAL;
		if (step == STEP_CALLER && !exact)
			frame.memory.end = at.rsp;
		walk.crosses_signal |= step == STEP_CALLER && exact;
		walk.is_coroutine = step == STEP_COMPLETE && ends_short(thread, image, at);
		g_array_append_val(walk.frames, frame);
	}
	return walk;
}

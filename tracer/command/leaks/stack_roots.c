// Finds the bounds of each thread's stack, and how much of it is in use.
#include "tracer/command/leaks/stack_roots.h"

#include "tracer/base/ranges.h"
#include "tracer/command/leaks/stack_walk.h"
#include "tracer/command/leaks/thread_descriptor.h"

// The ABI lets an interrupted function keep data this far below its stack pointer.
enum { RED_ZONE = 128 };

static struct range main_stack_at(const struct target *target, uint64_t address)
{
	const struct mapping *mapping = snapshot_mapping_at(target->snapshot, address);
	return mapping && g_str_equal(mapping->name, "[stack]")
		       ? (struct range){ mapping->start, mapping->end }
		       : (struct range){ 0 };
}

struct range thread_stack(const struct target *target, const struct thread_snapshot *thread,
			  uint64_t address)
{
	struct range stack = main_stack_at(target, address);
	struct thread_descriptor descriptor;
	if (!stack.end && descriptor_read(target, thread->thread_pointer, &descriptor))
		stack = descriptor_stack(target, &descriptor, address);
	return stack;
}

// A handler may run on an alternate stack, and a coroutine on one of its own. Either may be an
// array in one of the thread's frames, with more live frames below it. A signal's frame tells how
// far down those go; nothing tells it for a coroutine.
static struct range unused_part(const struct target *target, const struct thread_snapshot *thread,
				GArray *whole)
{
	struct stack_walk walk = stack_walk(target, thread);
	const struct stack_frame *frames = (const void *)walk.frames->data;
	struct range stack =
		thread_stack(target, thread,
			     walk.crosses_signal ? frames[walk.frames->len - 1].memory.start
						 : thread->stack_pointer);
	ranges_add(whole, stack.start, stack.end);
	if (thread->stack_pointer >= stack.start)
		stack.end = MIN(stack.end, thread->stack_pointer);
	for (guint i = 0; walk.crosses_signal && i < walk.frames->len; i++) {
		if (frames[i].memory.start >= stack.start)
			stack.end = MIN(stack.end, frames[i].memory.start - RED_ZONE);
	}
	g_array_unref(walk.frames);
	return walk.is_coroutine ? (struct range){ 0 } : stack;
}

// Above the main thread's first frame are the arguments and the environment.
static struct range finished_part(const struct target *target, const struct thread_lists *lists,
				  const struct thread_snapshot *thread, GArray *returned)
{
	struct range stack = main_stack_at(target, thread->stack_pointer);
	struct thread_descriptor descriptor;
	if (stack.end)
		return (struct range){ stack.start,
				       thread->stack_top <= stack.end
					       ? MAX(thread->stack_pointer, thread->stack_top)
					       : thread->stack_pointer };
	if (!descriptor_read(target, thread->thread_pointer, &descriptor))
		return stack;
	stack = descriptor_stack(target, &descriptor, thread->stack_pointer);
	enum stack_fate fate =
		stack.end ? descriptor_fate(target, lists, &descriptor) : STACK_CACHED;
	if (fate == STACK_AWAITS_JOIN)
		stack.end = descriptor.address;
	if (fate != STACK_RETURNED)
		return stack;
	g_array_append_vals(returned, &(struct returned_stack){ stack, thread->id }, 1);
	return (struct range){ 0 };
}

struct stack_survey survey_stacks(const struct target *target)
{
	const struct snapshot *snapshot = target->snapshot;
	struct stack_survey survey = { ranges_new(), ranges_new(),
				       g_array_new(FALSE, FALSE, sizeof(struct returned_stack)) };
	g_autoptr(GArray) in_use = ranges_new();
	bool some_finished = false;
	for (size_t i = 0; i < snapshot->thread_count; i++) {
		const struct thread_snapshot *thread = &snapshot->threads[i];
		some_finished |= thread->finished;
		if (!thread->finished) {
			ranges_add(in_use, thread->stack_pointer, thread->stack_pointer + 1);
			ranges_add(in_use, thread->thread_pointer, thread->thread_pointer + 1);
		}
	}
	ranges_normalize(in_use);
	struct thread_lists lists = { 0 };
	if (some_finished)
		lists = thread_lists_read(target);
	for (size_t i = 0; i < snapshot->thread_count; i++) {
		const struct thread_snapshot *thread = &snapshot->threads[i];
		// Another thread may have been given the stack, or run on a piece of it.
		if (thread->finished && ranges_contain(in_use, thread->thread_pointer))
			continue;
		struct range part = thread->finished
					    ? finished_part(target, &lists, thread, survey.returned)
					    : unused_part(target, thread, survey.whole);
		if (!ranges_overlap(in_use, part))
			ranges_add(survey.dead, part.start, part.end);
	}
	map_clear(&lists.members);
	ranges_normalize(survey.dead);
	ranges_normalize(survey.whole);
	return survey;
}

void stack_survey_clear(struct stack_survey *survey)
{
	g_array_unref(survey->dead);
	g_array_unref(survey->whole);
	g_array_unref(survey->returned);
}

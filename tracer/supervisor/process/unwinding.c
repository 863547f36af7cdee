// Has libunwind unwind a stack, and checks the agent's walks against it.
#include "tracer/supervisor/process/unwinding.h"

#include <sys/mman.h>

#include "tracer/supervisor/process/frames.h"
#include "tracer/supervisor/process/thread.h"

// These hold the stack that was unwound last.
static struct remote_frame last_frames[MAX_DEPTH];
static uint32_t last_ids[MAX_DEPTH];

void unwind_call(struct space *space, const struct caller *caller, struct stack *ret)
{
	struct remote_frame first = { .pc = caller->pc & ~EXACT_FRAME,
				      .exact = caller->pc & EXACT_FRAME };
	memcpy(first.registers, caller->registers, sizeof(first.registers));
	first.registers[GPR_RSP] = caller->stack_pointer;
	unwind_from(space, &first, ret);
}

void unwind_from(struct space *space, const struct remote_frame *first, struct stack *ret)
{
	bool complete;
	*ret = (struct stack){ .frames = last_ids };
	ret->depth = unwind_remote(space->unwinder, first, space->supervisor->options->depth,
				   last_frames, &complete);
	ret->truncated = !complete;
	for (uint32_t i = 0; i < ret->depth; i++) {
		struct known_frame frame = frame_at(space, last_frames[i].pc, last_frames[i].exact);
		ret->frames[i] = frame.id;
		ret->watched |= frame.watched;
		ret->hash = stack_hash_step(ret->hash + 1, frame.id);
	}
}

static bool is_module_code(const struct space *space, uint64_t address)
{
	return maps_allow(space->maps, address, PROT_EXEC) && maps_image_at(space->maps, address);
}

const struct remote_frame *compare_unwound(struct space *space, const struct stack *unwound,
					   const uint32_t *walked)
{
	const struct remote_frame *frames = last_frames;
	uint32_t depth = space->supervisor->options->depth;
	for (uint32_t i = 0; i < depth; i++) {
		// Both follow the same guesses through generated code, whose names may change.
		if (i < unwound->depth && !is_module_code(space, frames[i].pc - !frames[i].exact))
			break;
		if (walked[i] == (i < unwound->depth ? unwound->frames[i] : NO_ID)) {
			if (walked[i] == NO_ID)
				break;
			continue;
		}
		if (i == 0)
			break;
		frame_distrust_rule(space, frames[i - 1].pc, frames[i - 1].exact);
		return &frames[i - 1];
	}
	return NULL;
}

size_t unwind_thread(struct thread *thread, struct remote_frame ret[THREAD_FRAMES])
{
	struct remote_frame first = { .pc = thread->regs.rip, .exact = true };
	thread_registers(thread, first.registers);
	bool complete;
	return unwind_remote(thread->space->unwinder, &first, THREAD_FRAMES, ret, &complete);
}

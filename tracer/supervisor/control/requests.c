// Serves the agents' mailboxes: translations, unwind rules, memory and warnings.
#include "tracer/supervisor/control/requests.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tracer/protocol/channel_file.h"
#include "tracer/protocol/doorbell.h"
#include "tracer/supervisor/breakpoints/breakpoints.h"
#include "tracer/supervisor/counters/page_readout.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/frames.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/inject.h"
#include "tracer/supervisor/process/listener.h"
#include "tracer/supervisor/process/memory_lock.h"
#include "tracer/supervisor/process/regions.h"
#include "tracer/supervisor/process/remapping.h"
#include "tracer/supervisor/process/seccomp.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"
#include "tracer/supervisor/process/unwinding.h"
#include "tracer/supervisor/translate/translate.h"
#include "unwind/unwind_rule.h"

static const char out_of_memory[] = "the agent could get no more memory in it";

// An instruction that runs on into a page that cannot be executed is left to fault in place.
static size_t read_code(void *context, uint64_t page, void *buffer, size_t size)
{
	struct space *space = context;
	if (!maps_allow(space->maps, page + HEAP_PAGE_SIZE, PROT_EXEC))
		size = MIN(size, HEAP_PAGE_SIZE);
	return breakpoints_read_original(space, page, buffer, size);
}

static struct translator translator_for(struct space *space)
{
	const struct agent_link *link = space->agent;
	return (struct translator){
		.cache = link->cache,
		.decoder = space->supervisor->decoder,
		.reader = { read_code, space },
		.hooks = &space->breakpoints->cached_hooks,
		.owns_gs = space->engine->copies_all_code,
		.counts_accesses = link->counts_accesses,
		.counts_fields = space->supervisor->options->counts_fields,
		.tracks_lines = link->tracks_lines,
		.counts_thread_locals = link->counts_thread_locals,
	};
}

void share_allocator_code(struct space *parent)
{
	struct translator translator = translator_for(parent);
	for (struct map_cursor hook = { 0 }; map_next(translator.hooks, &hook);)
		regions_find(parent, &translator, hook.key);
}

static uint64_t serve_translation(struct thread *thread, uint64_t tagged_pc, bool changed)
{
	struct space *space = thread->space;
	if (context_of(tagged_pc) < CONTEXT_PROGRAM || context_of(tagged_pc) > CONTEXT_ENTERED)
		return 0;
	struct translator translator = translator_for(space);
	struct region *region = regions_find(space, &translator, pc_of(tagged_pc));
	if (!agent_make_room(space)) {
		space_request(space, JOB_REENTER);
		return 0;
	}
	uint32_t offset = region ? translate(&translator, region, tagged_pc, changed) : 0;
	if (!offset) {
		// The instruction may run on into the next page.
		space_refresh_part(space, (struct range){ pc_of(tagged_pc),
							  pc_of(tagged_pc) + INSN_MAX_LENGTH });
		thread->needs |= NEEDS_STEP;
		thread_interrupt(thread);
	}
	return offset;
}

static uint64_t serve_unwind_rule(struct space *space, uint64_t frame_key, bool is_guess)
{
	bool exact = frame_key & EXACT_FRAME;
	uint64_t pc = frame_key & ~EXACT_FRAME;
	union packed_rule packed = { .rule.frame = NOT_CODE };
	if (!is_guess)
		space_note_code(space, pc - !exact);
	space_find_code(space, pc - !exact);
	if (!maps_allow(space->maps, pc - !exact, PROT_EXEC))
		return packed.word;
	struct unwind_rule rule = unwinder_rule_at(space->unwinder, pc, exact);
	struct known_frame frame = frame_at(space, pc, exact);
	struct agent_rule *known = &packed.rule;
	*known = (struct agent_rule){ rule.cfa_offset, rule.rbp_offset / 8, frame.id, rule.kind,
				      frame.watched };
	if (known->cfa_offset != rule.cfa_offset || known->rbp_words * 8 != rule.rbp_offset ||
	    !packed.word || frame.needs_libunwind)
		known->kind = UNWIND_COMPLEX;
	return packed.word;
}

// If the agent's walk went wrong, the frame at fault loses its unwind rule.
static bool agent_agrees(struct thread *thread, const struct stack *unwound)
{
	struct space *space = thread->space;
	size_t count = MIN(unwound->depth + 1, space->supervisor->options->depth);
	g_autofree uint32_t *walked = g_new0(uint32_t, count);
	if (!space_read(space, THREAD_ADDRESS(thread, frames), walked, count * sizeof(*walked)))
		return true;
	const struct remote_frame *at_fault = compare_unwound(space, unwound, walked);
	if (!at_fault)
		return true;
	const struct image *image = maps_image_at(space->maps, at_fault->pc - !at_fault->exact);
	space_note(space, false,
		   "The agent and libunwind disagreed on the caller of %s+0x%" PRIx64
		   ". libunwind's answer was used from then on.",
		   module_path(image->module), at_fault->pc - image->bias);
	agent_forget(space->agent, at_fault->pc, at_fault->pc);
	return false;
}

static uint64_t serve_unwinding(struct thread *thread, uint64_t pc, uint64_t stack_pointer,
				bool only_checks)
{
	uint64_t registers[GPR_COUNT] = { 0 };
	space_read(thread->space, THREAD_ADDRESS(thread, registers), registers, sizeof(registers));
	struct stack stack;
	unwind_call(thread->space, &(struct caller){ pc, stack_pointer, registers }, &stack);
	if (only_checks && agent_agrees(thread, &stack))
		return 0;
	space_write(thread->space, THREAD_ADDRESS(thread, frames), stack.frames,
		    stack.depth * sizeof(*stack.frames));
	return (union packed_unwound){
		.unwound = { stack.depth, stack.truncated, stack.watched }
	}.word;
}

static uint64_t serve(struct thread *thread, enum request request, uint64_t first, uint64_t second)
{
	struct space *space = thread->space;
	switch (request) {
	case REQUEST_TRANSLATE:
	case REQUEST_RETRANSLATE:
		return serve_translation(thread, first, request == REQUEST_RETRANSLATE);
	case REQUEST_UNWIND_RULE:
		return serve_unwind_rule(space, first, second);
	case REQUEST_UNWIND:
	case REQUEST_CHECK_WALK:
		return serve_unwinding(thread, first, second, request == REQUEST_CHECK_WALK);
	case REQUEST_LOADED:
		space->in_loader_hook = thread;
		space_follow_loader(space);
		space->in_loader_hook = NULL;
		break;
	case REQUEST_REMAPPED:
		if (regions_remapped(space, first & -HEAP_PAGE_SIZE, second,
				     (int)(first % HEAP_PAGE_SIZE) - 1) &&
		    space->threads->len > 1)
			space_request(space, JOB_REENTER);
		break;
	case REQUEST_RENAMED:
		thread_announce_name(thread);
		break;
	case REQUEST_EXEC:
		if (thread->tgid == space->pid)
			read_out_accesses(space);
		break;
	case REQUEST_FILTER:
		if (second || !new_filter_allows_agent(thread, first))
			space_give_up(space, "it restricted its system calls, and the agent's are "
					     "among them (use --no-agent)");
		break;
	case REQUEST_DEBUGGER:
		break;
	case REQUEST_UNCHECKED:
		space_note_unchecked(
			space,
			g_strdup("Some blocks could not be padded, and accesses to them were not "
				 "checked: they came from an arena of the program's choice, or "
				 "from an unusual function of its allocator."));
		break;
	case REQUEST_UNDUMPABLE:
		if (geteuid() != 0)
			space_give_up(space, "it shut out debuggers (trace it as root)");
		break;
	default:
		space_give_up(space, out_of_memory);
		break;
	}
	return 0;
}

// Both sides decide from this whether to poll for each other.
static void note_processors(struct space *space, const struct mailbox *mailbox)
{
	struct contention *contention = &space->supervisor->contention;
	struct channel_file_header *header = space->channel_file->header;
	uint32_t processor = current_processor();
	contention->shares_processor = processor == mailbox->processor;
	if (header->supervisor_processor != processor)
		store_release(&header->supervisor_processor, processor);
	if (header->is_contended != contention->is_contended)
		store_release(&header->is_contended, contention->is_contended);
}

static void answer(struct thread *thread, enum request request, uint64_t word)
{
	struct space *space = thread->space;
	struct agent_link *link = space->agent;
	struct mailbox *mailbox = &thread->channel->shared->mailbox;
	note_processors(space, mailbox);
	mailbox->answer = word;
	mailbox->forget_end = mailbox->forget_jumps = 0;
	if (request < REQUEST_LOCK_MEMORY) {
		mailbox->forget_start = link->forget.start;
		mailbox->forget_end = link->forget.end;
		mailbox->forget_jumps = link->forget_jumps;
		link->forget.end = link->forget_jumps = 0;
	}
	// What it asked may have called for a job, which must be done before it goes on.
	if (space->jobs & (JOB_PATCH | JOB_DETACH) && thread->state != THREAD_SEEKING &&
	    thread->tgid == space->pid)
		area_set(thread, stop, true);
	if (__atomic_exchange_n(&mailbox->state, MAILBOX_IDLE, __ATOMIC_SEQ_CST) == MAILBOX_ASLEEP)
		futex_wake(&mailbox->state);
}

static bool change_mapping(struct injection *injection, enum request request, uint64_t start,
			   uint64_t size)
{
	if (request != REQUEST_DISCARD && !agent_map(injection, start, size)) {
		if (!injection->lost)
			space_give_up(injection->thread->space, out_of_memory);
		return false;
	}
	if (request != REQUEST_MAP)
		inject(injection, SYS_madvise, start, size,
		       request == REQUEST_DISCARD ? MADV_DONTNEED : MADV_WIPEONFORK);
	return true;
}

void serve_memory(struct thread *thread)
{
	if (!(thread->needs & NEEDS_SYSCALLS))
		return;
	thread->needs &= ~NEEDS_SYSCALLS;
	const struct mailbox *mailbox = &thread->channel->shared->mailbox;
	uint64_t first = mailbox->arguments[0], second = mailbox->arguments[1];
	enum request request = mailbox->request;
	INJECTION(injection, thread);
	bool served = request == REQUEST_LOCK_MEMORY
			      ? lock_program_memory(&injection, first)
			      : change_mapping(&injection, request, first, second - first);
	injection_end(&injection);
	answer(thread, REQUEST_MAP, served);
}

// A thread can have one tracer, and the program's own comes first. Returns true once the way is
// clear.
static bool make_way_for_debugger(struct thread *thread, pid_t tid)
{
	struct thread *wanted = tid ? thread_find(thread->space->supervisor, tid) : thread;
	if (!wanted || !wanted->space)
		return true;
	// A vfork child's memory is its parent's, so it is let go alone.
	if (wanted == thread && thread->tgid != thread->space->pid) {
		space_note(
			thread->space, true,
			"It put a child under a debugger of its own, so that child ran untraced.");
		thread->needs |= NEEDS_DETACH;
		area_set(thread, stop, true);
		thread_interrupt(thread);
		return true;
	}
	space_give_up(wanted->space, "the program put it under a debugger of its own");
	return wanted->space == thread->space;
}

// A thread that tried again at once would keep its relatives from mapping the room that it lacks.
// Without an answer, it asks again after a nap.
static bool must_wait_for_room(const struct thread *thread, enum request request)
{
	return request <= REQUEST_RETRANSLATE && thread->state == THREAD_RUNNING &&
	       !agent_make_room(thread->space) && !thread->space->jobs;
}

static bool serve_mailbox(struct channel_lease *channel)
{
	struct thread *thread = channel->owner;
	const struct mailbox *mailbox = &channel->shared->mailbox;
	if (!thread || thread->area == NO_ID || thread->needs & NEEDS_SYSCALLS ||
	    load_acquire(&mailbox->state) == MAILBOX_IDLE)
		return false;
	enum request request = load_acquire(&mailbox->request);
	if (must_wait_for_room(thread, request))
		return false;
	if (request == REQUEST_DEBUGGER &&
	    !make_way_for_debugger(thread, (pid_t)mailbox->arguments[0])) {
		flag_request(thread->space->channel_file->header, thread->channel->number);
		return true;
	}
	if (request >= REQUEST_LOCK_MEMORY && request <= REQUEST_DISCARD) {
		thread->needs |= NEEDS_SYSCALLS;
		thread_interrupt(thread);
	} else {
		answer(thread, request,
		       serve(thread, request, mailbox->arguments[0], mailbox->arguments[1]));
	}
	return true;
}

bool serve_requests(struct supervisor *supervisor)
{
	return listener_poll(supervisor->listener, serve_mailbox);
}

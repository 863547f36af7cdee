// Rebuilds the program's own registers from any point in our code, and goes back there.
#include "tracer/supervisor/control/position.h"

#include "tracer/supervisor/breakpoints/breakpoints.h"
#include "tracer/supervisor/breakpoints/patches.h"
#include "tracer/supervisor/control/active_calls.h"
#include "tracer/supervisor/counters/harvest.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

enum { LAHF_FLAGS = 0xd5, OVERFLOW_FLAG = 0x800 };

// The part of a struct agent_thread that tells where its thread is.
#define POSITION_SIZE offsetof(struct agent_thread, count_before)

#define PRECEDES(first, second)                                       \
	_Static_assert(offsetof(struct agent_thread, first) <         \
			       offsetof(struct agent_thread, second), \
		       #first " precedes " #second)

PRECEDES(stop, awaits_result);
PRECEDES(awaits_result, owed_mask);
PRECEDES(owed_mask, key);
PRECEDES(key, program_gs);
PRECEDES(program_gs, signal_frame_pc);
PRECEDES(signal_frame_pc, pc_after_signal);
PRECEDES(pc_after_signal, probed_cells);
PRECEDES(probed_cells, count_before);
PRECEDES(spill, stop);

enum urgency { AT_A_SAFE_PLACE, HERE_IF_POSSIBLE, FOR_GOOD };

static uint64_t gate(const struct thread *thread, enum gate which)
{
	return cache_gate(thread->space->agent->cache, which);
}

static bool is_between(const struct thread *thread, enum gate from, enum gate to)
{
	return thread->slot != NO_ID && thread->regs.rip >= gate(thread, from) &&
	       thread->regs.rip < gate(thread, to);
}

bool thread_is_in_agent(const struct thread *thread)
{
	return thread->slot != NO_ID &&
	       thread->regs.rip - thread->space->agent->base < AGENT_CODE_SIZE;
}

bool thread_is_on_agent_stack(const struct thread *thread)
{
	return thread->slot != NO_ID &&
	       thread->regs.rsp - THREAD_ADDRESS(thread, registers) <= THREAD_SIZE;
}

bool thread_is_parked(const struct thread *thread)
{
	return is_between(thread, AT_PARK, AT_END);
}

static void load_flags(struct thread *thread, uint64_t saved)
{
	thread->regs.eflags &= ~(uint64_t)(LAHF_FLAGS | OVERFLOW_FLAG);
	thread->regs.eflags |= (saved >> 8 & LAHF_FLAGS) | (saved & 1 ? OVERFLOW_FLAG : 0);
}

static void load_saved_state(struct thread *thread, const struct agent_thread *saved)
{
	for (enum gpr reg = 0; reg < GPR_COUNT; reg++)
		*thread_register(thread, reg) = saved->registers[reg];
	load_flags(thread, saved->flags);
	thread->regs.orig_rax = -1;
	thread->key = saved->key;
}

// It would not see a request to park.
static void leave_quick_gate(struct thread *thread)
{
	bool returns = thread->regs.rip >= gate(thread, AT_QUICK_RETURN);
	if (thread->regs.rip == gate(thread, AT_QUICK_END) - QUICK_EXIT_SIZE)
		thread->regs.rsp -= 8;
	thread_set_pc(thread, gate(thread, returns ? AT_SLOW_RETURN : AT_SLOW_JUMP));
}

// The one that the thread is at or near, if any.
static uint64_t syscall_instruction(const struct thread *thread)
{
	uint64_t offset = thread->regs.rip - gate(thread, AT_CLONE_STUBS);
	if (offset / CLONE_STUB_SIZE < CLONE_STUB_COUNT)
		return thread->regs.rip - offset % CLONE_STUB_SIZE + LANDING_PAD_SIZE;
	return gate(thread, thread->space->engine->copies_all_code ? AT_SYSCALL : AT_INNER_SYSCALL);
}

static bool leave_agent(struct thread *thread, const struct agent_thread *saved)
{
	uint64_t pc = thread->regs.rip, syscall = syscall_instruction(thread);
	bool is_landing = pc == syscall - LANDING_PAD_SIZE && syscall != gate(thread, AT_SYSCALL);
	if (is_between(thread, AT_QUICK_JUMP, GATE_INNER_RETURN) ||
	    is_between(thread, AT_QUICK_RETURN, AT_QUICK_END)) {
		leave_quick_gate(thread);
		return false;
	}
	if (pc == gate(thread, AT_SIGNAL_RETURN)) {
		thread->key = make_key(saved->pc_after_signal, FLAVOR_PROGRAM);
		return true;
	}
	if (pc == syscall + SYSCALL_LENGTH && !saved->awaits_result)
		thread->key = saved->key + SYSCALL_LENGTH;
	else if (pc == syscall || pc == gate(thread, AT_RESUME) ||
		 pc == gate(thread, AT_INNER_RESUME))
		thread->key = saved->key;
	else if (is_landing || is_between(thread, AT_LEAVE, AT_END))
		load_saved_state(thread, saved);
	else
		return false;
	if (thread->regs.rcx == syscall + SYSCALL_LENGTH)
		thread->regs.rcx = key_pc(saved->key) + SYSCALL_LENGTH;
	// It was about to return from a handler, through a frame that the agent has edited.
	if (saved->signal_frame_pc)
		space_poke(thread->space, saved->signal_frame_pc, uint64_t, saved->pc_after_signal);
	return true;
}

static uint64_t borrowed_value(const struct thread *thread, const struct mark *mark,
			       const struct agent_thread *saved)
{
	switch (mark->place) {
	case IN_R10:
		return thread->regs.r10;
	case IN_R11:
		return thread->regs.r11;
	case IN_SPILL:
		return saved->spill;
	default:
		return space_peek(thread->space, thread->regs.rsp + BORROW_OFFSET);
	}
}

static void undo_mark(struct thread *thread, const struct mark *mark,
		      const struct agent_thread *saved)
{
	thread->key = mark->flags & MARK_PC_IN_R10 ? make_key(thread->regs.r10, FLAVOR_PROGRAM)
						   : mark->key;
	thread->regs.rsp += mark->stack;
	if (mark->borrowed != GPR_NONE)
		*thread_register(thread, mark->borrowed) = borrowed_value(thread, mark, saved);
	if (mark->flags & MARK_FLAGS_SPILLED)
		load_flags(thread, saved->flags);
	if (key_flavor(thread->key) != FLAVOR_PROGRAM)
		return;
	if (!(mark->flags & MARK_R10_LIVE))
		thread->regs.r10 = saved->registers[GPR_R10];
	if (!(mark->flags & MARK_R11_LIVE))
		thread->regs.r11 = saved->registers[GPR_R11];
}

static bool leave_cache(struct thread *thread, const struct agent_thread *saved)
{
	const struct agent_link *link = thread->space->agent;
	uint32_t offset = thread->regs.rip - link->base;
	g_autoptr(GArray) marks = cache_marks_around(link->cache, offset);
	struct mark mark = mark_at(marks, offset);
	if (mark.flags & MARK_UNSETTLED)
		thread_set_pc(thread, link->base + unsettled_exit(marks, offset));
	if (mark.flags & (MARK_UNSETTLED | MARK_BUSY))
		return false;
	if (mark.owes_return_address)
		space_poke(thread->space, thread->regs.rsp, uint64_t, thread->regs.r11);
	if (mark.flags & MARK_COUNTED)
		take_back_counts(thread, offset, saved->probed_cells);
	undo_mark(thread, &mark, saved);
	return true;
}

static enum flavor flavor_of_calls(const struct thread *thread)
{
	struct call_stack calls;
	thread_read_calls(thread, &calls);
	if (calls.depth)
		return FLAVOR_ALLOCATOR;
	return thread->space->engine->copies_all_code ? FLAVOR_PROGRAM : FLAVOR_NATIVE;
}

static bool leave(struct thread *thread, enum urgency urgency)
{
	if (thread_is_outside(thread))
		return true;
	struct space *space = thread->space;
	struct agent_thread saved;
	memset(&saved, 0, POSITION_SIZE);
	if (thread->slot != NO_ID)
		space_read(space, THREAD_ADDRESS(thread, registers), &saved, POSITION_SIZE);
	struct mark mark;
	bool left = true;
	if (thread_is_in_agent(thread)) {
		left = leave_agent(thread, &saved);
	} else if (thread->slot != NO_ID && cache_holds(space->agent->cache, thread->regs.rip)) {
		left = leave_cache(thread, &saved);
	} else if (breakpoints_mark_at(space, thread->regs.rip, &mark)) {
		undo_mark(thread, &mark, &saved);
		thread->was_placed_after_trap |=
			breakpoint_at(space, key_pc(thread->key) - 1) != NULL;
	} else if (thread->key != make_key(thread->regs.rip, FLAVOR_ENTERED)) {
		thread->key = make_key(thread->regs.rip, flavor_of_calls(thread));
	}
	if (!left && urgency != FOR_GOOD)
		return false;
	uint64_t detour = urgency == AT_A_SAFE_PLACE && thread->slot != NO_ID
				  ? patch_detour(space, key_pc(thread->key))
				  : 0;
	if (detour) {
		thread_set_pc(thread, detour);
		return false;
	}
	// On the agent's stack, the program's registers have been saved.
	if (!left && thread_is_on_agent_stack(thread))
		load_saved_state(thread, &saved);
	if (space->engine->copies_all_code && thread->slot != NO_ID) {
		thread->regs.gs_base = saved.program_gs;
		thread->regs_changed = true;
	}
	if (thread->regs.rip != key_pc(thread->key))
		thread_set_pc(thread, key_pc(thread->key));
	thread->state = THREAD_OUTSIDE;
	// Whatever is changed from now on, the thread no longer depends on it.
	thread_flush_registers(thread);
	return true;
}

bool thread_leave(struct thread *thread)
{
	return leave(thread, AT_A_SAFE_PLACE);
}

bool thread_leave_here(struct thread *thread)
{
	return leave(thread, HERE_IF_POSSIBLE);
}

void thread_leave_for_good(struct thread *thread)
{
	leave(thread, FOR_GOOD);
}

static uint64_t key_to_enter(const struct thread *thread)
{
	enum flavor flavor = flavor_of_calls(thread);
	bool entered = flavor == FLAVOR_ALLOCATOR &&
		       thread->key == make_key(thread->regs.rip, FLAVOR_ENTERED);
	return entered ? thread->key : make_key(thread->regs.rip, flavor);
}

// Where the thread's pc goes. The kernel may yet move it back to restart a system call.
static uint64_t entrance(struct thread *thread, uint64_t *key)
{
	bool owns_gs = thread->space->engine->copies_all_code;
	if (restart_is_pending(thread)) {
		*key -= SYSCALL_LENGTH;
		if (!is_clone_call(thread->regs.orig_rax) &&
		    (uint16_t)space_peek(thread->space, key_pc(*key)) == SYSCALL_OPCODE)
			return gate(thread, owns_gs ? AT_SYSCALL : AT_INNER_SYSCALL) +
			       SYSCALL_LENGTH;
		// It needs a stub of its own, or was made with int $0x80.
		apply_restart(&thread->regs);
	}
	return gate(thread, owns_gs ? AT_RESUME : AT_INNER_RESUME);
}

void thread_enter(struct thread *thread)
{
	if (!thread_is_outside(thread))
		return;
	thread->state = THREAD_RUNNING;
	if (thread->slot == NO_ID)
		return;
	struct space *space = thread->space;
	struct agent_thread state;
	memset(&state, 0, POSITION_SIZE);
	state.key = key_to_enter(thread);
	state.program_gs = thread->regs.gs_base;
	// A program that single-steps itself runs in place.
	if (key_flavor(state.key) != FLAVOR_NATIVE && !(thread->regs.eflags & TRAP_FLAG))
		thread_set_pc(thread, entrance(thread, &state.key));
	size_t first = offsetof(struct agent_thread, stop);
	space_write(space, THREAD_ADDRESS(thread, stop), (const char *)&state + first,
		    offsetof(struct agent_thread, pc_after_signal) - first);
	if (space->engine->copies_all_code) {
		thread->regs.gs_base = gs_base_of(space->agent->base, thread->slot);
		thread->regs_changed = true;
	}
}

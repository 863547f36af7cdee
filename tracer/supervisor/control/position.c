// Rebuilds the program's own registers from any point in our code, and goes back there.
#include "tracer/supervisor/control/position.h"

#include "tracer/supervisor/breakpoints/breakpoints.h"
#include "tracer/supervisor/breakpoints/patches.h"
#include "tracer/supervisor/control/active_calls.h"
#include "tracer/supervisor/counters/uncount.h"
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
PRECEDES(owed_mask, tagged_pc);
PRECEDES(tagged_pc, program_gs);
PRECEDES(program_gs, signal_frame_pc);
PRECEDES(signal_frame_pc, pc_after_signal);
PRECEDES(pc_after_signal, probed_cells);
PRECEDES(probed_cells, count_before);
PRECEDES(spill, stop);

enum urgency { AT_A_SAFE_PLACE, HERE_IF_POSSIBLE, FOR_GOOD };

static uint64_t trampoline(const struct thread *thread, enum trampoline which)
{
	return cache_trampoline(thread->space->agent->cache, which);
}

static bool is_between(const struct thread *thread, enum trampoline from, enum trampoline to)
{
	return thread->area != NO_ID && thread->regs.rip >= trampoline(thread, from) &&
	       thread->regs.rip < trampoline(thread, to);
}

bool thread_is_in_agent(const struct thread *thread)
{
	return thread->area != NO_ID &&
	       thread->regs.rip - thread->space->agent->base < AGENT_CODE_SIZE;
}

bool thread_is_on_agent_stack(const struct thread *thread)
{
	return thread->area != NO_ID &&
	       thread->regs.rsp - THREAD_ADDRESS(thread, registers) <= THREAD_SIZE;
}

bool thread_is_at_safepoint(const struct thread *thread)
{
	return is_between(thread, AT_SAFEPOINT, AT_END);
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
	thread->tagged_pc = saved->tagged_pc;
}

// A quick path would not see a request to stop, so a thread that is on one is sent to its slow
// twin.
static bool leave_quick_path(struct thread *thread)
{
	static const enum trampoline PATHS[][2] = { { AT_QUICK_HOOK, AT_SLOW_HOOK },
						    { AT_QUICK_JUMP, AT_SLOW_JUMP },
						    { AT_QUICK_RETURN, AT_SLOW_RETURN } };
	if (thread->regs.rip == trampoline(thread, AT_SLOW_RETURN) - QUICK_EXIT_SIZE)
		thread->regs.rsp -= 8;
	for (size_t i = 0; i < G_N_ELEMENTS(PATHS); i++) {
		if (is_between(thread, PATHS[i][0], PATHS[i][1])) {
			thread_set_pc(thread, trampoline(thread, PATHS[i][1]));
			return true;
		}
	}
	return false;
}

// Returns the agent's system call that the thread is at or near, if any.
static uint64_t syscall_instruction(const struct thread *thread)
{
	uint64_t offset = thread->regs.rip - trampoline(thread, AT_CLONE_STUBS);
	if (offset / CLONE_STUB_SIZE < CLONE_STUB_COUNT)
		return thread->regs.rip - offset % CLONE_STUB_SIZE + LANDING_PAD_SIZE;
	return trampoline(thread,
			  thread->space->engine->copies_all_code ? AT_SYSCALL : AT_INNER_SYSCALL);
}

static bool leave_agent(struct thread *thread, const struct agent_thread *saved)
{
	uint64_t pc = thread->regs.rip, syscall = syscall_instruction(thread);
	bool is_landing =
		pc == syscall - LANDING_PAD_SIZE && syscall != trampoline(thread, AT_SYSCALL);
	if (leave_quick_path(thread))
		return false;
	if (pc == trampoline(thread, AT_SIGNAL_RETURN)) {
		thread->tagged_pc = tag_pc(saved->pc_after_signal, CONTEXT_PROGRAM);
		return true;
	}
	if (pc == syscall + SYSCALL_LENGTH && !saved->awaits_result)
		thread->tagged_pc = saved->tagged_pc + SYSCALL_LENGTH;
	else if (pc == syscall || pc == trampoline(thread, AT_RESUME) ||
		 pc == trampoline(thread, AT_INNER_RESUME))
		thread->tagged_pc = saved->tagged_pc;
	else if (is_landing || is_between(thread, AT_LEAVE, AT_END))
		load_saved_state(thread, saved);
	else
		return false;
	if (thread->regs.rcx == syscall + SYSCALL_LENGTH)
		thread->regs.rcx = pc_of(saved->tagged_pc) + SYSCALL_LENGTH;
	// It was about to return from a handler, through a frame that the agent has edited.
	if (saved->signal_frame_pc)
		space_poke(thread->space, saved->signal_frame_pc, uint64_t, saved->pc_after_signal);
	return true;
}

static uint64_t borrowed_value(const struct thread *thread, const struct recovery *recovery,
			       const struct agent_thread *saved)
{
	switch (recovery->place) {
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

static void apply_recovery(struct thread *thread, const struct recovery *recovery,
			   const struct agent_thread *saved)
{
	thread->tagged_pc = recovery->flags & RECOVERY_PC_IN_R10
				    ? tag_pc(thread->regs.r10, CONTEXT_PROGRAM)
				    : recovery->tagged_pc;
	thread->regs.rsp += recovery->stack;
	if (recovery->borrowed != GPR_NONE)
		*thread_register(thread, recovery->borrowed) =
			borrowed_value(thread, recovery, saved);
	if (recovery->flags & RECOVERY_FLAGS_SPILLED)
		load_flags(thread, saved->flags);
	if (context_of(thread->tagged_pc) != CONTEXT_PROGRAM)
		return;
	if (!(recovery->flags & RECOVERY_R10_LIVE))
		thread->regs.r10 = saved->registers[GPR_R10];
	if (!(recovery->flags & RECOVERY_R11_LIVE))
		thread->regs.r11 = saved->registers[GPR_R11];
}

static bool leave_cache(struct thread *thread, const struct agent_thread *saved)
{
	const struct agent_link *link = thread->space->agent;
	uint32_t offset = thread->regs.rip - link->base;
	g_autoptr(GArray) recoveries = cache_recoveries_around(link->cache, offset);
	struct recovery recovery = recovery_at(recoveries, offset);
	if (recovery.flags & RECOVERY_UNSETTLED)
		thread_set_pc(thread, link->base + unsettled_exit(recoveries, offset));
	if (recovery.flags & (RECOVERY_UNSETTLED | RECOVERY_BUSY))
		return false;
	if (recovery.owes_return_address)
		space_poke(thread->space, thread->regs.rsp, uint64_t, thread->regs.r11);
	if (recovery.flags & RECOVERY_COUNTED)
		uncount_instruction(thread, offset, saved->probed_cells);
	uncount_groups(thread, offset);
	apply_recovery(thread, &recovery, saved);
	return true;
}

static enum code_context context_of_calls(const struct thread *thread)
{
	struct call_stack calls;
	thread_read_calls(thread, &calls);
	if (calls.depth)
		return CONTEXT_ALLOCATOR;
	return thread->space->engine->copies_all_code ? CONTEXT_PROGRAM : CONTEXT_NATIVE;
}

static bool leave(struct thread *thread, enum urgency urgency)
{
	if (thread_is_outside(thread))
		return true;
	struct space *space = thread->space;
	struct agent_thread saved;
	memset(&saved, 0, POSITION_SIZE);
	if (thread->area != NO_ID)
		space_read(space, THREAD_ADDRESS(thread, registers), &saved, POSITION_SIZE);
	struct recovery recovery;
	bool left = true;
	if (thread_is_in_agent(thread)) {
		left = leave_agent(thread, &saved);
	} else if (thread->area != NO_ID && cache_holds(space->agent->cache, thread->regs.rip)) {
		left = leave_cache(thread, &saved);
	} else if (breakpoints_recovery_at(space, thread->regs.rip, &recovery)) {
		apply_recovery(thread, &recovery, &saved);
		thread->was_placed_after_trap |=
			breakpoint_at(space, pc_of(thread->tagged_pc) - 1) != NULL;
	} else if (thread->tagged_pc != tag_pc(thread->regs.rip, CONTEXT_ENTERED)) {
		thread->tagged_pc = tag_pc(thread->regs.rip, context_of_calls(thread));
	}
	if (!left && urgency != FOR_GOOD)
		return false;
	uint64_t detour = urgency == AT_A_SAFE_PLACE && thread->area != NO_ID
				  ? patch_detour(space, pc_of(thread->tagged_pc))
				  : 0;
	if (detour) {
		thread_set_pc(thread, detour);
		return false;
	}
	// On the agent's stack, the program's registers have been saved.
	if (!left && thread_is_on_agent_stack(thread))
		load_saved_state(thread, &saved);
	if (space->engine->copies_all_code && thread->area != NO_ID) {
		thread->regs.gs_base = saved.program_gs;
		thread->regs_changed = true;
	}
	if (thread->regs.rip != pc_of(thread->tagged_pc))
		thread_set_pc(thread, pc_of(thread->tagged_pc));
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

static uint64_t tagged_pc_to_enter(const struct thread *thread)
{
	enum code_context code_context = context_of_calls(thread);
	bool entered = code_context == CONTEXT_ALLOCATOR &&
		       thread->tagged_pc == tag_pc(thread->regs.rip, CONTEXT_ENTERED);
	return entered ? thread->tagged_pc : tag_pc(thread->regs.rip, code_context);
}

// Returns where the thread's pc goes. The kernel may yet move it back to restart a system call.
static uint64_t call_prologue(struct thread *thread, uint64_t *tagged_pc)
{
	bool owns_gs = thread->space->engine->copies_all_code;
	if (restart_is_pending(thread)) {
		*tagged_pc -= SYSCALL_LENGTH;
		if (!is_clone_call(thread->regs.orig_rax) &&
		    (uint16_t)space_peek(thread->space, pc_of(*tagged_pc)) == SYSCALL_OPCODE)
			return trampoline(thread, owns_gs ? AT_SYSCALL : AT_INNER_SYSCALL) +
			       SYSCALL_LENGTH;
		// It needs a stub of its own, or was made with int $0x80.
		apply_restart(&thread->regs);
	}
	return trampoline(thread, owns_gs ? AT_RESUME : AT_INNER_RESUME);
}

void thread_enter(struct thread *thread)
{
	if (!thread_is_outside(thread))
		return;
	thread->state = THREAD_RUNNING;
	if (thread->area == NO_ID)
		return;
	struct space *space = thread->space;
	struct agent_thread state;
	memset(&state, 0, POSITION_SIZE);
	state.tagged_pc = tagged_pc_to_enter(thread);
	state.program_gs = thread->regs.gs_base;
	// A program that single-steps itself runs in place.
	if (context_of(state.tagged_pc) != CONTEXT_NATIVE && !(thread->regs.eflags & TRAP_FLAG))
		thread_set_pc(thread, call_prologue(thread, &state.tagged_pc));
	size_t first = offsetof(struct agent_thread, stop);
	space_write(space, THREAD_ADDRESS(thread, stop), (const char *)&state + first,
		    offsetof(struct agent_thread, pc_after_signal) - first);
	if (space->engine->copies_all_code) {
		thread->regs.gs_base = gs_base_of(space->agent->base, thread->area);
		thread->regs_changed = true;
	}
}

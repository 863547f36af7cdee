// Plants traps on the allocator's entries and exits, and takes a thread past each that it hits.
#include "tracer/supervisor/breakpoints/traps.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/supervisor/breakpoints/trap_mask.h"
#include "tracer/supervisor/breakpoints/trap_recorder.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/remapping.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"
#include "tracer/supervisor/translate/allocator_code.h"

enum { INT3 = 0xcc, MAX_INSTRUCTIONS_FOLLOWED = 20000 };

static bool is_exit(const struct insn *insn)
{
	return insn->flow == FLOW_RETURN || insn->flow == FLOW_JUMP_INDIRECT;
}

static bool returns_unseen(const struct space *space, const struct active_call *call)
{
	const struct breakpoint *entry = breakpoint_at(space, call->hook.address);
	return entry && entry->returns_unseen;
}

static bool awaits_return(const struct thread *thread)
{
	const struct call_stack *stack =
		thread->recorder ? &thread->recorder->recorder.stack : NULL;
	return stack && stack->depth && !returns_unseen(thread->space, &stack->calls[0]);
}

static bool may_enter(const struct space *space, const struct insn *insn)
{
	bool is_direct = insn->flow >= FLOW_JUMP && insn->flow <= FLOW_CALL;
	const struct breakpoint *target = is_direct ? breakpoint_at(space, insn->target) : NULL;
	return insn->flow == FLOW_JUMP_INDIRECT || (target && target->is_entry);
}

// The child's copy of memory may be a moment older than its copy of the list.
void traps_inherit(struct space *child, const struct space *parent)
{
	child->ignores_sigtrap = parent->ignores_sigtrap;
	FOR_EACH_BREAKPOINT (breakpoint, child) {
		space_write(child, breakpoint->stub, breakpoint->stub_code, breakpoint->stub_size);
		space_write(child, breakpoint->address,
			    breakpoint->length ? breakpoint->replacement : breakpoint->original, 1);
	}
}

// Calls are not followed: what they call comes back. Other allocator functions are followed when
// they are reached, and *ret_may_enter is set if one may be.
static GArray *find_exits(const struct space *space, uint64_t root, uint64_t size,
			  bool *ret_may_enter)
{
	GArray *exits = g_array_new(false, false, sizeof(uint64_t));
	g_autoptr(GArray) pending =
		g_array_append_val(g_array_new(false, false, sizeof(uint64_t)), root);
	struct map seen = { 0 };
	for (size_t i = 0; i < pending->len; i++) {
		struct insn insn;
		for (uint64_t at = g_array_index(pending, uint64_t, i);
		     seen.count < MAX_INSTRUCTIONS_FOLLOWED; at = insn_end(&insn)) {
			const struct breakpoint *other =
				at == root ? NULL : breakpoint_at(space, at);
			if ((other && other->is_entry) || (*map_insert(&seen, at))++ ||
			    !decode_original(space, at, &insn))
				break;
			*ret_may_enter |= may_enter(space, &insn);
			if (is_exit(&insn))
				g_array_append_val(exits, at);
			if (insn.flow >= FLOW_JUMP && insn.flow < FLOW_CALL)
				g_array_append_val(pending, insn.target);
			bool ends_function =
				insn_end(&insn) == root + size &&
				(insn.flow == FLOW_CALL || insn.flow == FLOW_CALL_INDIRECT);
			if (is_exit(&insn) || ends_function || insn.flow == FLOW_JUMP ||
			    insn.flow >= FLOW_TRAP)
				break;
		}
	}
	map_clear(&seen);
	return exits;
}

// The C library's free may reach nothing that has a breakpoint, and then its return need not cost a
// stop. Since glibc 2.43 it can jump to itself, which would look like a second free.
static bool is_plain_free(const struct space *space, const struct breakpoint *entry)
{
	if (!entry->in_runtime || entry->hook.role != ROLE_ALLOCATOR ||
	    entry->hook.kind != KIND_FREE || entry->hook.family != FAMILY_MALLOC)
		return false;
	bool enters = false;
	g_array_unref(find_exits(space, entry->address, entry->function_size, &enters));
	return !enters;
}

void trap_plant(struct space *space, struct breakpoint *breakpoint)
{
	if (breakpoint->length)
		return;
	if (breakpoint->is_entry)
		breakpoint->returns_unseen = is_plain_free(space, breakpoint);
	bool is_decoded = breakpoint->insn.length ||
			  decode_original(space, breakpoint->address, &breakpoint->insn);
	if (!is_decoded || !can_displace(&breakpoint->insn) ||
	    !breakpoint_write(space, breakpoint, &(uint8_t){ INT3 }, 1))
		space_give_up(space, "a breakpoint could not be set in its allocator");
}

static void plant_exits(struct space *space, uint64_t root, uint64_t size)
{
	GArray *exits = g_hash_table_lookup(space->breakpoints->exits, GSIZE_TO_POINTER(root));
	if (!exits) {
		exits = find_exits(space, root, size, &(bool){ false });
		g_hash_table_insert(space->breakpoints->exits, GSIZE_TO_POINTER(root), exits);
	}
	for (size_t i = 0; i < exits->len; i++) {
		uint64_t address = g_array_index(exits, uint64_t, i);
		struct breakpoint *breakpoint = breakpoint_at(space, address);
		trap_plant(space, breakpoint ? breakpoint : breakpoint_add(space, address));
	}
}

// The allocator may end by jumping to code that others use too, such as memset.
static void lift_if_idle(struct space *space, struct breakpoint *breakpoint)
{
	FOR_EACH_THREAD (thread, space) {
		if (thread->suspensions->len || awaits_return(thread))
			return;
	}
	breakpoint_write(space, breakpoint, NULL, 0);
}

static bool fill_stub_after(struct space *space, struct breakpoint *breakpoint,
			    const struct image *image, uint64_t pc)
{
	uint64_t end = image ? module_code_end(image->module, pc - image->bias) : 0;
	if (!end)
		return false;
	end += image->bias;
	uint64_t *used = map_insert(&space->breakpoints->slack_used, end);
	struct output out = breakpoint_open_stub(breakpoint, end + *used);
	record_boundary(&out, tag_pc(breakpoint->address, CONTEXT_ENTERED));
	struct insn insn = breakpoint->insn, second;
	bool falls_through = emit_displaced(&out, &insn);
	// A thread that came back to the byte after the trap would look as if it had just hit it.
	if (falls_through && insn.length == 1 && decode_original(space, insn_end(&insn), &second) &&
	    can_displace(&second) && !is_exit(&second)) {
		record_boundary(&out, second.address);
		insn = second;
		falls_through = emit_displaced(&out, &insn);
	}
	if (falls_through) {
		record_boundary(&out, insn_end(&insn));
		emit_far_jump(&out.code, insn_end(&insn));
	}
	if (*used + output_offset(&out) > -end % HEAP_PAGE_SIZE ||
	    !breakpoint_fill_stub(space, breakpoint, &out))
		return false;
	*used += output_offset(&out);
	return true;
}

static bool ensure_stub(struct space *space, struct breakpoint *breakpoint)
{
	if (breakpoint->stub ||
	    fill_stub_after(space, breakpoint, maps_image_at(space->maps, breakpoint->address),
			    breakpoint->address))
		return true;
	size_t count;
	const struct mapping *mappings = maps_mappings(space->maps, &count);
	while (count--) {
		uint64_t pc = mappings[count].end - HEAP_PAGE_SIZE;
		if (mappings[count].protection & PROT_EXEC &&
		    fill_stub_after(space, breakpoint, maps_image_at(space->maps, pc), pc))
			return true;
	}
	return false;
}

static void emulate_return(struct thread *thread, unsigned pop_bytes)
{
	thread_set_pc(thread, space_peek(thread->space, thread->regs.rsp));
	thread->regs.rsp += 8 + pop_bytes;
}

static void emulate_exit(struct thread *thread, const struct insn *insn)
{
	struct recorder *recorder = &thread->recorder->recorder;
	uint64_t registers[GPR_COUNT];
	thread_registers(thread, registers);
	if (insn->flow == FLOW_RETURN) {
		emulate_return(thread, insn->pop_bytes);
	} else if (insn->memory_count) {
		enum segment segment = insn->memory[0].segment;
		uint64_t base = segment == SEGMENT_FS	? thread->regs.fs_base
				: segment == SEGMENT_GS ? thread->regs.gs_base
							: 0;
		thread_set_pc(thread,
			      space_peek(thread->space,
					 base + operand_address(&insn->memory[0], insn->address32,
								registers)));
	} else {
		thread_set_pc(thread, registers[insn->reg]);
	}
	registers[GPR_RSP] = thread->regs.rsp;
	record_transfer(recorder, thread->regs.rip, registers);
	if (awaits_return(thread) && insn->flow == FLOW_JUMP_INDIRECT &&
	    !breakpoint_at(thread->space, thread->regs.rip))
		plant_exits(thread->space, thread->regs.rip, 0);
}

// `entered` is the function that the thread has just reached, or NULL.
static bool is_still_active(struct thread *thread, const struct active_call *call,
			    const struct hook *entered)
{
	if (thread->regs.rsp > call->stack_pointer ||
	    space_peek(thread->space, call->stack_pointer) != call->return_address)
		return false;
	// Unlike an operator new, a free does not throw, but it may jump to its own start.
	bool is_called_again = entered && thread->regs.rsp == call->stack_pointer &&
			       entered->address == call->hook.address &&
			       !(entered->kind == KIND_FREE && thread->regs.rdi == call->pointer);
	return !is_called_again && !(entered && returns_unseen(thread->space, call));
}

// An exception or a longjmp leaves a call unseen. Its frame is then gone, or serves another call.
static void end_abandoned_calls(struct thread *thread, const struct hook *entered)
{
	struct recorder *recorder = &thread->recorder->recorder;
	uint64_t registers[GPR_COUNT];
	thread_registers(thread, registers);
	while (recorder->stack.depth &&
	       !is_still_active(thread, &recorder->stack.calls[recorder->stack.depth - 1], entered))
		record_abandoned(recorder, registers);
}

static void enter_function(struct thread *thread, const struct breakpoint *breakpoint)
{
	uint64_t registers[GPR_COUNT];
	thread_registers(thread, registers);
	end_abandoned_calls(thread, &breakpoint->hook);
	record_entry(&thread->recorder->recorder, &breakpoint->hook, registers);
	if (awaits_return(thread))
		plant_exits(thread->space, breakpoint->address, breakpoint->function_size);
}

static void pass(struct thread *thread, struct breakpoint *breakpoint)
{
	struct space *space = thread->space;
	bool was_entered = thread->tagged_pc == tag_pc(breakpoint->address, CONTEXT_ENTERED);
	thread->tagged_pc = 0;
	thread->was_placed_after_trap = false;
	thread_set_pc(thread, breakpoint->address);
	if (!thread->recorder || space->gave_up)
		return;
	if (breakpoint->is_entry && breakpoint->hook.role == ROLE_LOADER) {
		emulate_return(thread, 0);
		space_follow_loader(space);
		return;
	}
	if (breakpoint->is_entry && !was_entered)
		enter_function(thread, breakpoint);
	if (!breakpoint->is_entry && breakpoint->length)
		lift_if_idle(space, breakpoint);
	if (is_exit(&breakpoint->insn))
		emulate_exit(thread, &breakpoint->insn);
	else if (ensure_stub(space, breakpoint))
		thread_set_pc(thread, breakpoint->stub);
	else
		space_give_up(space, "its code has no room for a displaced instruction");
}

// A SIGTRAP that another process aimed at this thread swallows the trap's, and then only the pc
// gives the trap away. But the byte after a return may begin other code, and a signal's handler
// returns to where it struck.
static bool must_have_trapped(const struct thread *thread, const struct breakpoint *breakpoint)
{
	const struct call_stack *stack =
		thread->recorder ? &thread->recorder->recorder.stack : NULL;
	struct insn next;
	if (breakpoint->insn.length > 1)
		return true;
	if (breakpoint->insn.flow != FLOW_RETURN)
		return !thread->was_placed_after_trap;
	return (stack && stack->depth &&
		stack->calls[stack->depth - 1].stack_pointer == thread->regs.rsp) ||
	       (decode_original(thread->space, thread->regs.rip, &next) &&
		next.special == SPECIAL_NOP);
}

bool handle_trap(struct thread *thread, const siginfo_t *info)
{
	struct breakpoint *breakpoint = breakpoint_at(thread->space, thread->regs.rip - 1);
	bool is_trap = info->si_code == SI_KERNEL;
	// One for the whole process waits in another queue.
	bool may_have_swallowed = info->si_code != SI_USER && !trap_mask_sent(info);
	if (!breakpoint || thread_is_outside(thread) ||
	    !(is_trap || (may_have_swallowed && must_have_trapped(thread, breakpoint))))
		return false;
	pass(thread, breakpoint);
	if (is_trap)
		trap_mask_send_owed(thread);
	return is_trap;
}

bool trap_is_pending(struct thread *thread)
{
	thread->expects_trap = !thread_is_outside(thread) &&
			       breakpoint_at(thread->space, thread->regs.rip - 1) &&
			       proc_has_signal(thread->tid, "SigPnd", SIGTRAP) &&
			       !(thread_mask(thread) & signal_bit(SIGTRAP));
	return thread->expects_trap;
}

static void record_mappings(struct thread *thread, bool at_entry)
{
	struct recorder *recorder = &thread->recorder->recorder;
	uint64_t number = thread->regs.orig_rax, registers[GPR_COUNT];
	uint64_t old_break = thread->space->breakpoints->program_break;
	end_abandoned_calls(thread, NULL);
	thread_registers(thread, registers);
	// A free that may be over already can only have given memory back. The program's own call
	// says that of the allocator's memory too, so it need not be told from one.
	if (awaits_return(thread)) {
		if (!at_entry)
			record_allocator_syscall(recorder, number, old_break, registers);
		return;
	}
	struct range loader = find_loader(thread->space);
	if (thread->regs.rip >= loader.start && thread->regs.rip < loader.end)
		return;
	if (at_entry)
		record_before_own_syscall(recorder, number, registers);
	else
		record_own_syscall(
			recorder, number, old_break,
			&(struct caller){ thread->regs.rip, thread->regs.rsp, registers });
}

void follow_trapped_syscall(struct thread *thread, bool at_entry)
{
	struct space *space = thread->space;
	uint64_t number = thread->regs.orig_rax;
	trap_mask_follow_syscall(thread, at_entry);
	// Its children would inherit traps that we could neither handle nor remove.
	if (at_entry && number == SYS_prctl && thread->regs.rdi == PR_SET_DUMPABLE &&
	    !thread->regs.rsi && geteuid() != 0)
		space_give_up(space, "it shut out debuggers (trace it as root)");
	if (!thread->recorder)
		return;
	record_mappings(thread, at_entry);
	if (at_entry)
		return;
	if (number == SYS_prctl && thread->regs.rdi == PR_SET_NAME)
		thread_announce_name(thread);
	if (number == SYS_brk)
		space->breakpoints->program_break = thread->regs.rax;
	if ((number == SYS_mmap || number == SYS_mprotect) && thread->regs.rdx & PROT_EXEC &&
	    (number == SYS_mprotect || thread->regs.r10 & MAP_ANONYMOUS)) {
		uint64_t start = number == SYS_mmap ? thread->regs.rax : thread->regs.rdi;
		space_refresh_part(space, (struct range){ start, start + thread->regs.rsi });
	}
}

// Finds out whether jumps fit over the allocator's entries, and writes them.
#include "tracer/supervisor/breakpoints/patches.h"

#include <sys/mman.h>

#include "tracer/base/ranges.h"
#include "tracer/supervisor/breakpoints/breakpoints.h"
#include "tracer/supervisor/breakpoints/inward_jumps.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/inject.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/translate/allocator_code.h"

enum { STACK_SCANNED = 1 << 18, LOWEST_ISLAND = 1 << 20 };

struct plan {
	struct breakpoint *breakpoint;
	struct insn displaced[JUMP_SIZE];
	size_t count;
};

static bool is_inside_any(const GArray *plans, uint64_t address)
{
	for (size_t i = 0; i < plans->len; i++) {
		if (is_inside_patch(g_array_index(plans, struct plan, i).breakpoint, address))
			return true;
	}
	return false;
}

// A short function has room if padding follows it.
static bool find_displaced(const struct space *space, struct plan *plan)
{
	const struct breakpoint *breakpoint = plan->breakpoint;
	bool ended = false;
	uint8_t code[JUMP_SIZE + INSN_MAX_LENGTH];
	size_t size = breakpoints_read_original(space, breakpoint->address, code, sizeof(code));
	struct insn insn;
	for (uint64_t at = breakpoint->address; at < breakpoint->address + JUMP_SIZE;
	     at = insn_end(&insn)) {
		size_t done = at - breakpoint->address;
		if (!decode(space->supervisor->decoder, code + done, size - done, at, &insn))
			return false;
		if (ended && insn.special != SPECIAL_NOP && insn.flow != FLOW_TRAP)
			return false;
		if (ended)
			continue;
		bool calls = insn.flow == FLOW_CALL || insn.flow == FLOW_CALL_INDIRECT;
		if (!can_displace(&insn) || (calls && is_inside_patch(breakpoint, insn_end(&insn))))
			return false;
		plan->displaced[plan->count++] = insn;
		ended = insn.flow != FLOW_NEXT && insn.flow != FLOW_BRANCH;
	}
	return breakpoint->room >= JUMP_SIZE;
}

// A signal frame on the stack may hold such an address too.
static bool may_resume_inside(const struct thread *thread, const GArray *plans)
{
	uint64_t stack_pointer =
		thread == thread->space->in_loader_hook
			? space_peek(thread->space, THREAD_ADDRESS(thread, registers[GPR_RSP]))
			: thread->regs.rsp;
	const struct mapping *stack = maps_mapping_at(thread->space->maps, stack_pointer);
	uint64_t start = stack_pointer & -8;
	size_t size = stack ? MIN(stack->end - start, STACK_SCANNED) : 0;
	g_autofree uint64_t *words = g_malloc(size);
	size = space_read(thread->space, start, words, size);
	for (size_t i = 0; i < size / sizeof(*words); i++) {
		if (maps_image_at(thread->space->maps, words[i]) && is_inside_any(plans, words[i]))
			return true;
	}
	return thread->state == THREAD_FROZEN && is_inside_any(plans, thread->regs.rip);
}

static bool is_safe(struct space *space, GArray *plans)
{
	g_autoptr(GPtrArray) breakpoints = g_ptr_array_new();
	FOR_EACH_ELEMENT (struct plan, plan, plans) {
		uint64_t address = plan->breakpoint->address;
		const struct mapping *mapping = maps_mapping_at(space->maps, address);
		if (!mapping || mapping->shared || !maps_image_at(space->maps, address) ||
		    !find_displaced(space, plan))
			return false;
		g_ptr_array_add(breakpoints, plan->breakpoint);
	}
	FOR_EACH_THREAD (thread, space) {
		if ((thread->state == THREAD_FROZEN || thread == space->in_loader_hook) &&
		    may_resume_inside(thread, plans))
			return false;
	}
	return !has_inward_jump(space, breakpoints);
}

// Returns the top of the nearest gap below, where neither the break nor a stack will want to grow.
static uint64_t free_page_below(const struct space *space, uint64_t address)
{
	size_t count;
	const struct mapping *mappings = maps_mappings(space->maps, &count);
	while (count--) {
		uint64_t floor = count ? mappings[count - 1].end : LOWEST_ISLAND;
		if (mappings[count].start <= address &&
		    mappings[count].start >= floor + HEAP_PAGE_SIZE)
			return mappings[count].start - HEAP_PAGE_SIZE;
	}
	return 0;
}

static bool in_reach(uint64_t from, uint64_t to)
{
	return code_reaches(&(struct code){ .bias = from }, to);
}

// The agent lies far from any module, so a patch leads to a far jump on a page nearby.
static uint64_t take_island_stub(struct injection *injection, uint64_t near)
{
	struct space *space = injection->thread->space;
	GArray *islands = space->breakpoints->islands;
	FOR_EACH_ELEMENT (struct range, island, islands) {
		if (island->end + FAR_JUMP_SIZE <= island->start + HEAP_PAGE_SIZE &&
		    in_reach(near, island->end)) {
			island->end += FAR_JUMP_SIZE;
			return island->end - FAR_JUMP_SIZE;
		}
	}
	uint64_t page = free_page_below(space, near);
	if (!in_reach(near, page) ||
	    !inject_map(injection, page, HEAP_PAGE_SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE, -1))
		return 0;
	g_array_append_vals(islands, &(struct range){ page, page + FAR_JUMP_SIZE }, 1);
	return page;
}

// Runs the function as if it had no breakpoint. Returns the offset of its landing pad.
static uint32_t emit_bypass(struct output *out, const struct plan *plan)
{
	uint32_t offset = output_offset(out);
	emit_landing_pad(out, plan->breakpoint->address);
	bool falls_through = true;
	for (size_t i = 0; i < plan->count; i++) {
		record_boundary(out, plan->displaced[i].address);
		falls_through = emit_displaced(out, &plan->displaced[i]);
	}
	if (falls_through) {
		record_boundary(out, insn_end(&plan->displaced[plan->count - 1]));
		emit_far_jump(&out->code, insn_end(&plan->displaced[plan->count - 1]));
	}
	return offset;
}

static void emit_detours(struct cache *cache, const struct plan *plan)
{
	struct breakpoint *breakpoint = plan->breakpoint;
	bool falls_through = false;
	for (size_t i = 1; i < plan->count; i++) {
		const struct insn *insn = &plan->displaced[i];
		breakpoint->detours[insn->address - breakpoint->address] =
			code_address(&cache->out.code);
		record_boundary(&cache->out, tag_pc(insn->address, CONTEXT_ALLOCATOR));
		falls_through = emit_displaced_in_allocator(cache, insn);
	}
	if (falls_through)
		allocator_exit(cache, insn_end(&plan->displaced[plan->count - 1]));
}

// Returns the address of the code that takes the breakpoint to the agent. Without a supervisor, a
// signal handler may get here from the middle of the agent, so it must not enter again. No flag
// changes:
//
//	lea	-168(%rsp), %rsp
//	mov	%rcx, 8(%rsp)
//	mov	supervised(%rip), %ecx
//	jrcxz	1f
//	movzbl	lifeline+3(%rip), %ecx	# FUTEX_OWNER_DIED
//	jrcxz	2f
// 1:	mov	8(%rsp), %rcx
//	jmp	bypass
// 2:	mov	8(%rsp), %rcx
//	movq	$cached_hook, (%rsp)
//	jmp	hook
static uint64_t emit_hook(struct space *space, const struct plan *plan)
{
	struct cache *cache = space->agent->cache;
	struct output *out = &cache->out;
	struct code *code = &out->code;
	uint64_t lifeline = out->base + AGENT_CODE_SIZE + offsetof(struct cache_header, lifeline);
	struct cached_hook cached = { plan->breakpoint->hook, .bypass = emit_bypass(out, plan) };
	emit_detours(cache, plan);
	uint32_t offset = cache_add_data(cache, &cached, sizeof(cached));
	*map_insert(&space->breakpoints->cached_hooks, cached.hook.address) = offset;

	uint64_t address = code_address(code);
	record_boundary(out, cached.hook.address);
	emit_move_stack(code, -TRAMPOLINE_FRAME);
	record_stack(out, TRAMPOLINE_FRAME);
	borrow_register(out, GPR_RCX, ON_STACK);
	struct recovery borrowing = out->state;
	emit_memory(code, OP_LOAD32, GPR_RCX,
		    based(GPR_RIP_RELATIVE, (int64_t)AGENT_ADDRESS(space->agent, supervised)));
	uint8_t *unsupervised = emit_short_jump(code, IF_RCX_ZERO);
	emit_memory(code, OP_ZERO_EXTEND8, GPR_RCX, based(GPR_RIP_RELATIVE, (int64_t)lifeline + 3));
	uint8_t *supervised = emit_short_jump(code, IF_RCX_ZERO);
	aim_short(code, unsupervised);
	return_register(out);
	emit_jump(code, ALWAYS, out->base + cached.bypass);
	aim_short(code, supervised);
	out->state = borrowing;
	record_stack(out, TRAMPOLINE_FRAME);
	return_register(out);
	allocator_trampoline(cache, TO_HOOK, offset);
	return address;
}

uint64_t patch_detour(const struct space *space, uint64_t pc)
{
	for (size_t offset = 1; offset < JUMP_SIZE; offset++) {
		const struct breakpoint *breakpoint = breakpoint_at(space, pc - offset);
		if (breakpoint && breakpoint->length == JUMP_SIZE)
			return breakpoint->detours[offset];
	}
	return 0;
}

static bool apply(struct injection *injection, const struct plan *plan)
{
	struct space *space = injection->thread->space;
	struct breakpoint *breakpoint = plan->breakpoint;
	uint64_t stub = take_island_stub(injection, breakpoint->address);
	struct output island = breakpoint_open_stub(breakpoint, stub);
	record_boundary(&island, breakpoint->address);
	emit_far_jump(&island.code, emit_hook(space, plan));
	uint8_t jump[JUMP_SIZE];
	emit_jump(&(struct code){ jump, .bias = breakpoint->address - (uintptr_t)jump }, ALWAYS,
		  stub);
	breakpoint->armed = stub && breakpoint_fill_stub(space, breakpoint, &island) &&
			    breakpoint_write(space, breakpoint, jump, sizeof(jump));
	return breakpoint->armed;
}

static GArray *plan_unarmed(const struct space *space)
{
	GArray *plans = g_array_new(false, false, sizeof(struct plan));
	FOR_EACH_BREAKPOINT (breakpoint, space) {
		if (!breakpoint->armed)
			g_array_append_vals(plans, &(struct plan){ .breakpoint = breakpoint }, 1);
	}
	return plans;
}

static bool apply_if_safe(struct thread *worker, GArray *plans)
{
	bool patched = is_safe(worker->space, plans);
	INJECTION(injection, worker);
	for (size_t i = 0; patched && i < plans->len; i++)
		patched = apply(&injection, &g_array_index(plans, struct plan, i));
	return patched;
}

bool patch_breakpoints(struct thread *worker)
{
	space_refresh(worker->space);
	g_autoptr(GArray) plans = plan_unarmed(worker->space);
	return apply_if_safe(worker, plans);
}

// Returns whether the plans need no new island, and so no injected call.
static bool fit_last_island(const GArray *islands, const GArray *plans)
{
	struct range island =
		islands->len ? range_at(islands, islands->len - 1) : (struct range){ 0 };
	FOR_EACH_ELEMENT (const struct plan, plan, plans) {
		if (!island.end || island.end + FAR_JUMP_SIZE > island.start + HEAP_PAGE_SIZE ||
		    !in_reach(plan->breakpoint->address, island.end))
			return false;
		island.end += FAR_JUMP_SIZE;
	}
	return true;
}

bool patch_from_loader_hook(struct space *space)
{
	g_autoptr(GArray) plans = plan_unarmed(space);
	return space->in_loader_hook && space->threads->len == 1 &&
	       fit_last_island(space->breakpoints->islands, plans) &&
	       apply_if_safe(space->in_loader_hook, plans);
}

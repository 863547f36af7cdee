// Finds out whether jumps fit over the allocator's entries, and writes them.
#include "tracer/supervisor/breakpoints/patches.h"

#include <sys/mman.h>

#include "tracer/supervisor/breakpoints/breakpoints.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/inject.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/translate/allocator_code.h"

enum { SHORT_REACH = 128, LONGEST_SWEEP = 1 << 16, SCAN_STEP = 1 << 18, STACK_SCANNED = 1 << 18 };
enum { LOWEST_ISLAND = 1 << 20 };

struct plan {
	struct breakpoint *breakpoint;
	struct insn displaced[JUMP_SIZE];
	size_t count;
};

static bool is_inside(const struct breakpoint *breakpoint, uint64_t address)
{
	return address - breakpoint->address - 1 < JUMP_SIZE - 1;
}

static bool is_inside_any(const GArray *plans, uint64_t address)
{
	for (size_t i = 0; i < plans->len; i++) {
		if (is_inside(g_array_index(plans, struct plan, i).breakpoint, address))
			return true;
	}
	return false;
}

// A short function has room if padding follows it.
static bool find_displaced(const struct space *space, struct plan *plan)
{
	const struct breakpoint *breakpoint = plan->breakpoint;
	bool ended = false;
	struct insn insn;
	for (uint64_t at = breakpoint->address; at < breakpoint->address + JUMP_SIZE;
	     at = insn_end(&insn)) {
		if (!decode_original(space, at, &insn))
			return false;
		if (ended && insn.special != SPECIAL_NOP && insn.flow != FLOW_TRAP)
			return false;
		if (ended)
			continue;
		bool calls = insn.flow == FLOW_CALL || insn.flow == FLOW_CALL_INDIRECT;
		if (!can_displace(&insn) || (calls && is_inside(breakpoint, insn_end(&insn))))
			return false;
		plan->displaced[plan->count++] = insn;
		ended = insn.flow != FLOW_NEXT && insn.flow != FLOW_BRANCH;
	}
	return breakpoint->room >= JUMP_SIZE;
}

// Decoding from an arbitrary byte falls into step well before a short jump is in reach.
static bool has_near_jump_inside(const struct space *space, const struct breakpoint *breakpoint)
{
	const struct mapping *mapping = maps_mapping_at(space->maps, breakpoint->address);
	uint64_t start =
		MAX(mapping ? mapping->start : 0, breakpoint->address - 2 * (uint64_t)SHORT_REACH);
	size_t size = breakpoint->address - start + MIN(breakpoint->function_size, LONGEST_SWEEP) +
		      SHORT_REACH + JUMP_SIZE;
	g_autofree uint8_t *code = g_malloc(size);
	size = breakpoints_read_original(space, start, code, size);
	for (size_t at = 0, entry = breakpoint->address - start; at < size;) {
		struct insn insn;
		bool decoded =
			decode(space->supervisor->decoder, code + at, size - at, start + at, &insn);
		if (decoded && insn.flow >= FLOW_JUMP && insn.flow <= FLOW_CALL &&
		    is_inside(breakpoint, insn.target))
			return true;
		size_t next = at + (decoded ? insn.length : 1);
		at = at < entry ? MIN(next, entry) : next;
	}
	return false;
}

static bool has_far_jump_inside(const struct space *space, const struct mapping *mapping,
				const GArray *plans)
{
	g_autofree bool *may_be_inside = g_new0(bool, UINT16_MAX + 1); // By an address's low bits.
	for (size_t i = 0; i < plans->len; i++) {
		uint64_t address = g_array_index(plans, struct plan, i).breakpoint->address;
		for (size_t skipped = 1; skipped < JUMP_SIZE; skipped++)
			may_be_inside[(uint16_t)(address + skipped)] = true;
	}
	g_autofree uint8_t *code = g_malloc(SCAN_STEP + FAR_JUMP_SIZE);
	for (uint64_t start = mapping->start; start < mapping->end; start += SCAN_STEP) {
		size_t size = space_read(space, start, code, SCAN_STEP + FAR_JUMP_SIZE);
		// Any four bytes may be a displacement; few lead anywhere near.
		for (size_t at = 2; at + 4 <= size; at++) {
			int32_t displacement;
			memcpy(&displacement, code + at, sizeof(displacement));
			uint64_t target = start + at + 4 + displacement;
			if (G_UNLIKELY(may_be_inside[(uint16_t)target]) &&
			    ends_jump_opcode(code + at - 2) && is_inside_any(plans, target))
				return true;
		}
	}
	return false;
}

// A signal frame on the stack may hold such an address too.
static bool may_resume_inside(const struct thread *thread, const GArray *plans)
{
	const struct mapping *stack = maps_mapping_at(thread->space->maps, thread->regs.rsp);
	uint64_t start = thread->regs.rsp & -8;
	size_t size = stack ? MIN(stack->end - start, STACK_SCANNED) : 0;
	g_autofree uint64_t *words = g_malloc(size);
	size = space_read(thread->space, start, words, size);
	for (size_t i = 0; i < size / sizeof(*words); i++) {
		if (maps_image_at(thread->space->maps, words[i]) && is_inside_any(plans, words[i]))
			return true;
	}
	return is_inside_any(plans, thread->regs.rip);
}

static bool is_safe(const struct space *space, GArray *plans)
{
	g_autoptr(GHashTable) scanned = g_hash_table_new(NULL, NULL);
	FOR_EACH_ELEMENT (struct plan, plan, plans) {
		const struct mapping *mapping =
			maps_mapping_at(space->maps, plan->breakpoint->address);
		if (!mapping || mapping->shared || !find_displaced(space, plan) ||
		    has_near_jump_inside(space, plan->breakpoint))
			return false;
		// The runtime's allocators are compiled code, which other functions enter only at
		// the top.
		if (!plan->breakpoint->in_runtime && g_hash_table_add(scanned, (void *)mapping) &&
		    has_far_jump_inside(space, mapping, plans))
			return false;
	}
	FOR_EACH_THREAD (thread, space) {
		if (thread->state == THREAD_FROZEN && may_resume_inside(thread, plans))
			return false;
	}
	return true;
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
	struct cached_hook cached = { plan->breakpoint->hook, emit_bypass(out, plan) };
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

bool patch_breakpoints(struct thread *worker)
{
	struct space *space = worker->space;
	g_autoptr(GArray) plans = g_array_new(false, false, sizeof(struct plan));
	space_refresh(space);
	FOR_EACH_BREAKPOINT (breakpoint, space) {
		if (!breakpoint->armed)
			g_array_append_vals(plans, &(struct plan){ .breakpoint = breakpoint }, 1);
	}
	bool patched = is_safe(space, plans);
	INJECTION(injection, worker);
	for (size_t i = 0; patched && i < plans->len; i++)
		patched = apply(&injection, &g_array_index(plans, struct plan, i));
	return patched;
}

// Decides where a thread goes next: into or out of the allocator, to translated code, or, once the
// supervisor is dead, back to the original for good.
#include <asm/prctl.h>
#include <sys/syscall.h>

#include "tracer/agent/check.h"

// Of targets that share a slot, the hot one takes it soon, and threads seldom write the table.
enum { MISSES_PER_REPLACEMENT = 8 };

HOT const struct entry *find_entry(uint64_t tagged_pc)
{
	const struct cache_header *header = pointer_to(agent_base() + AGENT_CODE_SIZE);
	uint32_t packed = load_acquire(&header->entries), log_length = packed & 0xff;
	const struct entry *entries = pointer_to(agent_base() + packed - log_length);
	for (uint32_t i = entry_home(tagged_pc, log_length);;
	     i = (i + 1) & ((1U << log_length) - 1)) {
		uint64_t found = load_acquire(&entries[i].tagged_pc);
		uint32_t region = entries[i].region;
		if (found == tagged_pc && agent.valid_regions[region / 8] >> region % 8 & 1)
			return &entries[i];
		if (!found)
			return NULL;
	}
}

static void forget_targets(struct inner_jump *jumps, size_t count)
{
	for (size_t i = 0; i < count; i++)
		__atomic_store_n(&jumps[i].target, 0, __ATOMIC_RELAXED);
}

void forget_jumps(void)
{
	for (uint64_t thread = agent.first_thread; thread < agent.threads_end;
	     thread += THREAD_STRIDE) {
		struct agent_thread *other = pointer_to(thread);
		forget_targets(other->inner_jumps, LENGTH_OF(other->inner_jumps));
		forget_targets(other->hook_jumps, LENGTH_OF(other->hook_jumps));
	}
	if (!agent.owns_gs)
		return;
	agent.jumps_in_words = (uintptr_t)agent.jumps / sizeof(*agent.jumps);
	agent.jump_trampoline = trampoline_address(TO_JUMP);
	for (size_t i = 0; i < LENGTH_OF(agent.jumps); i++)
		__atomic_store_n(&agent.jumps[i], agent.jump_trampoline, __ATOMIC_RELAXED);
}

static void remember_jump(struct agent_thread *thread, const struct entry *entry, bool insist)
{
	uint32_t crc = 0, pc = entry->tagged_pc;
	__asm__("crc32 %1, %0" : "+r"(crc) : "r"(pc));
	uint64_t *by_return = &agent.jumps[(uint16_t)pc], *by_jump = &agent.jumps[(uint16_t)crc];
	uint64_t landing = agent_base() + entry->offset;
	uint64_t *slot = entry->is_return_site ? by_return : by_jump;
	if (*slot == landing)
		slot = entry->is_return_site ? by_jump : by_return;
	if (insist || *slot == agent.jump_trampoline ||
	    ++thread->jump_misses % MISSES_PER_REPLACEMENT == 0)
		__atomic_store_n(slot, landing, __ATOMIC_RELAXED);
}

enum code_context current_context(const struct agent_thread *thread)
{
	if (thread->recorder.stack.depth)
		return CONTEXT_ALLOCATOR;
	return agent.owns_gs ? CONTEXT_PROGRAM : CONTEXT_NATIVE;
}

// A copy of the allocator begins with a landing pad.
HOT unsigned go_to_cache(struct agent_thread *thread, uint64_t offset)
{
	thread->target = agent_base() + offset;
	return context_of(thread->tagged_pc) == CONTEXT_PROGRAM ? LEAVE_BY_GS : LEAVE_BY_STACK;
}

COLD unsigned go_native(struct agent_thread *thread, uint64_t pc)
{
	if (agent.owns_gs)
		kernel_call(SYS_arch_prctl, ARCH_SET_GS, thread->program_gs, 0, 0);
	uint32_t held = thread->held_signal[0];
	if (thread->owed_mask && held)
		kernel_call(SYS_rt_tgsigqueueinfo, kernel_call(SYS_getpid, 0, 0, 0, 0), thread->tid,
			    held, (uintptr_t)thread->held_signal);
	thread->tagged_pc = tag_pc(pc, CONTEXT_NATIVE);
	thread->recorder.stack.depth = 0;
	thread->stop = false;
	thread->target = pc;
	return LEAVE_TO_ORIGINAL;
}

static COLD unsigned go_untranslated(struct agent_thread *thread, enum request request)
{
	uint64_t offset = ask(thread, request, thread->tagged_pc, 0);
	if (offset)
		return go_to_cache(thread, offset);
	return agent.supervised ? LEAVE_TO_SAFEPOINT : go_native(thread, pc_of(thread->tagged_pc));
}

static COLD unsigned learn_inner_jump(struct agent_thread *thread, struct inner_jump *jump,
				      uint64_t key)
{
	const struct entry *entry = find_entry(thread->tagged_pc);
	if (!entry)
		return go_untranslated(thread, REQUEST_TRANSLATE);
	*jump = (struct inner_jump){ key, agent_base() + entry->offset };
	return go_to_cache(thread, entry->offset);
}

// Goes to the allocator's copy, whose address `jump` remembers under `key`.
HOT unsigned go_inside_by(struct agent_thread *thread, uint64_t tagged_pc, struct inner_jump *jump,
			  uint64_t key)
{
	const struct call_stack *calls = &thread->recorder.stack;
	const struct hook *outermost = &calls->calls[0].hook;
	thread->tagged_pc = tagged_pc;
	thread->call_limit = calls->depth ? calls->calls[calls->depth - 1].stack_pointer : 0;
	thread->ends_quietly = calls->depth == 1 && outermost->kind == KIND_FREE &&
			       outermost->family != FAMILY_POOL && !calls->inner_block;
	thread->target = __atomic_load_n(&jump->target, __ATOMIC_RELAXED);
	return jump->key == key && thread->target ? LEAVE_BY_STACK
						  : learn_inner_jump(thread, jump, key);
}

// A tagged pc in CONTEXT_ENTERED is its own key, which no pc can equal.
HOT unsigned go_inside(struct agent_thread *thread, uint64_t tagged_pc)
{
	uint64_t key = context_of(tagged_pc) == CONTEXT_ALLOCATOR ? pc_of(tagged_pc) : tagged_pc;
	// This is the place at which trampolines.S looks.
	uint32_t index = (uint32_t)key * 0x9e3779b1 >> (32 - INNER_JUMP_BITS);
	return go_inside_by(thread, tagged_pc, &thread->inner_jumps[index], key);
}

unsigned go_to(struct agent_thread *thread, uint64_t tagged_pc)
{
	thread->tagged_pc = tagged_pc;
	if (context_of(tagged_pc) >= CONTEXT_ALLOCATOR)
		return go_inside(thread, tagged_pc);
	if (context_of(tagged_pc) == CONTEXT_NATIVE) {
		thread->target = pc_of(tagged_pc);
		return LEAVE_TO_ORIGINAL;
	}
	const struct entry *entry = find_entry(tagged_pc);
	if (!entry)
		return go_untranslated(thread, REQUEST_TRANSLATE);
	return go_to_cache(thread, entry->offset);
}

// No code lies at an address whose top byte a tagged pc would lose; this one faults in the same
// way.
static uint64_t checked(uint64_t pc)
{
	return __builtin_expect(!(pc >> 55), true) || pc_of(pc) == pc ? pc : UINT64_C(1) << 55;
}

unsigned on_jump(struct agent_thread *thread, uint64_t pc)
{
	thread->tagged_pc = tag_pc(checked(pc), CONTEXT_PROGRAM);
	const struct entry *entry = find_entry(thread->tagged_pc);
	if (!entry)
		return go_untranslated(thread, REQUEST_TRANSLATE);
	remember_jump(thread, entry, false);
	return go_to_cache(thread, entry->offset);
}

unsigned on_stale(struct agent_thread *thread, uint64_t offset)
{
	thread->tagged_pc = peek(agent_base() + offset);
	const struct entry *entry = find_entry(thread->tagged_pc);
	if (!entry || entry->offset < offset)
		return go_untranslated(thread, REQUEST_RETRANSLATE);
	remember_jump(thread, entry, true);
	return go_to_cache(thread, entry->offset);
}

unsigned on_hook(struct agent_thread *thread, uint64_t offset)
{
	const struct cached_hook *cached = pointer_to(agent_base() + offset);
	// A patch makes this test too, so it does not send the thread back here.
	if (!supervisor_lives())
		return go_native(thread, cached->hook.address);
	if (cached->hook.role == ROLE_LOADER) {
		// The function is empty: it exists for breakpoints.
		ask(thread, REQUEST_LOADED, 0, 0);
		return on_inner_return(thread, peek(thread->registers[GPR_RSP]));
	}
	// The record of an old block is seldom in the cache, and the recorder's work hides the
	// wait.
	if (agent.settings.checks_accesses && cached->hook.kind == KIND_FREE)
		prefetch_block(thread, thread->registers[GPR_RDI]);
	record_entry(&thread->recorder, &cached->hook, thread->registers);
	// That leaves `hook_jumps` empty, so no entry takes the quick way.
	if (agent.settings.checks_accesses)
		return guard_entry(thread, cached);
	struct inner_jump *jump =
		&thread->hook_jumps[cached->hook.allocator % (1 << HOOK_JUMP_BITS)];
	unsigned how =
		go_inside_by(thread, tag_pc(cached->hook.address, CONTEXT_ENTERED), jump, offset);
	return agent.supervised ? how : go_native(thread, cached->hook.address);
}

unsigned on_inner_jump(struct agent_thread *thread, uint64_t pc)
{
	if (!agent.supervised)
		return go_native(thread, pc);
	record_transfer(&thread->recorder, pc, thread->registers);
	return go_to(thread, tag_pc(checked(pc), current_context(thread)));
}

unsigned on_inner_return(struct agent_thread *thread, uint64_t pc)
{
	thread->registers[GPR_RSP] += 8;
	if (!agent.supervised)
		return go_native(thread, pc);
	if (__builtin_expect(agent.settings.checks_accesses, false))
		return guard_return(thread, pc);
	record_return(&thread->recorder, pc, thread->registers);
	return go_to_caller(thread, pc);
}

INLINED_IN_AGENT unsigned go_to_caller(struct agent_thread *thread, uint64_t pc)
{
	thread->tagged_pc = tag_pc(checked(pc), current_context(thread));
	if (context_of(thread->tagged_pc) == CONTEXT_NATIVE)
		return LEAVE_BY_RETURN;
	if (context_of(thread->tagged_pc) != CONTEXT_PROGRAM)
		return go_inside(thread, thread->tagged_pc);
	thread->return_pc = pc;
	uint64_t landing = agent.jumps[(uint16_t)pc];
	thread->target = peek(landing - TAG_DISTANCE) == pc ? landing : agent.jump_trampoline;
	return LEAVE_BY_LANDING;
}

unsigned on_resume(struct agent_thread *thread)
{
	if (!load_acquire(&agent.jumps_ready)) {
		lock();
		if (!agent.jumps_ready)
			forget_jumps();
		store_release(&agent.jumps_ready, true);
		unlock();
	}
	join_watch(thread);
	if (agent.settings.checks_accesses && !thread->checks.has_joined)
		join_checks(thread);
	// Its counters may be missing.
	return agent.supervised ? go_to(thread, thread->tagged_pc)
				: go_native(thread, pc_of(thread->tagged_pc));
}

unsigned on_safepoint(struct agent_thread *thread)
{
	return supervisor_lives() ? LEAVE_TO_SAFEPOINT
				  : go_native(thread, pc_of(thread->tagged_pc));
}

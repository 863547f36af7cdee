// Emits the copy of the allocator, and the instructions that breakpoints have displaced.
#include "tracer/supervisor/translate/allocator_code.h"

// Puts rsp `distance` below the program's.
static void move_stack(struct output *out, int distance)
{
	if (distance == out->state.stack)
		return;
	emit_move_stack(&out->code, out->state.stack - distance);
	record_stack(out, distance);
}

// Stores at `offset` from the program's rsp. That is one store, since the load that follows could
// not be served from two.
//
//	mov	%r11, 8(%rsp)		# A small value needs no register.
//	movabs	$value, %r11
//	mov	%r11, offset+168(%rsp)
//	mov	8(%rsp), %r11
static void store_constant(struct output *out, int32_t offset, uint64_t value)
{
	struct memory_operand place = based(GPR_RSP, out->state.stack + offset);
	if (value <= INT32_MAX) {
		emit_memory(&out->code, OP_STORE32_LARGE | OP_WIDE, NO_REGISTER, place);
		emit_integer(&out->code, value, 4);
		return;
	}
	borrow_register(out, GPR_R11, ON_STACK);
	emit_constant(&out->code, GPR_R11, value);
	emit_memory(&out->code, OP_STORE, GPR_R11, place);
	return_register(out);
}

//	lea	-168(%rsp), %rsp
//	(the return address is stored)
//	lea	160(%rsp), %rsp
void allocator_push(struct output *out, uint64_t return_address)
{
	move_stack(out, return_address <= INT32_MAX ? 8 : TRAMPOLINE_FRAME);
	store_constant(out, -8, return_address);
	move_stack(out, 8);
}

//	lea	-168(%rsp), %rsp
//	movq	$argument, (%rsp)
//	jmp	trampoline
void allocator_trampoline(struct cache *cache, enum trampoline trampoline, uint64_t argument)
{
	struct output *out = &cache->out;
	move_stack(out, TRAMPOLINE_FRAME);
	store_constant(out, -TRAMPOLINE_FRAME, argument);
	emit_jump(&out->code, ALWAYS, cache_trampoline(cache, trampoline));
}

void allocator_exit(struct cache *cache, uint64_t pc)
{
	record_boundary(&cache->out, tag_pc(pc, CONTEXT_ALLOCATOR));
	allocator_trampoline(cache, TO_INNER_JUMP, pc);
}

//	lea	168(%rsp), %rsp
void emit_landing_pad(struct output *out, uint64_t tagged_pc)
{
	record_boundary(out, tagged_pc);
	record_stack(out, TRAMPOLINE_FRAME);
	move_stack(out, 0);
}

// For the few instructions that use rsp themselves, such as the push in a PLT, the borrowed
// register has to lie below rsp.
static void emit_rebased_with_stack(struct output *out, const struct insn *insn,
				    uint64_t next_tagged)
{
	struct code *code = &out->code;
	enum gpr base = spare_base(insn);
	// After a push or a pop, the saved register must lie as far from rsp as before.
	if (push_pop_distance(insn))
		emit_memory(code, OP_STORE, base,
			    based(GPR_RSP, BORROW_OFFSET + push_pop_distance(insn)));
	borrow_register(out, base, ON_STACK);
	emit_constant(code, base, insn->memory[0].displacement);
	// The saved register must come back while its place is still known.
	if (stack_pointer_update(insn)) {
		emit_memory(code, OP_LOAD, base, based(base, 0));
		emit_memory(code, OP_STORE, base, based(GPR_RSP, -TRAMPOLINE_FRAME));
		return_register(out);
		emit_memory(code, stack_pointer_update(insn), GPR_RSP,
			    based(GPR_RSP, -TRAMPOLINE_FRAME));
		return;
	}
	emit_rebased(code, insn, base);
	record_done(out, next_tagged);
	return_register(out);
}

// An operand that is relative to a RIP out of reach goes through a borrowed register:
//
//	lea	-168(%rsp), %rsp
//	mov	%rsi, 8(%rsp)
//	movabs	$address, %rsi
//	(the instruction, on (%rsi))
//	mov	8(%rsp), %rsi
//	lea	168(%rsp), %rsp
static void emit_plain(struct output *out, const struct insn *insn, uint64_t next_tagged)
{
	struct code *code = &out->code;
	if (!is_rip_relative(insn) || code_reaches(code, insn->memory[0].displacement)) {
		if (out->state.tagged_pc + insn->length == next_tagged)
			record_flags(out, RECOVERY_VERBATIM, 0);
		emit_copy(code, insn);
		return;
	}
	uint64_t address = insn->memory[0].displacement;
	if (insn->special == SPECIAL_NOP)
		return;
	if (insn->special == SPECIAL_LEA && insn->reg_width == 8) {
		emit_constant(code, insn->reg, address);
		return;
	}
	if (may_use_stack_pointer(insn)) {
		emit_rebased_with_stack(out, insn, next_tagged);
		return;
	}
	enum gpr base = spare_base(insn);
	move_stack(out, TRAMPOLINE_FRAME);
	borrow_register(out, base, ON_STACK);
	emit_constant(code, base, address);
	emit_rebased(code, insn, base);
	record_done(out, next_tagged);
	return_register(out);
	move_stack(out, 0);
}

// Leaves rsp at a trampoline's frame with the target as its argument, and the rest of the transfer
// done: the program's rsp is then TRAMPOLINE_FRAME above. For a return:
//
//	lea	-168(%rsp), %rsp
//	mov	%rax, 8(%rsp)
//	mov	168(%rsp), %rax
//	mov	%rax, (%rsp)
//	mov	8(%rsp), %rax
static void stage_transfer(struct output *out, const struct insn *insn, int stack_change)
{
	struct code *code = &out->code;
	int distance = TRAMPOLINE_FRAME - stack_change;
	move_stack(out, MAX(distance, TRAMPOLINE_FRAME));
	borrow_register(out, GPR_RAX, ON_STACK);
	struct memory_operand source =
		insn->flow == FLOW_RETURN ? based(GPR_RSP, 0) : insn->memory[0];
	if (insn->flow != FLOW_RETURN && !insn->memory_count) {
		emit_memory(code, OP_LEA, GPR_RAX,
			    based(insn->reg, insn->reg == GPR_RSP ? out->state.stack : 0));
	} else {
		if (source.base == GPR_RIP_RELATIVE) {
			emit_constant(code, GPR_RAX, source.displacement);
			source = based(GPR_RAX, 0);
		}
		if (source.base == GPR_RSP)
			source.displacement += out->state.stack;
		if (insn->address32 && insn->flow != FLOW_RETURN)
			emit_address32_prefix(code);
		emit_memory(code, OP_LOAD, GPR_RAX, source);
	}
	emit_memory(code, OP_STORE, GPR_RAX, based(GPR_RSP, out->state.stack - distance));
	return_register(out);
	if (insn->flow == FLOW_CALL_INDIRECT)
		store_constant(out, -8, insn_end(insn));
	move_stack(out, distance);
}

static int stack_change_of(const struct insn *insn)
{
	return insn->flow == FLOW_CALL_INDIRECT ? -8
	       : insn->flow == FLOW_RETURN	? 8 + insn->pop_bytes
						: 0;
}

static void emit_indirect_transfer(struct cache *cache, const struct insn *insn)
{
	bool plain_return = insn->flow == FLOW_RETURN && !insn->pop_bytes;
	stage_transfer(&cache->out, insn, plain_return ? 0 : stack_change_of(insn));
	emit_jump(&cache->out.code, ALWAYS,
		  cache_trampoline(cache, plain_return ? TO_INNER_RETURN : TO_INNER_JUMP));
}

void allocator_node(struct unit *unit, const struct node *node)
{
	struct cache *cache = unit->translator->cache;
	const struct insn *insn = &node->insn;
	if (node->kind == NODE_HOOK) {
		allocator_trampoline(cache, TO_HOOK, node->hook);
	} else if (insn->flow == FLOW_SYSCALL) {
		allocator_trampoline(cache, TO_INNER_SYSCALL,
				     tag_from(node, insn_end(insn) - SYSCALL_LENGTH));
	} else if (falls_through(node)) {
		emit_plain(unit->out, insn, tag_from(node, insn_end(insn)));
	} else {
		emit_indirect_transfer(cache, insn);
	}
}

// Goes to `target` through the agent of `cache`, or straight there if that is NULL.
static void emit_displaced_jump(struct output *out, struct cache *cache, uint64_t target)
{
	if (cache)
		allocator_exit(cache, target);
	else
		emit_far_jump(&out->code, target);
}

__attribute__((nonnull(1))) static bool displace(struct output *out, struct cache *cache,
						 const struct insn *insn)
{
	struct code *code = &out->code;
	if (insn->flow == FLOW_BRANCH) {
		uint8_t *not_taken = emit_short_jump(code, insn->condition ^ 1);
		emit_displaced_jump(out, cache, insn->target);
		aim_short(code, not_taken);
		return true;
	}
	if (insn->flow == FLOW_CALL)
		allocator_push(out, insn_end(insn));
	if (insn->flow == FLOW_CALL || insn->flow == FLOW_JUMP) {
		emit_displaced_jump(out, cache, insn->target);
	} else if (insn->flow == FLOW_NEXT || (insn->flow == FLOW_RETURN && !cache)) {
		emit_plain(out, insn, insn_end(insn));
	} else if (cache) {
		emit_indirect_transfer(cache, insn);
	} else {
		// Only `ret $160` takes the target and drops the frame in one step.
		stage_transfer(out, insn, stack_change_of(insn));
		emit_integer(code, 0xc2 | (TRAMPOLINE_FRAME - 8) << 8, 3);
	}
	return insn->flow == FLOW_NEXT;
}

bool emit_displaced(struct output *out, const struct insn *insn)
{
	return displace(out, NULL, insn);
}

bool emit_displaced_in_allocator(struct cache *cache, const struct insn *insn)
{
	return displace(&cache->out, cache, insn);
}

#include "tracer/supervisor/translate/allocator_code.h"

// In one store, since the load that follows could not be served from two.
static void store_constant(struct output *out, int32_t stack_offset, uint64_t value)
{
	if (value <= INT32_MAX) {
		emit_memory(&out->code, OP_STORE32_LARGE | OP_WIDE, NO_REGISTER,
			    based(GPR_RSP, stack_offset));
		emit_integer(&out->code, value, 4);
		return;
	}
	borrow_register(out, GPR_R11, ON_STACK);
	emit_constant(&out->code, GPR_R11, value);
	emit_memory(&out->code, OP_STORE, GPR_R11, based(GPR_RSP, stack_offset));
	return_register(out);
}

// Puts rsp `distance` below the program's.
static void move_stack(struct output *out, int distance)
{
	emit_move_stack(&out->code, out->state.stack - distance);
	mark_stack(out, distance);
}

void allocator_push(struct output *out, uint64_t return_address)
{
	move_stack(out, 8);
	store_constant(out, 0, return_address);
}

void allocator_gate(struct cache *cache, enum gate gate, uint64_t argument)
{
	struct output *out = &cache->out;
	move_stack(out, GATE_FRAME_SIZE);
	store_constant(out, 0, argument);
	emit_jump(&out->code, ALWAYS, cache_gate(cache, gate));
}

static void emit_plain(struct output *out, const struct insn *insn, uint64_t next_key)
{
	struct code *code = &out->code;
	if (!is_rip_relative(insn) || code_reaches(code, insn->memory[0].displacement)) {
		if (out->state.key + insn->length == next_key)
			mark_flags(out, MARK_VERBATIM, 0);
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
	enum gpr base = spare_base(insn);
	// After a push or a pop, the saved register must lie as far from rsp as before.
	if (stack_effect(insn))
		emit_memory(code, OP_STORE, base,
			    based(GPR_RSP, BORROW_OFFSET + stack_effect(insn)));
	borrow_register(out, base, ON_STACK);
	emit_constant(code, base, address);
	// The saved register must come back while its place is still known.
	if (stack_pointer_update(insn)) {
		emit_memory(code, OP_LOAD, base, based(base, 0));
		emit_memory(code, OP_STORE, base, based(GPR_RSP, -GATE_FRAME_SIZE));
		return_register(out);
		emit_memory(code, stack_pointer_update(insn), GPR_RSP,
			    based(GPR_RSP, -GATE_FRAME_SIZE));
		return;
	}
	emit_rebased(code, insn, base);
	mark_done(out, next_key);
	return_register(out);
}

// Leaves rsp at a gate's frame with the target as its argument, and the rest of the transfer done:
// the program's rsp is then GATE_FRAME_SIZE above.
static void stage_transfer(struct output *out, const struct insn *insn, int stack_change)
{
	struct code *code = &out->code;
	borrow_register(out, GPR_RAX, ON_STACK);
	struct memory_operand source =
		insn->flow == FLOW_RETURN ? based(GPR_RSP, 0) : insn->memory[0];
	if (insn->flow != FLOW_RETURN && !insn->memory_count) {
		emit_move(code, GPR_RAX, insn->reg);
	} else {
		if (source.base == GPR_RIP_RELATIVE) {
			emit_constant(code, GPR_RAX, source.displacement);
			source = based(GPR_RAX, 0);
		}
		if (insn->address32 && insn->flow != FLOW_RETURN)
			emit_address32_prefix(code);
		emit_memory(code, OP_LOAD, GPR_RAX, source);
	}
	emit_memory(code, OP_STORE, GPR_RAX, based(GPR_RSP, stack_change - GATE_FRAME_SIZE));
	return_register(out);
	if (insn->flow == FLOW_CALL_INDIRECT)
		store_constant(out, -8, insn_end(insn));
	move_stack(out, GATE_FRAME_SIZE - stack_change);
}

static int stack_change_of(const struct insn *insn)
{
	return insn->flow == FLOW_CALL_INDIRECT ? -8
	       : insn->flow == FLOW_RETURN	? 8 + insn->pop_bytes
						: 0;
}

void allocator_node(struct unit *unit, const struct node *node)
{
	struct cache *cache = unit->context->cache;
	const struct insn *insn = &node->insn;
	if (node->kind == NODE_HOOK) {
		allocator_gate(cache, GATE_INNER_HOOK, node->hook);
	} else if (insn->flow == FLOW_SYSCALL) {
		allocator_gate(cache, GATE_INNER_SYSCALL,
			       key_from(node, insn_end(insn) - SYSCALL_LENGTH));
	} else if (falls_through(node)) {
		emit_plain(unit->out, insn, key_from(node, insn_end(insn)));
	} else {
		bool plain_return = insn->flow == FLOW_RETURN && !insn->pop_bytes;
		stage_transfer(unit->out, insn, plain_return ? 0 : stack_change_of(insn));
		emit_jump(&unit->out->code, ALWAYS,
			  cache_gate(cache, plain_return ? GATE_INNER_RETURN : GATE_INNER_JUMP));
	}
}

bool emit_displaced(struct output *out, const struct insn *insn)
{
	struct code *code = &out->code;
	switch (insn->flow) {
	case FLOW_BRANCH: {
		uint8_t *not_taken = emit_short_jump(code, insn->condition ^ 1);
		emit_far_jump(code, insn->target);
		aim_short(code, not_taken);
		return true;
	}
	case FLOW_CALL:
		allocator_push(out, insn_end(insn));
		emit_far_jump(code, insn->target);
		return false;
	case FLOW_JUMP:
		emit_far_jump(code, insn->target);
		return false;
	case FLOW_JUMP_INDIRECT:
	case FLOW_CALL_INDIRECT:
		stage_transfer(out, insn, stack_change_of(insn));
		move_stack(out, -stack_change_of(insn));
		emit_memory(code, OP_JUMP, NO_REGISTER, based(GPR_RSP, -GATE_FRAME_SIZE));
		return false;
	default:
		emit_plain(out, insn, insn_end(insn));
		return insn->flow != FLOW_RETURN;
	}
}

// Emits calls, returns and indirect jumps. In the listings, `jumps` is the agent's table of jumps,
// and `miss` holds the address of the trampoline for a pc that it lacks.
#include "tracer/supervisor/translate/transfer.h"

#include "tracer/supervisor/translate/liveness.h"
#include "tracer/supervisor/translate/probe.h"
#include "tracer/supervisor/translate/scratch.h"

#define AGENT_FIELD(out, field) \
	based(GPR_RIP_RELATIVE, \
	      (int64_t)((out)->base - AGENT_DATA_SIZE + offsetof(struct agent, field)))

// The constant in a call is the tag of its return site.
_Static_assert(TAG_DISTANCE == sizeof(uint64_t) + JUMP_SIZE, "TAG_DISTANCE");

// Return addresses differ in their low bits; aligned functions do not.
//
//	movzwl	%r10w, to			# For a return. Otherwise:
//	mov	$0, to
//	crc32	%r10d, to
//	movzwl	to, to
static void emit_slot_number(struct code *code, enum gpr to, bool is_return)
{
	if (!is_return) {
		emit_constant(code, to, 0);
		emit_crc32(code, to, GPR_R10);
	}
	emit_registers(code, OP_ZERO_EXTEND16, to, is_return ? GPR_R10 : to);
}

// The next two look-ups turn the pc in r10 into its entry, or else the agent's trampoline, in r11.

//	(the slot's number goes to r11)
//	add	jumps_in_words(%rip), %r11
//	mov	(,%r11,8), %r11
//	cmp	-13(%r11), %r10			# The tag.
//	cmovne	miss(%rip), %r11
static void emit_quick_lookup(struct output *out, bool is_return)
{
	struct code *code = &out->code;
	emit_slot_number(code, GPR_R11, is_return);
	emit_memory(code, OP_ADD, GPR_R11, AGENT_FIELD(out, jumps_in_words));
	emit_memory(code, OP_LOAD, GPR_R11, indexed(GPR_NONE, GPR_R11, 8, 0));
	emit_memory(code, OP_COMPARE, GPR_R10, based(GPR_R11, -TAG_DISTANCE));
	emit_memory(code, OP_LOAD_IF_NOT_ZERO, GPR_R11, AGENT_FIELD(out, jump_trampoline));
}

//	mov	%rcx, %gs:spill
//	(the slot's number goes to rcx)
//	lea	jumps(%rip), %r11
//	mov	(%r11,%rcx,8), %r11
//	mov	-13(%r11), %rcx
//	not	%rcx
//	lea	1(%rcx,%r10), %rcx		# The pc minus the tag.
//	jrcxz	1f
//	mov	miss(%rip), %r11
// 1:	mov	%gs:spill, %rcx
static void emit_lookup_keeping_flags(struct output *out, bool is_return)
{
	struct code *code = &out->code;
	borrow_register(out, GPR_RCX, IN_SPILL);
	emit_slot_number(code, GPR_RCX, is_return);
	emit_memory(code, OP_LEA, GPR_R11, AGENT_FIELD(out, jumps));
	emit_memory(code, OP_LOAD, GPR_R11, indexed(GPR_R11, GPR_RCX, 8, 0));
	emit_memory(code, OP_LOAD, GPR_RCX, based(GPR_R11, -TAG_DISTANCE));
	emit_registers(code, OP_NOT, NO_REGISTER, GPR_RCX);
	emit_memory(code, OP_LEA, GPR_RCX, indexed(GPR_RCX, GPR_R10, 1, 1));
	uint8_t *matches = emit_short_jump(code, IF_RCX_ZERO);
	emit_memory(code, OP_LOAD, GPR_R11, AGENT_FIELD(out, jump_trampoline));
	aim_short(code, matches);
	return_register(out);
}

// Jumps to the pc in r10. A return has yet to pop its address.
//
//	(one of the two look-ups)
//	jmp	*%r11				# Or, so that a return is predicted:
//	mov	%r11, (%rsp)
//	ret
static void emit_dispatch(struct output *out, bool is_return, bool keeps_flags)
{
	record_jumping(out);
	if (is_return)
		record_stack(out, 8);
	(keeps_flags ? emit_lookup_keeping_flags : emit_quick_lookup)(out, is_return);
	if (is_return) {
		emit_memory(&out->code, OP_STORE, GPR_R11, based(GPR_RSP, 0));
		emit_return(&out->code);
	} else {
		emit_registers(&out->code, OP_JUMP, NO_REGISTER, GPR_R11);
	}
}

//	mov	(%rsp), %r10			# For a return. Otherwise, after its probe:
//	mov	operand, %r10
static void load_target(struct unit *unit, const struct node *node)
{
	const struct insn *insn = &node->insn;
	struct code *code = &unit->out->code;
	struct memory_operand source = insn->memory[0];
	if (insn->flow == FLOW_RETURN) {
		emit_memory(code, OP_LOAD, GPR_R10, based(GPR_RSP, 0));
		if (insn->pop_bytes)
			emit_move_stack(code, insn->pop_bytes);
	} else if (!insn->memory_count && (insn->reg == GPR_R10 || insn->reg == GPR_R11)) {
		emit_memory(code, OP_LOAD, GPR_R10, saved_register(insn->reg));
	} else if (!insn->memory_count) {
		emit_move(code, GPR_R10, insn->reg);
	} else {
		emit_probes(unit, node, is_call(node) || insn->high_used & R11_BIT);
		load_program_registers(unit->out, insn->high_used);
		if (has_low_address(insn)) {
			source.base = GPR_NONE;
		} else if (is_rip_relative(insn)) {
			emit_constant(code, GPR_R10, source.displacement);
			source = based(GPR_R10, 0);
		}
		if (insn->address32)
			emit_address32_prefix(code);
		emit_memory(code, OP_LOAD, GPR_R10, source);
	}
}

// A return or a jump loads its target and dispatches. A call, once it has its target, is:
//
//	movabs	$return_address, %r11		# The constant is also the return site's tag.
//	call	prologue
//	(the copy of the return site)
void emit_transfer(struct unit *unit, const struct node *node)
{
	const struct insn *insn = &node->insn;
	struct code *code = &unit->out->code;
	if (insn->flow == FLOW_CALL)
		emit_live_padding(code, WIDE_CONSTANT_SIZE + JUMP_SIZE);
	else
		load_target(unit, node);
	if (!is_call(node)) {
		emit_dispatch(unit->out, insn->flow == FLOW_RETURN,
			      transfer_keeps_flags(unit, node));
		return;
	}
	emit_wide_constant(code, GPR_R11, insn_end(insn));
	emit_call(code, 0);
	if (insn->flow == FLOW_CALL)
		add_edge(unit, EDGE_CALL, tag_from(node, insn->target));
	else
		add_edge(unit, EDGE_INDIRECT_CALL, node->tagged_pc);
}

//	mov	%r11, (%rsp)
static void store_return_address(struct output *out)
{
	record_owed_return_address(out, true);
	emit_memory(&out->code, OP_STORE, GPR_R11, based(GPR_RSP, 0));
	record_owed_return_address(out, false);
}

void finish_indirect_call(struct unit *unit, const struct node *node)
{
	record_boundary(unit->out, node->tagged_pc);
	record_jumping(unit->out);
	store_return_address(unit->out);
	emit_dispatch(unit->out, false, transfer_keeps_flags(unit, node));
}

void emit_call_prologue(struct output *out, uint64_t tagged_pc)
{
	record_boundary(out, tagged_pc);
	store_return_address(out);
}

//	.quad	pc				# The tag.
//	.byte	0
//	mov	%r11, (%rsp)			# The call prologue.
void emit_entry_head(struct output *out, uint64_t tagged_pc)
{
	emit_integer(&out->code, pc_of(tagged_pc), sizeof(uint64_t));
	emit_integer(&out->code, 0, TAG_DISTANCE - sizeof(uint64_t) - CALL_PROLOGUE_SIZE);
	emit_call_prologue(out, tagged_pc);
}

void emit_far_edge(struct output *out, uint64_t tagged_pc)
{
	record_boundary(out, tagged_pc);
	emit_constant(&out->code, GPR_R10, pc_of(tagged_pc));
	emit_dispatch(out, false, true);
}

// Emits the steps of the walk that abi.h describes. A probe's cost is the number of its
// instructions, so each step has as few as two registers allow.
#include "tracer/supervisor/translate/shadow_walk.h"

#include "tracer/supervisor/translate/scratch.h"

// bt and xlat add a register to the address that their operand names.
static bool has_hidden_index(const struct insn *insn)
{
	return insn->special == SPECIAL_XLAT || insn->special == SPECIAL_BIT_STRING;
}

//	movzbl	%al, %r10d			# For xlat. For bt on a word of 8 bytes:
//	mov	bit, %r10
//	sar	$6, %r10
//	lea	(%r11,%r10,scale), %r11
static void emit_hidden_index(struct output *out, const struct insn *insn)
{
	struct code *code = &out->code;
	uint8_t scale = 1;
	if (insn->special == SPECIAL_XLAT) {
		emit_registers(code, OP_ZERO_EXTEND8, GPR_R10, GPR_RAX);
	} else {
		enum gpr bit = insn->reg;
		if (bit == GPR_R10 || bit == GPR_R11) {
			emit_memory(code, OP_LOAD, GPR_R10, saved_register(bit));
			bit = GPR_R10;
		}
		scale = insn->reg_width;
		emit_registers(code,
			       scale == 8   ? OP_LOAD
			       : scale == 4 ? OP_EXTEND32
					    : OP_EXTEND16,
			       GPR_R10, bit);
		emit_with_byte(code, OP_SHIFT_SIGNED, GPR_R10, (int8_t)__builtin_ctz(8 * scale));
	}
	emit_memory(code, OP_LEA, GPR_R11, indexed(GPR_R11, GPR_R10, scale, 0));
}

static unsigned scratch_registers_of(const struct memory_operand *operand)
{
	return (1U << operand->base | 1U << operand->index) & (R10_BIT | R11_BIT);
}

bool is_simple_address(const struct insn *insn, const struct memory_operand *operand)
{
	return !has_hidden_index(insn) && !insn->address32 && operand->segment == SEGMENT_NONE &&
	       operand->displacement == (int32_t)operand->displacement &&
	       scratch_registers_of(operand) != (R10_BIT | R11_BIT);
}

//	mov	%gs:r10, to			# Only if the operand names r10 or r11.
//	lea	operand, to
static void emit_simple_address(struct code *code, enum opcode lea, struct memory_operand operand,
				enum gpr to)
{
	unsigned named = scratch_registers_of(&operand);
	if (named) {
		enum gpr reg = __builtin_ctz(named);
		emit_memory(code, OP_LOAD, to, saved_register(reg));
		operand.base = operand.base == reg ? to : operand.base;
		operand.index = operand.index == reg ? to : operand.index;
	}
	if (operand.index != GPR_NONE || operand.displacement || operand.base == GPR_NONE)
		emit_memory(code, lea, to, operand);
	else if (lea == OP_LEA32 || !named)
		emit_registers(code, lea == OP_LEA ? OP_LOAD : OP_LOAD32, to, operand.base);
}

void emit_walked_address(struct output *out, const struct walked_operand *walked)
{
	if (!walked->is_saved) {
		emit_simple_address(&out->code, OP_LEA, walked->operand, GPR_R10);
		return;
	}
	emit_operand_address(out, walked->insn, walked->operand);
	if (has_hidden_index(walked->insn))
		emit_hidden_index(out, walked->insn);
	emit_memory(&out->code, OP_STORE, GPR_R11, thread_field(THREAD_FIELD(probed_address)));
	emit_move(&out->code, GPR_R10, GPR_R11);
}

void emit_low_address(struct output *out, const struct walked_operand *walked, enum gpr to)
{
	if (walked->is_saved)
		emit_memory(&out->code, OP_LOAD32, to, thread_field(THREAD_FIELD(probed_address)));
	else
		emit_simple_address(&out->code, OP_LEA32, walked->operand, to);
}

bool is_scratchless_address(const struct insn *insn, const struct memory_operand *operand)
{
	return is_simple_address(insn, operand) && !scratch_registers_of(operand);
}

static void emit_on_r10w(struct code *code, enum opcode opcode, struct memory_operand operand)
{
	emit_integer(code, OPERAND_SIZE_PREFIX, 1);
	emit_memory(code, opcode, GPR_R10, operand);
}

//	lea	displacement(base,%r10), %r10w
//	lea	(%r10,index,scale), %r10w	# Only if there is an index.
void emit_add_low_address(struct code *code, const struct walked_operand *walked)
{
	const struct memory_operand *operand = &walked->operand;
	if (walked->is_saved) {
		emit_on_r10w(code, OP_ADD32, thread_field(THREAD_FIELD(probed_address)));
		return;
	}
	emit_on_r10w(code, OP_LEA32,
		     indexed(operand->base, GPR_R10, 1, (int32_t)operand->displacement));
	if (operand->index != GPR_NONE)
		emit_on_r10w(code, OP_LEA32, indexed(GPR_R10, operand->index, operand->scale, 0));
}

//	ror	$32, %r10
//	movzwl	%r10w, %r11d
//	shr	$44, %r10
//	add	%gs:SHADOW_DIRECTORY(,%r11,8), %r10
void emit_directory_step(struct code *code)
{
	emit_with_byte(code, OP_ROTATE_RIGHT, GPR_R10, 32);
	emit_registers(code, OP_ZERO_EXTEND16, GPR_R11, GPR_R10);
	emit_with_byte(code, OP_SHIFT_RIGHT, GPR_R10, 32 + __builtin_ctz(HEAP_PAGE_SIZE));
	emit_memory(code, OP_ADD, GPR_R10, via_gs(indexed(GPR_NONE, GPR_R11, 8, SHADOW_DIRECTORY)));
}

//	mov	(,%r10,8), %r11
//	test	%r11, %r11
void emit_page_step(struct code *code)
{
	emit_memory(code, OP_LOAD, GPR_R11, indexed(GPR_NONE, GPR_R10, 8, 0));
	emit_registers(code, OP_TEST, GPR_R11, GPR_R11);
}

//	lea	operand, %r10d
//	shr	$3, %r10d
void emit_detail_step(struct output *out, const struct walked_operand *walked)
{
	emit_low_address(out, walked, GPR_R10);
	emit_with_byte(&out->code, OP_SHIFT_RIGHT32, GPR_R10, 3);
}

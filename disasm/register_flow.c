// Reads from capstone's operands how an instruction changes a register.
#include "disasm/register_flow.h"

#include <capstone/capstone.h>

#include "disasm/emit.h"

enum gpr gpr_named(unsigned name)
{
	static const x86_reg names[GPR_COUNT][2] = {
		{ X86_REG_RAX, X86_REG_EAX },  { X86_REG_RCX, X86_REG_ECX },
		{ X86_REG_RDX, X86_REG_EDX },  { X86_REG_RBX, X86_REG_EBX },
		{ X86_REG_RSP, X86_REG_ESP },  { X86_REG_RBP, X86_REG_EBP },
		{ X86_REG_RSI, X86_REG_ESI },  { X86_REG_RDI, X86_REG_EDI },
		{ X86_REG_R8, X86_REG_R8D },   { X86_REG_R9, X86_REG_R9D },
		{ X86_REG_R10, X86_REG_R10D }, { X86_REG_R11, X86_REG_R11D },
		{ X86_REG_R12, X86_REG_R12D }, { X86_REG_R13, X86_REG_R13D },
		{ X86_REG_R14, X86_REG_R14D }, { X86_REG_R15, X86_REG_R15D },
	};

	for (enum gpr reg = 0; reg < GPR_COUNT; reg++) {
		if (name == names[reg][0] || name == names[reg][1])
			return reg;
	}
	return GPR_NONE;
}

static bool writes(const cs_detail *detail, enum gpr reg)
{
	for (int i = 0; i < detail->regs_write_count; i++) {
		if (gpr_named(detail->regs_write[i]) == reg)
			return true;
	}
	for (int i = 0; i < detail->x86.op_count; i++) {
		const cs_x86_op *operand = &detail->x86.operands[i];

		if (operand->type == X86_OP_REG && operand->access & CS_AC_WRITE &&
		    gpr_named(operand->reg) == reg)
			return true;
	}
	return false;
}

static struct register_flow flow_of_call(enum gpr reg)
{
	bool is_saved = reg == GPR_RBX || reg == GPR_RBP || reg == GPR_RSP || reg >= GPR_R12;

	return (struct register_flow){ .change = is_saved	  ? REGISTER_KEPT
						 : reg == GPR_RAX ? REGISTER_RETURNED
								  : REGISTER_LOST };
}

static struct register_flow computed(struct memory_operand source)
{
	return (struct register_flow){ REGISTER_COMPUTED, source };
}

struct register_flow register_flow(struct decoder *decoder, const struct insn *insn, enum gpr reg)
{
	const struct register_flow lost = { .change = REGISTER_LOST };

	if (insn->flow == FLOW_CALL || insn->flow == FLOW_CALL_INDIRECT)
		return flow_of_call(reg);

	const cs_insn *theirs = decoder_disassemble(decoder, insn->bytes, insn->length);

	if (!theirs)
		return lost;
	if (!writes(theirs->detail, reg))
		return (struct register_flow){ .change = REGISTER_KEPT };

	const cs_x86 *x86 = &theirs->detail->x86;
	const cs_x86_op *from = &x86->operands[1];

	if (x86->op_count != 2 || x86->operands[0].size != sizeof(uint64_t))
		return lost;
	if (theirs->id == X86_INS_LEA)
		return computed(insn->memory[0]);
	if (theirs->id == X86_INS_MOV && from->type == X86_OP_REG)
		return computed(based(gpr_named(from->reg), 0));
	if (theirs->id == X86_INS_MOV && from->type == X86_OP_MEM)
		return (struct register_flow){ REGISTER_LOADED, insn->memory[0] };
	if ((theirs->id == X86_INS_ADD || theirs->id == X86_INS_SUB) && from->type == X86_OP_IMM)
		return computed(based(reg, theirs->id == X86_INS_ADD ? from->imm : -from->imm));
	if (theirs->id == X86_INS_ADD && from->type == X86_OP_REG)
		return computed(indexed(reg, gpr_named(from->reg), 1, 0));
	if (theirs->id == X86_INS_ADD)
		return (struct register_flow){ REGISTER_OFFSET_BY_MEMORY, insn->memory[0] };
	return lost;
}

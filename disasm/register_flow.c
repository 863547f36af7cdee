// Reads from capstone's operands how an instruction changes a register.
#include "disasm/register_flow.h"

#include "disasm/disassembler.h"
#include "disasm/emit.h"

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

struct register_flow register_flow(const struct insn *insn, enum gpr reg)
{
	const struct register_flow lost = { .change = REGISTER_LOST };

	if (insn->flow == FLOW_CALL || insn->flow == FLOW_CALL_INDIRECT)
		return flow_of_call(reg);

	const cs_insn *theirs = disassemble(insn->bytes, insn->length, 0);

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

// Reduces capstone's description of an instruction to its effect on the stack.
#include "unwind/stack_effect.h"

#include "disasm/disassembler.h"
#include "disasm/instruction_bytes.h"
#include "unwind/module_private.h"

struct stack_effects {
	GHashTable *known; // It leads from an offset to a packed_effect.
	uint64_t window_start;
	size_t window_size;
	uint8_t window[1024];
};

union packed_effect {
	void *pointer; // It is never NULL, since the size is not 0.
	struct stack_effect effect;
};

static enum effect_operand register_operand(x86_reg reg)
{
	if (reg == X86_REG_RSP)
		return OPERAND_RSP;
	return reg == X86_REG_RBP ? OPERAND_RBP : OPERAND_OTHER;
}

static enum effect_operand operand_of(const cs_x86_op *operand)
{
	return operand->type == X86_OP_REG ? register_operand(operand->reg) : OPERAND_OTHER;
}

// Returns the register that a memory operand is at a fixed distance from.
static enum effect_operand base_of(const cs_x86_op *operand)
{
	return operand->type == X86_OP_MEM && operand->mem.index == X86_REG_INVALID
		       ? register_operand(operand->mem.base)
		       : OPERAND_OTHER;
}

static struct stack_effect rbp_move(enum effect_kind kind, const cs_x86_op *memory)
{
	return (struct stack_effect){ .kind = kind,
				      .source = base_of(memory),
				      .amount = (int32_t)memory->mem.disp };
}

// Any other instruction is taken to write its first operand.
static struct stack_effect assignment_of(const cs_insn *insn)
{
	const cs_x86_op *target = &insn->detail->x86.operands[0], *source = target + 1;
	bool is_ebp = target->type == X86_OP_REG && target->reg == X86_REG_EBP;
	struct stack_effect effect = { .kind = EFFECT_ASSIGN,
				       .target = is_ebp ? OPERAND_RBP : operand_of(target) };

	if (effect.target == OPERAND_OTHER)
		return (struct stack_effect){ .kind = insn->bytes[0] ? EFFECT_NONE : EFFECT_ZEROS };
	if ((insn->id == X86_INS_ADD || insn->id == X86_INS_SUB) && source->type == X86_OP_IMM) {
		effect.source = operand_of(target);
		effect.amount = (int32_t)(insn->id == X86_INS_ADD ? source->imm : -source->imm);
	} else if (insn->id == X86_INS_MOV) {
		effect.source = operand_of(source);
	} else if (insn->id == X86_INS_LEA) {
		effect.source = base_of(source);
		effect.amount = (int32_t)source->mem.disp;
	}
	return effect;
}

static struct stack_effect effect_of(const cs_insn *insn)
{
	const cs_x86_op *operand = &insn->detail->x86.operands[0];

	if (cs_insn_group(disassembler_handle(), insn, CS_GRP_JUMP) && operand->type == X86_OP_IMM)
		return (struct stack_effect){
			.kind = insn->id == X86_INS_JMP ? EFFECT_JUMP : EFFECT_BRANCH,
			.amount = (int32_t)(operand->imm - insn->address - insn->size),
		};
	switch (insn->id) {
	case X86_INS_MOV:
		if (base_of(operand) != OPERAND_OTHER && operand_of(operand + 1) == OPERAND_RBP)
			return rbp_move(EFFECT_STORE_RBP, operand);
		if (operand_of(operand) == OPERAND_RBP && base_of(operand + 1) != OPERAND_OTHER)
			return rbp_move(EFFECT_LOAD_RBP, operand + 1);
		return assignment_of(insn);
	case X86_INS_CMP:
	case X86_INS_TEST:
		return (struct stack_effect){ .kind = EFFECT_NONE };
	case X86_INS_NOP:
		return (struct stack_effect){ .kind = EFFECT_NOP };
	case X86_INS_PUSH:
	case X86_INS_PUSHFQ:
		return (struct stack_effect){ .kind = EFFECT_PUSH, .source = operand_of(operand) };
	case X86_INS_POP:
	case X86_INS_POPFQ:
		return (struct stack_effect){ .kind = EFFECT_POP, .target = operand_of(operand) };
	case X86_INS_LEAVE:
		return (struct stack_effect){ .kind = EFFECT_LEAVE };
	case X86_INS_CALL:
		return (struct stack_effect){ .kind = EFFECT_CALL };
	case X86_INS_JMP:
		return (struct stack_effect){ .kind = EFFECT_INDIRECT_JUMP };
	case X86_INS_RET:
		return (struct stack_effect){ .kind = EFFECT_RETURN };
	case X86_INS_HLT:
	case X86_INS_UD2:
	case X86_INS_INT3:
		return (struct stack_effect){ .kind = EFFECT_HALT };
	default:
		return assignment_of(insn);
	}
}

static struct stack_effect decode(const uint8_t *code, size_t size, uint64_t offset)
{
	const cs_insn *insn = disassemble(code, size, offset);
	if (!insn)
		return (struct stack_effect){ .kind = EFFECT_UNDECODABLE, .size = 1 };

	struct stack_effect effect = effect_of(insn);

	effect.size = insn->size;
	return effect;
}

struct stack_effect stack_effect_at(struct module *module, uint64_t offset)
{
	if (!module->stack_effects) {
		module->stack_effects = g_new0(struct stack_effects, 1);
		module->stack_effects->known = g_hash_table_new(NULL, NULL);
	}

	struct stack_effects *effects = module->stack_effects;
	union packed_effect packed = { g_hash_table_lookup(effects->known,
							   GSIZE_TO_POINTER(offset)) };

	if (packed.pointer)
		return packed.effect;
	if (offset - effects->window_start > effects->window_size ||
	    effects->window_size - (offset - effects->window_start) < INSN_MAX_LENGTH) {
		effects->window_start = offset;
		effects->window_size = elf_file_read(module->file, offset, sizeof(effects->window),
						     effects->window);
	}

	size_t skipped = offset - effects->window_start;

	packed.effect = decode(effects->window + skipped, effects->window_size - skipped, offset);
	g_hash_table_insert(effects->known, GSIZE_TO_POINTER(offset), packed.pointer);
	return packed.effect;
}

void stack_effects_destroy(struct stack_effects *effects)
{
	if (effects)
		g_hash_table_unref(effects->known);
	g_free(effects);
}

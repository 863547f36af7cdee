// Copies the program's instructions with new addressing, and recognises those that move the stack.
#include "disasm/relocate.h"

static bool has_rex(const struct insn *insn)
{
	return (insn->bytes[insn->prefix_length] & 0xf0) == 0x40;
}

static const uint8_t *legacy_opcode(const struct insn *insn)
{
	return &insn->bytes[insn->prefix_length + has_rex(insn)];
}

static unsigned reg_field(const struct insn *insn)
{
	return insn->bytes[insn->modrm_offset] >> 3 & 7;
}

void emit_copy(struct code *code, const struct insn *insn)
{
	uint8_t *copy = code->next;
	emit_bytes(code, insn->bytes, insn->length);
	// The displacement counts from the end of the instruction, past any immediate.
	if (is_rip_relative(insn))
		aim(code, copy + insn->modrm_offset + 1,
		    insn->memory[0].displacement - (insn->length - insn->immediate_offset));
}

// No instruction with a ModRM memory operand uses rsi, rdi or rbp implicitly.
enum gpr spare_base(const struct insn *insn)
{
	unsigned named = 1U << reg_field(insn);
	if (insn->encoding != ENCODING_LEGACY) {
		unsigned at = insn->prefix_length + (insn->encoding == ENCODING_VEX2 ? 1 : 2);
		named |= 1U << (~insn->bytes[at] >> 3 & 7);
	}
	if (!(named & 1U << GPR_RSI))
		return GPR_RSI;
	return named & 1U << GPR_RDI ? GPR_RBP : GPR_RDI;
}

// A new REX prefix would turn ah, ch, dh and bh into other registers.
bool takes_high_base(const struct insn *insn)
{
	if (insn->encoding != ENCODING_LEGACY)
		return insn->encoding != ENCODING_VEX2;
	return has_rex(insn) || insn->memory[0].width != 1 || reg_field(insn) < 4 ||
	       insn->immediate_offset < insn->length;
}

bool has_low_address(const struct insn *insn)
{
	return is_rip_relative(insn) && (uint64_t)insn->memory[0].displacement <= INT32_MAX &&
	       insn->memory[0].segment == SEGMENT_NONE && insn->length < INSN_MAX_LENGTH;
}

void emit_rebased(struct code *code, const struct insn *insn, enum gpr base)
{
	enum { REX = 0x40, MODRM_SIB = 4, SIB_ABSOLUTE = 0x25, MODRM_SHORT_DISPLACEMENT = 0x40 };
	bool is_high = base >= GPR_R8 && base < GPR_COUNT;
	for (unsigned i = 0; i < insn->prefix_length; i++) {
		if (insn->bytes[i] != 0x65 && insn->bytes[i] != 0x67)
			emit_integer(code, insn->bytes[i], 1);
	}
	if (is_high && insn->encoding == ENCODING_LEGACY && !has_rex(insn))
		emit_integer(code, REX | 1, 1);
	uint8_t *head = code->next;
	emit_bytes(code, insn->bytes + insn->prefix_length,
		   insn->modrm_offset - insn->prefix_length);
	// The bits that extend the index and the base are set anew; all but REX store them
	// inverted.
	if (has_rex(insn))
		head[0] = (head[0] & ~3) | is_high;
	else if (insn->encoding != ENCODING_LEGACY && insn->encoding != ENCODING_VEX2)
		head[1] = (head[1] | 0x60) & ~(is_high << 5);
	if (base == GPR_NONE) {
		emit_integer(code, SIB_ABSOLUTE << 8 | reg_field(insn) << 3 | MODRM_SIB, 2);
		emit_integer(code, insn->memory[0].displacement, sizeof(int32_t));
	} else {
		emit_integer(code, MODRM_SHORT_DISPLACEMENT | reg_field(insn) << 3 | (base & 7), 2);
	}
	emit_bytes(code, insn->bytes + insn->immediate_offset,
		   insn->length - insn->immediate_offset);
}

uint8_t *emit_count_branch(struct code *code, const struct insn *insn)
{
	emit_bytes(code, insn->bytes, insn->length);
	return code->next - 1;
}

enum opcode stack_pointer_update(const struct insn *insn)
{
	uint8_t opcode = *legacy_opcode(insn);
	bool names_rsp =
		(insn->bytes[insn->prefix_length] & 0xfc) == 0x48 && reg_field(insn) == GPR_RSP;
	return names_rsp && ((opcode & 0xc7) == 0x03 || opcode == 0x8b) ? OP_WIDE | opcode : 0;
}

int push_pop_distance(const struct insn *insn)
{
	uint8_t opcode = insn->encoding == ENCODING_LEGACY ? *legacy_opcode(insn) : 0;
	if (opcode == 0xff && reg_field(insn) == 6)
		return -insn->memory[0].width;
	return opcode == 0x8f ? insn->memory[0].width : 0;
}

// Where the field of rsp's number extends the opcode or names a vector register, it means no rsp.
bool may_use_stack_pointer(const struct insn *insn)
{
	const uint8_t *opcode = legacy_opcode(insn);
	if (push_pop_distance(insn))
		return true;
	if (reg_field(insn) != GPR_RSP || (has_rex(insn) && opcode[-1] & 4))
		return false;
	if (insn->encoding != ENCODING_LEGACY)
		return insn->memory[0].width <= 8;
	if (*opcode == 0x0f)
		return opcode[1] != 0xba && insn->memory[0].width <= 8;
	return *opcode < 0x80 || (*opcode > 0x83 && *opcode < 0xc0);
}

int32_t constant_step(const struct insn *insn)
{
	enum { ADD = 0, SUBTRACT = 5, INCREMENT = 0, DECREMENT = 1 };
	const struct memory_operand *source = &insn->memory[0];
	if (insn->special == SPECIAL_LEA)
		return insn->reg_width == 8 && !insn->address32 && source->base == insn->reg &&
				       source->index == GPR_NONE
			       ? (int32_t)source->displacement
			       : 0;
	if ((insn->bytes[0] & 0xfe) != 0x48 || insn->memory_count)
		return 0;
	uint8_t opcode = insn->bytes[1];
	unsigned digit = reg_field(insn);
	if (opcode == 0xff)
		return (digit == INCREMENT) - (digit == DECREMENT);
	int32_t amount = (insn->bytes[3] ^ 0x80) - 0x80; // It is sign-extended.
	return opcode != 0x83 ? 0 : digit == ADD ? amount : digit == SUBTRACT ? -amount : 0;
}

bool adds_to_stack_pointer(const struct insn *insn)
{
	return insn->bytes[0] == 0x48 && (insn->bytes[1] | 2) == 0x83 && insn->bytes[2] == 0xc4;
}

bool pops_register(const struct insn *insn)
{
	return (*legacy_opcode(insn) & 0xf8) == 0x58;
}

bool pops_flags(const struct insn *insn)
{
	return *legacy_opcode(insn) == 0x9d;
}

bool loads_gs_selector(const struct insn *insn)
{
	const uint8_t *opcode = legacy_opcode(insn);
	return (opcode[0] == 0x8e && reg_field(insn) == 5) ||
	       (opcode[0] == 0x0f && (opcode[1] == 0xa9 || opcode[1] == 0xb5));
}

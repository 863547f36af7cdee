// Encodes the prefixes, opcodes and operands of the few instructions that the translator adds.
#include "disasm/emit.h"

#include <string.h>

#define EMIT(code, ...)                                   \
	do {                                              \
		const uint8_t bytes_[] = { __VA_ARGS__ }; \
		emit_bytes(code, bytes_, sizeof(bytes_)); \
	} while (0)

enum { PREFIX_FS = 0x64, PREFIX_GS = 0x65, MODRM_SIB = 4, NO_BASE = 5, NO_INDEX = 4 };

bool code_reaches(const struct code *code, uint64_t address)
{
	int64_t distance = (int64_t)(address - code_address(code));
	return distance > INT32_MIN + 256 && distance < INT32_MAX - 256;
}

void emit_bytes(struct code *code, const void *bytes, size_t size)
{
	memcpy(code->next, bytes, size);
	code->next += size;
}

void emit_integer(struct code *code, uint64_t value, size_t size)
{
	if (size == sizeof(value) && code->wide_constants)
		g_ptr_array_add(code->wide_constants, code->next);
	emit_bytes(code, &value, size);
}

static unsigned high_bit(enum gpr reg)
{
	return reg >= GPR_R8 && reg <= GPR_R15;
}

// Returns the reg field of ModRM.
static unsigned emit_opcode(struct code *code, enum opcode opcode, enum gpr reg, enum gpr index,
			    enum gpr base)
{
	unsigned rex = (opcode & OP_WIDE ? 8 : 0) | high_bit(reg) << 2 | high_bit(index) << 1 |
		       high_bit(base);
	if (rex)
		EMIT(code, 0x40 | rex);
	if (opcode & OP_0F)
		EMIT(code, 0x0f);
	EMIT(code, opcode & 0xff);
	return ((reg & 7) | opcode >> OP_EXTENSION_SHIFT) << 3;
}

static void emit_address(struct code *code, unsigned reg_field, struct memory_operand operand)
{
	if (operand.base == GPR_RIP_RELATIVE) {
		EMIT(code, reg_field | NO_BASE);
		emit_integer(code, operand.displacement - (code_address(code) + 4), 4);
		return;
	}
	bool has_base = operand.base != GPR_NONE, has_index = operand.index != GPR_NONE;
	unsigned base = has_base ? operand.base & 7 : NO_BASE;
	size_t size = 4;
	if (has_base && operand.displacement == (int8_t)operand.displacement)
		size = operand.displacement || base == NO_BASE;
	unsigned mod = !has_base || size == 0 ? 0 : size == 1 ? 0x40 : 0x80;
	if (has_index)
		EMIT(code, mod | reg_field | MODRM_SIB,
		     __builtin_ctz(operand.scale) << 6 | (operand.index & 7) << 3 | base);
	else if (!has_base || base == MODRM_SIB)
		EMIT(code, mod | reg_field | MODRM_SIB, NO_INDEX << 3 | base);
	else
		EMIT(code, mod | reg_field | base);
	emit_integer(code, operand.displacement, size);
}

void emit_memory(struct code *code, enum opcode opcode, enum gpr reg, struct memory_operand operand)
{
	if (operand.segment != SEGMENT_NONE)
		EMIT(code, operand.segment == SEGMENT_FS ? PREFIX_FS : PREFIX_GS);
	emit_address(code, emit_opcode(code, opcode, reg, operand.index, operand.base), operand);
}

void emit_registers(struct code *code, enum opcode opcode, enum gpr reg, enum gpr other)
{
	unsigned reg_field = emit_opcode(code, opcode, reg, GPR_NONE, other);
	EMIT(code, 0xc0 | reg_field | (other & 7));
}

void emit_with_byte(struct code *code, enum opcode opcode, enum gpr reg, int8_t immediate)
{
	emit_registers(code, opcode, NO_REGISTER, reg);
	EMIT(code, immediate);
}

void emit_address32_prefix(struct code *code)
{
	EMIT(code, 0x67);
}

void emit_move(struct code *code, enum gpr to, enum gpr from)
{
	emit_registers(code, OP_LOAD, to, from);
}

static void emit_short_form(struct code *code, unsigned opcode, enum gpr reg)
{
	emit_opcode(code, opcode | (reg & 7), NO_REGISTER, GPR_NONE, reg);
}

void emit_wide_constant(struct code *code, enum gpr reg, uint64_t value)
{
	emit_short_form(code, OP_WIDE | 0xb8, reg);
	emit_integer(code, value, 8);
}

void emit_constant(struct code *code, enum gpr reg, uint64_t value)
{
	if (value > UINT32_MAX) {
		emit_wide_constant(code, reg, value);
		return;
	}
	emit_short_form(code, 0xb8, reg);
	emit_integer(code, value, 4);
}

void emit_move_stack(struct code *code, int32_t bytes)
{
	emit_memory(code, OP_LEA, GPR_RSP, based(GPR_RSP, bytes));
}

void emit_return(struct code *code)
{
	EMIT(code, 0xc3);
}

void emit_crc32(struct code *code, enum gpr sum, enum gpr value)
{
	EMIT(code, 0xf2, 0x40 | high_bit(sum) << 2 | high_bit(value), 0x0f, 0x38, 0xf1,
	     0xc0 | (sum & 7) << 3 | (value & 7));
}

void emit_flags_to_ax(struct code *code)
{
	EMIT(code, 0x9f, 0x0f, 0x90, 0xc0); // lahf; seto %al
}

void emit_flags_from_ax(struct code *code)
{
	EMIT(code, 0x04, 0x7f, 0x9e); // add $127, %al, which overflows if al is 1; sahf
}

void emit_store_vector(struct code *code, uint8_t vector, unsigned width, int32_t gs_offset)
{
	unsigned not_bit3 = vector & 8 ? 0 : 0x80, not_bit4 = vector & 16 ? 0 : 0x10;
	unsigned length = width / 32;
	if (width == 64 || vector >= 16)
		EMIT(code, PREFIX_GS, 0x62, not_bit3 | 0x61 | not_bit4, 0x7c, length << 5 | 8,
		     0x11);
	else
		EMIT(code, PREFIX_GS, 0xc5, not_bit3 | 0x78 | length << 2, 0x11); // vmovups
	emit_address(code, (vector & 7) << 3, based(GPR_NONE, gs_offset));
}

void emit_store_mask(struct code *code, uint8_t mask, int32_t gs_offset)
{
	EMIT(code, PREFIX_GS, 0xc5, 0xf8, 0x91); // kmovw
	emit_address(code, mask << 3, based(GPR_NONE, gs_offset));
}

uint8_t *emit_short_jump(struct code *code, enum condition condition)
{
	EMIT(code,
	     condition == ALWAYS	? 0xeb
	     : condition == IF_RCX_ZERO ? 0xe3
					: 0x70 | condition,
	     0);
	return code->next - 1;
}

uint8_t *emit_jump(struct code *code, enum condition condition, uint64_t target)
{
	if (condition == ALWAYS)
		EMIT(code, 0xe9);
	else
		EMIT(code, 0x0f, 0x80 | condition);
	emit_integer(code, target - (code_address(code) + 4), 4);
	return code->next - 4;
}

uint8_t *emit_call(struct code *code, uint64_t target)
{
	uint8_t *displacement = emit_jump(code, ALWAYS, target);
	displacement[-1] = 0xe8;
	return displacement;
}

// A store that stays within one 16-byte fetch block is seen whole or not at all.
void emit_live_padding(struct code *code, size_t size)
{
	static const uint8_t nops[][3] = { { 0x90 }, { 0x66, 0x90 }, { 0x0f, 0x1f, 0x00 } };
	size_t room = 16 - (code_address(code) + size - 4) % 16;
	if (room < 4)
		emit_bytes(code, nops[room - 1], room);
}

void aim_short(const struct code *code, uint8_t *displacement)
{
	*displacement = code->next - (displacement + 1);
}

void aim(const struct code *code, uint8_t *displacement, uint64_t target)
{
	uint32_t distance = target - ((uintptr_t)displacement + 4 + code->bias);
	// This must be one store, after all earlier ones: the target may be running this code.
	__asm__ volatile("movl %1, %0"
			 : "=m"(*(uint8_t(*)[4])displacement)
			 : "r"(distance)
			 : "memory");
}

void emit_far_jump(struct code *code, uint64_t target)
{
	emit_memory(code, OP_JUMP, NO_REGISTER,
		    based(GPR_RIP_RELATIVE, (int64_t)code_address(code) + 6));
	emit_integer(code, target, 8);
}

// Decodes one x86-64 instruction into what a translator needs: where control goes, which
// memory it touches, and where its fields lie so that it can be re-encoded.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "disasm/instruction_bytes.h"
#include "disasm/registers.h"

enum { SYSCALL_LENGTH = 2, SYSCALL_OPCODE = 0x050f, TRAP_FLAG = 0x100 };

enum flow {
	FLOW_NEXT,
	FLOW_JUMP,
	FLOW_BRANCH, // jcc
	FLOW_COUNT_BRANCH, // loop, loope, loopne, jrcxz, jecxz: the last byte is the displacement.
	FLOW_TRANSACTION, // xbegin
	FLOW_CALL,
	FLOW_JUMP_INDIRECT,
	FLOW_CALL_INDIRECT,
	FLOW_RETURN,
	FLOW_SYSCALL,
	FLOW_TRAP, // int3, int n, int1: the kernel reports the address after it.
	FLOW_HALT, // ud0, ud1, ud2, hlt: never falls through.
	FLOW_FAR, // Far jumps, calls and returns, iret, sysenter.
};

enum encoding { ENCODING_LEGACY, ENCODING_VEX2, ENCODING_VEX3, ENCODING_XOP, ENCODING_EVEX };
enum segment { SEGMENT_NONE, SEGMENT_FS, SEGMENT_GS };

enum special {
	SPECIAL_NONE,
	SPECIAL_LEA,
	SPECIAL_LOAD, // mov of 32 or 64 bits from memory to `reg`.
	SPECIAL_NOP, // Every nop, endbr64 and prefetch.
	SPECIAL_REPEAT, // A string instruction with a rep prefix; `memory` describes one element.
	SPECIAL_GATHER, // A gather or a scatter; see `vector`.
	SPECIAL_BIT_STRING, // bt, bts, btr, btc on memory, with the bit offset in `reg`.
	SPECIAL_XLAT, // memory[0] is [rbx]; al is added to it.
	SPECIAL_READ_GS_BASE, // rdgsbase into `reg`.
	SPECIAL_WRITE_GS_BASE, // wrgsbase from `reg`.
	SPECIAL_READ_TSC, // rdtsc
};

// The address is base + index * scale + displacement. With base GPR_RIP_RELATIVE, `displacement` is
// the absolute address. An EVEX displacement is already scaled.
struct memory_operand {
	int64_t displacement;
	// It is in bytes, and is one element's for a gather, a broadcast or a string instruction.
	uint16_t width;
	uint8_t base; // enum gpr
	uint8_t index; // enum gpr; GPR_NONE for a gather.
	uint8_t scale;
	uint8_t segment; // enum segment
	bool load; // Neither is set for lea, nop, prefetch and cache control.
	bool store;
};

struct gather {
	uint8_t index; // It is the number of a vector register, 0-31.
	uint8_t index_width; // It is 4 or 8.
	uint8_t elements;
	uint8_t mask; // It is a k register with EVEX, and otherwise a vector register.
};

struct insn {
	uint64_t address;
	uint64_t target; // A direct branch, call or xbegin has one.
	// The ModRM operand, if it is memory, comes first. Implicit stack operands are left out.
	struct memory_operand memory[2];
	struct gather vector;
	uint16_t pop_bytes; // It is the immediate of ret.
	// Bits 8-15 tell which of r8-r15 the instruction may read or write. They are never too few.
	uint16_t high_used;
	uint16_t high_written; // These are the ones that it may write.
	// It may write these of the first eight registers, rsp apart. They are never too few.
	uint8_t low_written;
	bool overwrites; // It is a move to all of one register, which it does not read.
	uint8_t bytes[INSN_MAX_LENGTH];
	uint8_t length;
	uint8_t memory_count;
	uint8_t flow; // enum flow
	uint8_t special; // enum special
	uint8_t encoding; // enum encoding
	uint8_t condition; // It is the low nibble of a jcc's opcode.
	uint8_t reg; // See enum special. It is also the target of `jmp *%reg` and `call *%reg`.
	uint8_t reg_width; // It is the size of `reg` in bytes.
	// It counts the legacy prefixes; REX, VEX, XOP, EVEX or the opcode comes next.
	uint8_t prefix_length;
	uint8_t modrm_offset; // It is 0 if there is no ModRM byte.
	uint8_t immediate_offset; // It is just past ModRM, SIB and the displacement.
	bool address32; // There is a 0x67 prefix.
	// The flags are CF, PF, AF, ZF, SF and OF. In doubt they count as read, and not as killed.
	// Both fields describe this instruction alone, not the code that it jumps to.
	bool reads_flags;
	bool kills_flags; // It always leaves all six overwritten or undefined.
};

struct decoder;

struct decoder *decoder_create(void);
void decoder_destroy(struct decoder *decoder);

// Counts the slow part of decoding, so that a test can tell that the decoder's cache works.
size_t decoder_forms_worked_out(const struct decoder *decoder);

// Returns false unless the `size` bytes at `code` begin with a whole instruction whose opcode is
// known. Some invalid uses of a known opcode do decode: like the original, a copy raises SIGILL.
bool decode(struct decoder *decoder, const uint8_t *code, size_t size, uint64_t address,
	    struct insn *ret);

// Has capstone disassemble an instruction, and checks the result against our own decoder.
#include "disasm/instruction_text.h"

#include <glib.h>

#include "disasm/decode.h"
#include "disasm/disassembler.h"

static bool names_register(x86_reg reg, enum gpr expected)
{
	return expected >= GPR_COUNT || gpr_named(reg) == expected;
}

// capstone 4 silently misreads the length or the address of some EVEX instructions.
static bool is_read_rightly(const cs_insn *theirs, const struct insn *ours)
{
	const cs_x86 *x86 = &theirs->detail->x86;
	const struct memory_operand *memory = &ours->memory[0];

	if (theirs->size != ours->length)
		return false;
	if (ours->encoding != ENCODING_EVEX || memory->base == GPR_RIP_RELATIVE)
		return true;
	for (int i = 0; i < x86->op_count; i++) {
		const x86_op_mem *address = &x86->operands[i].mem;

		if (x86->operands[i].type == X86_OP_MEM &&
		    (address->disp != memory->displacement ||
		     !names_register(address->base, memory->base) ||
		     !names_register(address->index, memory->index) ||
		     (memory->index == GPR_NONE && ours->special != SPECIAL_GATHER &&
		      address->index != X86_REG_INVALID)))
			return false;
	}
	return true;
}

static char *byte_directive(const struct instruction_bytes *instruction)
{
	GString *text = g_string_new(".byte");

	for (size_t i = 0; i < instruction->length; i++)
		g_string_append_printf(text, "%s 0x%02x", i ? "," : "", instruction->bytes[i]);
	return g_string_free(text, false);
}

char *instruction_text(const struct instruction_bytes *instruction)
{
	// One decoder serves all calls, which come from one thread.
	static struct decoder *decoder;
	struct insn ours;

	if (instruction->length == 0)
		return NULL;
	if (!decoder)
		decoder = decoder_create();
	if (!decode(decoder, instruction->bytes, instruction->length, 0, &ours))
		return byte_directive(instruction);

	const cs_insn *theirs = disassemble(ours.bytes, ours.length, 0);

	if (!theirs || !is_read_rightly(theirs, &ours))
		return byte_directive(instruction);
	return g_strconcat(theirs->mnemonic, *theirs->op_str ? " " : "", theirs->op_str, NULL);
}

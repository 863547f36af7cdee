// Opens capstone, and translates its names for registers.
#include "disasm/disassembler.h"

#include <glib.h>

struct disassembler {
	csh handle;
	cs_insn *insn;
};

static void close_disassembler(void *pointer)
{
	struct disassembler *capstone = pointer;
	cs_free(capstone->insn, 1);
	cs_close(&capstone->handle);
	g_free(capstone);
}

// Opening capstone takes longer than most of its jobs, so the handle is kept.
static struct disassembler *own_disassembler(void)
{
	static GPrivate key = G_PRIVATE_INIT(close_disassembler);
	struct disassembler *capstone = g_private_get(&key);
	if (capstone)
		return capstone;
	capstone = g_new(struct disassembler, 1);
	cs_err status = cs_open(CS_ARCH_X86, CS_MODE_64, &capstone->handle);
	// A build of capstone without x86, like a lack of memory, leaves nothing to be done.
	if (status != CS_ERR_OK)
		g_error("cannot open capstone: %s", cs_strerror(status));
	cs_option(capstone->handle, CS_OPT_DETAIL, CS_OPT_ON);
	capstone->insn = cs_malloc(capstone->handle);
	g_private_set(&key, capstone);
	return capstone;
}

const cs_insn *disassemble(const uint8_t *code, size_t size, uint64_t address)
{
	const struct disassembler *capstone = own_disassembler();
	return cs_disasm_iter(capstone->handle, &code, &size, &address, capstone->insn)
		       ? capstone->insn
		       : NULL;
}

csh disassembler_handle(void)
{
	return own_disassembler()->handle;
}

enum gpr gpr_named(x86_reg name)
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

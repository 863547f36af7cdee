// Asks capstone what a legacy instruction does, and corrects it.
//
// capstone is trusted for mnemonics, lengths, operand order and operand sizes. Its access flags and
// its sets of flags and registers are often wrong, so those follow from the mnemonic instead.
#include "disasm/decode_legacy.h"

#include <glib.h>
#include <string.h>

#include "disasm/disassembler.h"

enum { LOADS_GPR = LOADS | RM_GPR, STORES_GPR = STORES | RM_GPR };

// The rows describe control flow, implicit operands, and what capstone 4 or 5 lacks or gets wrong.
// The first that matches applies.
static const struct legacy_row {
	struct pattern pattern;
	struct form form;
} rows[] = {
	{ { MAP_PRIMARY, 0x70, 0x7f, ANY }, { .flow = FLOW_BRANCH, .immediate = 1 } },
	{ { MAP_0F, 0x80, 0x8f, ANY }, { .flow = FLOW_BRANCH, .immediate = 4 } },
	{ { MAP_PRIMARY, 0xe0, 0xe3, ANY }, { .flow = FLOW_COUNT_BRANCH, .immediate = 1 } },
	{ { MAP_PRIMARY, 0xe8, 0xe8, ANY }, { .flow = FLOW_CALL, .immediate = 4 } },
	{ { MAP_PRIMARY, 0xe9, 0xe9, ANY }, { .flow = FLOW_JUMP, .immediate = 4 } },
	{ { MAP_PRIMARY, 0xeb, 0xeb, ANY }, { .flow = FLOW_JUMP, .immediate = 1 } },
	{ { MAP_PRIMARY, 0xc2, 0xc2, ANY }, { .flow = FLOW_RETURN, .immediate = 2 } },
	{ { MAP_PRIMARY, 0xc3, 0xc3, ANY }, { .flow = FLOW_RETURN } },
	{ { MAP_PRIMARY, 0xff, 0xff, DIGIT(2) }, { LOADS_GPR, 8, .flow = FLOW_CALL_INDIRECT } },
	{ { MAP_PRIMARY, 0xff, 0xff, DIGIT(4) }, { LOADS_GPR, 8, .flow = FLOW_JUMP_INDIRECT } },
	{ { MAP_PRIMARY, 0xc7, 0xc7, REGISTER | DIGIT(7) },
	  { .flow = FLOW_TRANSACTION, .immediate = OPERAND_TO_4 } },
	{ { MAP_0F, 0x05, 0x05, ANY }, { .flow = FLOW_SYSCALL } },
	{ { MAP_PRIMARY, 0xcc, 0xcc, ANY }, { .flow = FLOW_TRAP } },
	{ { MAP_PRIMARY, 0xcd, 0xcd, ANY }, { .flow = FLOW_TRAP, .immediate = 1 } },
	{ { MAP_PRIMARY, 0xf1, 0xf1, ANY }, { .flow = FLOW_TRAP } },
	{ { MAP_PRIMARY, 0xf4, 0xf4, ANY }, { .flow = FLOW_HALT } },
	{ { MAP_0F, 0x0b, 0x0b, ANY }, { .flow = FLOW_HALT } },
	{ { MAP_0F, 0xb9, 0xb9, ANY }, { .flow = FLOW_HALT } },
	{ { MAP_0F, 0xff, 0xff, ANY }, { .flow = FLOW_HALT } },
	{ { MAP_PRIMARY, 0xca, 0xca, ANY }, { .flow = FLOW_FAR, .immediate = 2 } },
	{ { MAP_PRIMARY, 0xcb, 0xcb, ANY }, { .flow = FLOW_FAR } },
	{ { MAP_PRIMARY, 0xcf, 0xcf, ANY }, { .flow = FLOW_FAR } },
	{ { MAP_PRIMARY, 0xff, 0xff, MEMORY | DIGIT(3) | DIGIT(5) },
	  { LOADS, FAR_POINTER, .flow = FLOW_FAR } },
	{ { MAP_0F, 0x07, 0x07, ANY }, { .flow = FLOW_FAR } },
	{ { MAP_0F, 0x34, 0x35, ANY }, { .flow = FLOW_FAR } },

	{ { MAP_PRIMARY, 0x6c, 0x6d, ANY }, { STRING | STORES_RDI, .width = OPERAND_TO_4 } }, // ins
	{ { MAP_PRIMARY, 0x6e, 0x6f, ANY }, { STRING | LOADS_RSI, .width = OPERAND_TO_4 } },
	{ { MAP_PRIMARY, 0xa0, 0xa1, ANY }, { ABSOLUTE | LOADS, .width = OPERAND } }, // movabs
	{ { MAP_PRIMARY, 0xa2, 0xa3, ANY }, { ABSOLUTE | STORES, .width = OPERAND } },
	{ { MAP_PRIMARY, 0xa4, 0xa5, ANY }, { STRING | LOADS_RSI | STORES_RDI, .width = OPERAND } },
	{ { MAP_PRIMARY, 0xa6, 0xa7, ANY }, { STRING | LOADS_RSI | LOADS_RDI, .width = OPERAND } },
	{ { MAP_PRIMARY, 0xaa, 0xab, ANY }, { STRING | STORES_RDI, .width = OPERAND } },
	{ { MAP_PRIMARY, 0xac, 0xad, ANY }, { STRING | LOADS_RSI, .width = OPERAND } },
	{ { MAP_PRIMARY, 0xae, 0xaf, ANY }, { STRING | LOADS_RDI, .width = OPERAND } },
	{ { MAP_PRIMARY, 0xd7, 0xd7, ANY }, { LOADS, 1, .special = SPECIAL_XLAT } },
	{ { MAP_0F, 0xf7, 0xf7, NP | REGISTER }, { STORES_RDI, .width = 8 } }, // maskmovq
	{ { MAP_0F, 0xf7, 0xf7, P66 | REGISTER }, { STORES_RDI, .width = 16 } },
	{ { MAP_0F38, 0xf8, 0xf8, P66 | MEMORY }, // movdir64b
	  { LOADS | READS_REG | STORES_AT_REG, .width = 64 } },

	{ { MAP_PRIMARY, 0x90, 0x90, PF3 }, { .traits = 0 } }, // pause
	{ { MAP_PRIMARY, 0x90, 0x90, MEMORY }, { .special = SPECIAL_NOP } },
	{ { MAP_0F, 0x1e, 0x1e, PF3 | REGISTER | DIGIT(1) }, { .traits = STORES_GPR } }, // rdssp
	{ { MAP_0F, 0x18, 0x1f, ANY }, { .special = SPECIAL_NOP } },
	{ { MAP_0F, 0x0d, 0x0d, ANY }, { .special = SPECIAL_NOP } },
	{ { MAP_PRIMARY, 0x63, 0x63, W0 }, { LOADS_GPR | WRITES_REG, .width = 4 } }, // movsxd
	{ { MAP_PRIMARY, 0x8d, 0x8d, MEMORY }, { WRITES_REG, .special = SPECIAL_LEA } },
	{ { MAP_0F, 0x31, 0x31, ANY }, { .special = SPECIAL_READ_TSC } },
	{ { MAP_0F, 0xae, 0xae, PF3 | REGISTER | DIGIT(1) },
	  { STORES_GPR, .special = SPECIAL_READ_GS_BASE } },
	{ { MAP_0F, 0xae, 0xae, PF3 | REGISTER | DIGIT(3) },
	  { LOADS_GPR, .special = SPECIAL_WRITE_GS_BASE } },

	// The r/m field of these is part of the opcode, which a variant does not tell.
	{ { MAP_PRIMARY, 0xda, 0xdb, REGISTER | (DIGIT(4) - DIGIT(0)) },
	  { .traits = READS_FLAGS } },
	{ { MAP_PRIMARY, 0xd8, 0xdf, REGISTER }, { .traits = 0 } }, // fcmov above; the other x87.
	{ { MAP_0F, 0x01, 0x01, REGISTER | DIGIT(4) | DIGIT(6) },
	  { .traits = STORES_GPR } }, // smsw
	{ { MAP_0F, 0x01, 0x01, REGISTER },
	  { .traits = READS_FLAGS } }, // xgetbv, rdpkru, serialize
	{ { MAP_0F, 0xa6, 0xa7, REGISTER }, { .traits = READS_FLAGS } }, // VIA PadLock

	{ { MAP_PRIMARY, 0xd9, 0xd9, DIGIT(4) }, { LOADS, .width = X87_ENVIRONMENT } }, // fldenv
	{ { MAP_PRIMARY, 0xd9, 0xd9, DIGIT(6) }, { STORES, .width = X87_ENVIRONMENT } },
	{ { MAP_PRIMARY, 0xdd, 0xdd, DIGIT(4) }, { LOADS, .width = X87_STATE } }, // frstor
	{ { MAP_PRIMARY, 0xdd, 0xdd, DIGIT(6) }, { STORES, .width = X87_STATE } },
	{ { MAP_PRIMARY, 0xdd, 0xdd, DIGIT(7) }, { STORES, .width = 2 } }, // fnstsw
	{ { MAP_0F, 0x01, 0x01, PF3 | DIGIT(5) }, { LOADS | STORES, .width = 8 } }, // rstorssp
	{ { MAP_0F, 0x02, 0x03, ANY }, { LOADS_GPR | WRITES_REG, .width = 2 } }, // lar, lsl
	{ { MAP_0F, 0x60, 0x62, NP }, { LOADS, .width = 4 } }, // punpckl
	{ { MAP_0F, 0x7e, 0x7e, PF3 }, { LOADS, .width = 8 } }, // movq
	{ { MAP_0F, 0xb2, 0xb2, MEMORY }, { LOADS | WRITES_REG, .width = FAR_POINTER } }, // lss
	{ { MAP_0F, 0xb4, 0xb5, MEMORY }, { LOADS | WRITES_REG, .width = FAR_POINTER } },
	{ { MAP_0F, 0x0f, 0x0f, ANY }, { LOADS, 8, .immediate = 1 } }, // 3DNow!
	{ { MAP_0F, 0x2e, 0x2f, NP }, { LOADS | KILLS_FLAGS, .width = 4 } }, // comiss
	{ { MAP_0F, 0x2e, 0x2f, P66 }, { LOADS | KILLS_FLAGS, .width = 8 } },
	{ { MAP_0F, 0xae, 0xae, PF3 | REGISTER | DIGIT(0) }, { .traits = STORES_GPR } }, // rdfsbase
	{ { MAP_0F, 0xae, 0xae, REGISTER }, { .traits = LOADS_GPR } }, // Fences, incssp, umwait
	{ { MAP_0F, 0xae, 0xae, PF3 | DIGIT(4) }, { LOADS, .width = BY_W } }, // ptwrite
	{ { MAP_0F, 0xae, 0xae, P66 | DIGIT(6) | DIGIT(7) }, { .traits = 0 } }, // clwb, clflushopt
	{ { MAP_0F, 0xae, 0xae, DIGIT(7) }, { .traits = 0 } }, // clflush
	{ { MAP_0F, 0xae, 0xae, DIGIT(0) }, { STORES, .width = 512 } }, // fxsave
	{ { MAP_0F, 0xae, 0xae, DIGIT(1) }, { LOADS, .width = 512 } },
	// The xsave family counts as the part of its area that is always there.
	{ { MAP_0F, 0xae, 0xae, DIGIT(4) | DIGIT(6) }, { STORES, .width = 576 } },
	{ { MAP_0F, 0xae, 0xae, DIGIT(5) }, { LOADS, .width = 576 } },
	{ { MAP_0F, 0xc7, 0xc7, MEMORY | DIGIT(4) }, { STORES, .width = 576 } },
	{ { MAP_0F, 0xc7, 0xc7, REGISTER | DIGIT(6) | DIGIT(7) },
	  { .traits = STORES_GPR } }, // rdpid
	{ { MAP_0F, 0xb8, 0xb8, PF3 }, { LOADS_GPR | WRITES_REG | KILLS_FLAGS, .width = OPERAND } },
	{ { MAP_0F38, 0xf0, 0xf0, PF2 }, { LOADS_GPR | WRITES_REG, .width = 1 } }, // crc32
	{ { MAP_0F38, 0xf1, 0xf1, PF2 }, { LOADS_GPR | WRITES_REG, .width = OPERAND } },
	{ { MAP_0F38, 0xcf, 0xcf, P66 }, { LOADS, .width = 16 } }, // gf2p8mulb
	{ { MAP_0F3A, 0xce, 0xcf, P66 }, { LOADS, 16, .immediate = 1 } }, // gf2p8affineqb
	{ { MAP_0F38, 0xf5, 0xf6, NP | MEMORY }, { STORES | READS_REG, .width = BY_W } }, // wrss
	{ { MAP_0F38, 0xf8, 0xf8, MEMORY }, { LOADS | READS_REG, .width = 64 } }, // enqcmd
	{ { MAP_0F38, 0xf9, 0xf9, MEMORY }, { STORES | READS_REG, .width = BY_W } }, // movdiri
	{ { MAP_0F38, 0xfc, 0xfc, MEMORY }, { LOADS | STORES | READS_REG, .width = BY_W } }, // aadd

	// These are Key Locker's.
	{ { MAP_0F38, 0xd8, 0xd8, PF3 | DIGIT(0) | DIGIT(1) }, { LOADS, .width = 48 } },
	{ { MAP_0F38, 0xdc, 0xdd, PF3 }, { LOADS, .width = 48 } },
	{ { MAP_0F38, 0xd8, 0xdf, PF3 }, { LOADS, .width = 64 } },
	{ { MAP_0F38, 0xfa, 0xfb, PF3 | REGISTER }, { .traits = LOADS_GPR | WRITES_REG } },
};

// These lists of mnemonics have a space on both sides of each.
static const char reads_first_operand[] =
	" bt cmp div fadd fbld fcom fcomp fdiv fdivr fiadd ficom ficomp fidiv fidivr fild "
	"fimul fisub fisubr fld fldcw fmul fsub fsubr idiv ldmxcsr lgdt mul push test verr verw ";
static const char updates_first_operand[] = " adc add and btc btr bts cmpxchg cmpxchg16b cmpxchg8b "
					    "dec inc neg not or rcl rcr rol ror sal "
					    "sar sbb shl shld shr shrd sub xor ";
static const char updates_both_operands[] = " xadd xchg ";
static const char reads_flags[] = " adc adcx adox cmc lahf pushf pushfq rcl rcr sbb ";
// mul, div, bsf and the like are not here: some processors keep the flags that they leave
// undefined.
static const char kills_flags[] = " adc add and cmp cmpxchg neg or pcmpestri pcmpestrm pcmpistri "
				  "pcmpistrm ptest sbb sub test xadd xor ";
static const char shifts[] = " sal sar shl shld shr shrd ";
static const char tests_bit[] = " bt btc btr bts ";

static bool listed(const char *list, const cs_insn *insn)
{
	size_t length = strlen(insn->mnemonic);
	for (const char *at = list; (at = strstr(at + 1, insn->mnemonic));) {
		if (at[-1] == ' ' && at[length] == ' ')
			return true;
	}
	return false;
}

// Returns whether 0x66, 0xf2 and 0xf3 choose among instructions, as in SSE. Elsewhere the first
// sets the operand size and the others are ignored.
static bool has_selector(union variant variant)
{
	unsigned opcode = variant.opcode;
	if (variant.map == MAP_0F)
		return (opcode >= 0x10 && opcode <= 0x17) || (opcode >= 0x28 && opcode <= 0x2f) ||
		       (opcode >= 0x50 && opcode <= 0x7f) || (opcode >= 0xc2 && opcode <= 0xc6) ||
		       opcode >= 0xd0;
	return variant.map != MAP_PRIMARY &&
	       !(variant.map == MAP_0F38 && opcode <= 0xf1 && opcode >= 0xf0);
}

// Disassembles the plainest instruction of this variant, with `rex` bits added. The program's own
// bytes would not do, because capstone mishandles redundant prefixes. Returns NULL if there
// is none, and gives the size of its immediate.
static const cs_insn *plainest(union variant variant, uint8_t rex, int *ret_immediate)
{
	uint8_t code[2 * INSN_MAX_LENGTH] = { 0 };
	size_t length = 0;
	bool selects = has_selector(variant);
	if (variant.operand16 && (selects ? variant.selector == SELECT_66 : !variant.wide))
		code[length++] = 0x66;
	if (selects && variant.selector >= SELECT_F3)
		code[length++] = variant.selector == SELECT_F3 ? 0xf3 : 0xf2;
	if (rex || variant.wide)
		code[length++] = 0x40 | (variant.wide ? REX_W : 0) | rex;
	if (variant.map != MAP_PRIMARY)
		code[length++] = 0x0f;
	if (variant.map > MAP_0F)
		code[length++] = variant.map == MAP_0F38 ? 0x38 : 0x3a;
	code[length++] = variant.opcode;
	if (variant.has_modrm)
		code[length++] = (variant.rm_is_register ? 0xc0 : 0) | variant.digit << 3;

	const cs_insn *insn = disassemble(code, sizeof(code), 0);
	*ret_immediate = insn ? insn->size - (int)length : -1;
	return *ret_immediate < 0 ? NULL : insn;
}

// Returns LOADS, STORES or both.
static uint32_t operand_access(const cs_insn *insn, int position)
{
	if (listed(updates_both_operands, insn))
		return LOADS | STORES;
	bool one_operand_imul = insn->id == X86_INS_IMUL && insn->detail->x86.op_count == 1;
	if (position > 0 || one_operand_imul || listed(reads_first_operand, insn))
		return LOADS;
	return listed(updates_first_operand, insn) ? LOADS | STORES : STORES;
}

static bool is_high_gpr(x86_reg reg)
{
	return (reg >= X86_REG_R8 && reg <= X86_REG_R15) ||
	       (reg >= X86_REG_R8B && reg <= X86_REG_R15W);
}

// Returns how the field that `rex_bit` extends is accessed, or 0 if it names no general register.
static uint32_t gpr_access(union variant variant, uint8_t rex_bit)
{
	const cs_insn *insn = plainest(variant, rex_bit, &(int){ 0 });
	if (!insn)
		return 0;
	const cs_x86 *x86 = &insn->detail->x86;
	for (int i = 0; i < x86->op_count; i++) {
		if (x86->operands[i].type == X86_OP_REG && is_high_gpr(x86->operands[i].reg))
			return operand_access(insn, i);
	}
	return 0;
}

static uint32_t flag_traits(const cs_insn *insn, bool has_immediate)
{
	bool conditional =
		g_str_has_prefix(insn->mnemonic, "cmov") || g_str_has_prefix(insn->mnemonic, "set");
	return (conditional || listed(reads_flags, insn) ? READS_FLAGS : 0) |
	       (listed(kills_flags, insn) ? KILLS_FLAGS : 0) |
	       (has_immediate && listed(shifts, insn) ? SHIFTS : 0);
}

static void describe_memory(const cs_insn *insn, union variant variant, struct form *form)
{
	const cs_x86 *x86 = &insn->detail->x86;
	for (int i = 0; i < x86->op_count; i++) {
		if (x86->operands[i].type == X86_OP_MEM) {
			form->traits |= operand_access(insn, i);
			form->width = x86->operands[i].size;
		}
	}
	if (!form->immediate && listed(tests_bit, insn))
		form->special = SPECIAL_BIT_STRING;
	if (variant.map == MAP_PRIMARY && variant.opcode == 0x8b && form->width >= 4)
		form->special = SPECIAL_LOAD;
}

static bool ask_capstone(union variant variant, struct form *ret)
{
	int immediate;
	const cs_insn *insn = plainest(variant, 0, &immediate);
	if (!insn)
		return false;
	*ret = (struct form){ .traits = flag_traits(insn, immediate > 0),
			      .immediate = (int8_t)immediate };

	if (variant.rm_is_register) {
		uint32_t access = gpr_access(variant, REX_B);
		ret->traits |= access ? access | RM_GPR : 0;
	} else if (variant.has_modrm) {
		describe_memory(insn, variant, ret);
	}
	uint32_t access = variant.has_modrm ? gpr_access(variant, REX_R) : 0;
	ret->traits |= access & STORES ? WRITES_REG : access ? READS_REG : 0;
	return true;
}

static struct form from_row(const struct legacy_row *row, union variant variant)
{
	struct form form = row->form;
	bool byte_sized = (form.traits & (STRING | ABSOLUTE)) && variant.opcode % 2 == 0;
	form.width = (int16_t)(byte_sized ? 1 : width_in_bytes(form.width, variant));
	form.immediate = (int8_t)width_in_bytes(form.immediate, variant);
	if ((form.traits & STRING) && variant.selector >= SELECT_F3)
		form.special = SPECIAL_REPEAT;

	// Conditions read the flags; the kernel and signal handlers see them.
	bool plain_transfer = form.flow == FLOW_JUMP || form.flow == FLOW_JUMP_INDIRECT ||
			      form.flow == FLOW_CALL || form.flow == FLOW_CALL_INDIRECT ||
			      form.flow == FLOW_RETURN;
	bool may_keep_flags = form.special == SPECIAL_REPEAT && (form.traits & LOADS_RDI);
	if ((form.flow != FLOW_NEXT && !plain_transfer) || may_keep_flags)
		form.traits |= READS_FLAGS;
	return form;
}

bool legacy_form(union variant variant, struct form *ret)
{
	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
		if (pattern_matches(&rows[i].pattern, variant)) {
			*ret = from_row(&rows[i], variant);
			return true;
		}
	}
	return ask_capstone(variant, ret);
}

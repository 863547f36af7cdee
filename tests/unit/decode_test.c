// Compares decode() with Zydis, an independent decoder, in every field.
#include <Zydis/Zydis.h>
#include <dlfcn.h>
#include <gelf.h>
#include <glib.h>
#include <link.h>
#include <string.h>

#include "disasm/decode.h"
#include "disasm/instruction_text.h"

#define ONE_OF(value, ...)                          \
	one_of(value, (const int[]){ __VA_ARGS__ }, \
	       sizeof((const int[]){ __VA_ARGS__ }) / sizeof(int))
#define MNEMONIC(name) ZYDIS_MNEMONIC_##name

enum {
	ARITHMETIC_FLAGS = ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_AF |
			   ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF,
};
static const uint64_t ADDRESS = 0x7f0012345678;

struct reference {
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static ZydisDecoder zydis;
static struct decoder *decoder;
static GHashTable *reported; // Each difference is told once for each mnemonic.

static bool one_of(int value, const int *values, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (values[i] == value)
			return true;
	}
	return false;
}

static enum gpr gpr_of(ZydisRegister reg)
{
	if (reg == ZYDIS_REGISTER_RIP || reg == ZYDIS_REGISTER_EIP)
		return GPR_RIP_RELATIVE;
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
	return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64 ? whole - ZYDIS_REGISTER_RAX
								    : GPR_NONE;
}

static enum flow expected_flow(const struct reference *ref)
{
	int mnemonic = ref->insn.mnemonic;
	bool direct = ref->operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	if (ref->insn.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
	    ONE_OF(mnemonic, MNEMONIC(IRET), MNEMONIC(IRETD), MNEMONIC(IRETQ), MNEMONIC(SYSENTER)))
		return mnemonic == MNEMONIC(SYSCALL) ? FLOW_SYSCALL : FLOW_FAR;
	if (ONE_OF(mnemonic, MNEMONIC(UD0), MNEMONIC(UD1), MNEMONIC(UD2)))
		return FLOW_HALT;
	if (ONE_OF(mnemonic, MNEMONIC(LOOP), MNEMONIC(LOOPE), MNEMONIC(LOOPNE), MNEMONIC(JRCXZ),
		   MNEMONIC(JECXZ)))
		return FLOW_COUNT_BRANCH;
	switch (mnemonic) {
	case MNEMONIC(JMP):
		return direct ? FLOW_JUMP : FLOW_JUMP_INDIRECT;
	case MNEMONIC(CALL):
		return direct ? FLOW_CALL : FLOW_CALL_INDIRECT;
	case MNEMONIC(RET):
		return FLOW_RETURN;
	case MNEMONIC(XBEGIN):
		return FLOW_TRANSACTION;
	case MNEMONIC(SYSCALL):
		return FLOW_SYSCALL;
	default:
		if (ref->insn.meta.category == ZYDIS_CATEGORY_COND_BR && direct)
			return FLOW_BRANCH;
		return ref->insn.meta.category == ZYDIS_CATEGORY_INTERRUPT ? FLOW_TRAP : FLOW_NEXT;
	}
}

static bool is_hint(const struct reference *ref)
{
	return ONE_OF(ref->insn.meta.category, ZYDIS_CATEGORY_NOP, ZYDIS_CATEGORY_WIDENOP,
		      ZYDIS_CATEGORY_PREFETCH, ZYDIS_CATEGORY_PREFETCHWT1) ||
	       ONE_OF(ref->insn.mnemonic, MNEMONIC(ENDBR32), MNEMONIC(ENDBR64),
		      MNEMONIC(CLDEMOTE)) ||
	       ref->insn.meta.isa_set == ZYDIS_ISA_SET_AVX512PF_512;
}

static bool is_string(const struct reference *ref)
{
	return ONE_OF(ref->insn.meta.category, ZYDIS_CATEGORY_STRINGOP, ZYDIS_CATEGORY_IOSTRINGOP);
}

static enum special expected_special(const struct reference *ref)
{
	const ZydisDecodedInstruction *insn = &ref->insn;
	const ZydisDecodedOperand *operands = ref->operands;
	if (is_hint(ref))
		return SPECIAL_NOP;
	if (is_string(ref) && (insn->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE |
						   ZYDIS_ATTRIB_HAS_REPNE)))
		return SPECIAL_REPEAT;
	if (ONE_OF(insn->meta.category, ZYDIS_CATEGORY_GATHER, ZYDIS_CATEGORY_AVX2GATHER,
		   ZYDIS_CATEGORY_SCATTER))
		return SPECIAL_GATHER;
	if (ONE_OF(insn->mnemonic, MNEMONIC(BT), MNEMONIC(BTS), MNEMONIC(BTR), MNEMONIC(BTC)) &&
	    operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
	    operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER)
		return SPECIAL_BIT_STRING;
	switch (insn->mnemonic) {
	case MNEMONIC(MOV):
		return insn->opcode == 0x8b && insn->raw.modrm.mod != 3 && insn->operand_width >= 32
			       ? SPECIAL_LOAD
			       : SPECIAL_NONE;
	case MNEMONIC(LEA):
		return SPECIAL_LEA;
	case MNEMONIC(XLAT):
		return SPECIAL_XLAT;
	case MNEMONIC(RDGSBASE):
		return SPECIAL_READ_GS_BASE;
	case MNEMONIC(WRGSBASE):
		return SPECIAL_WRITE_GS_BASE;
	case MNEMONIC(RDTSC):
		return SPECIAL_READ_TSC;
	default:
		return SPECIAL_NONE;
	}
}

static enum encoding expected_encoding(const ZydisDecodedInstruction *insn)
{
	switch (insn->encoding) {
	case ZYDIS_INSTRUCTION_ENCODING_VEX:
		return insn->raw.vex.size == 2 ? ENCODING_VEX2 : ENCODING_VEX3;
	case ZYDIS_INSTRUCTION_ENCODING_XOP:
		return ENCODING_XOP;
	case ZYDIS_INSTRUCTION_ENCODING_EVEX:
		return ENCODING_EVEX;
	default:
		return ENCODING_LEGACY;
	}
}

static void expect_gather(const struct reference *ref, const ZydisDecodedOperand *memory,
			  struct insn *want)
{
	const char *name = ZydisMnemonicGetString(ref->insn.mnemonic);
	bool evex = want->encoding == ENCODING_EVEX;
	int index_width = strchr(name, 'q') && !strstr(name, "dq") ? 8 : 4;
	want->vector = (struct gather){
		.index = ZydisRegisterGetId(memory->mem.index),
		.index_width = index_width,
		.elements = ref->insn.avx.vector_length / MAX(8 * index_width, memory->size),
		.mask = ZydisRegisterGetId(evex ? ref->insn.avx.mask.reg
						: ref->operands[2].reg.value),
	};
}

static void expect_memory(const struct reference *ref, const ZydisDecodedOperand *operand,
			  struct insn *want)
{
	const ZydisDecodedInstruction *insn = &ref->insn;
	bool touches =
		want->special != SPECIAL_NOP && want->flow != FLOW_HALT &&
		!ONE_OF(insn->mnemonic, MNEMONIC(CLFLUSH), MNEMONIC(CLFLUSHOPT), MNEMONIC(CLWB));
	bool tile = insn->meta.category == ZYDIS_CATEGORY_AMX_TILE && !operand->size;
	bool saves_state = g_str_has_prefix(ZydisMnemonicGetString(insn->mnemonic), "xsave");
	struct memory_operand *memory = &want->memory[want->memory_count++];
	*memory = (struct memory_operand){
		.displacement = operand->mem.disp.value,
		.width = tile ? 64 : operand->size / 8,
		.base = gpr_of(operand->mem.base),
		.index = tile ? GPR_NONE : gpr_of(operand->mem.index),
		.scale = tile ? 1 : MAX(operand->mem.scale, 1),
		.segment = operand->mem.segment == ZYDIS_REGISTER_FS   ? SEGMENT_FS
			   : operand->mem.segment == ZYDIS_REGISTER_GS ? SEGMENT_GS
								       : SEGMENT_NONE,
		.load = touches && !saves_state &&
			(operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ),
		.store = touches && (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE),
	};
	if (memory->base == GPR_RIP_RELATIVE || !want->modrm_offset) {
		ZyanU64 absolute;
		if (ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(insn, operand, ADDRESS, &absolute)))
			memory->displacement = (int64_t)absolute;
	}
	if (operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB)
		expect_gather(ref, operand, want);
}

static uint16_t high_bit(ZydisRegister reg)
{
	return 1 << gpr_of(reg) & 0xff00;
}

static void expect_operands(const struct reference *ref, struct insn *want)
{
	for (int i = 0; i < ref->insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &ref->operands[i];
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
			want->high_used |=
				high_bit(operand->mem.base) | high_bit(operand->mem.index);
			bool stack = operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
				     operand->mem.segment == ZYDIS_REGISTER_SS &&
				     ref->insn.opcode_map != ZYDIS_OPCODE_MAP_0F38;
			if (!stack)
				expect_memory(ref, operand, want);
		} else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && !is_hint(ref) &&
			   want->flow != FLOW_HALT) {
			want->high_used |= high_bit(operand->reg.value);
			if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) {
				want->high_written |= high_bit(operand->reg.value);
				want->low_written |=
					1 << gpr_of(operand->reg.value) & ~(1 << GPR_RSP);
			}
		} else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
			if (operand->imm.is_relative)
				want->target = ADDRESS + want->length + operand->imm.value.u;
			if (want->flow == FLOW_RETURN)
				want->pop_bytes = operand->imm.value.u;
		}
	}
}

static bool overwrites(const struct reference *ref)
{
	const ZydisDecodedOperand *to = &ref->operands[0], *from = &ref->operands[1];
	if (!ref->insn.operand_count || to->type != ZYDIS_OPERAND_TYPE_REGISTER ||
	    to->actions != ZYDIS_OPERAND_ACTION_WRITE || to->size < 32)
		return false;
	enum gpr reg = gpr_of(to->reg.value);
	if (reg < GPR_R8) // Only the high registers' reads are tracked exactly.
		return true;
	if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
		return gpr_of(from->mem.base) != reg && gpr_of(from->mem.index) != reg;
	return from->type != ZYDIS_OPERAND_TYPE_REGISTER || gpr_of(from->reg.value) != reg;
}

static void expect_register(const struct reference *ref, struct insn *want)
{
	const ZydisDecodedOperand *operand = &ref->operands[want->special == SPECIAL_BIT_STRING];
	bool named = ONE_OF(want->flow, FLOW_JUMP_INDIRECT, FLOW_CALL_INDIRECT) ||
		     ONE_OF(want->special, SPECIAL_LEA, SPECIAL_LOAD, SPECIAL_BIT_STRING,
			    SPECIAL_READ_GS_BASE, SPECIAL_WRITE_GS_BASE);
	if (named && operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		want->reg = gpr_of(operand->reg.value);
		want->reg_width = operand->size / 8;
	}
}

static void expect_flags(const struct reference *ref, struct insn *want)
{
	const ZydisAccessedFlags *flags = ref->insn.cpu_flags;
	if (!flags)
		return;
	uint32_t written = flags->modified | flags->set_0 | flags->set_1 | flags->undefined;
	want->reads_flags = flags->tested & ARITHMETIC_FLAGS;
	want->kills_flags = !(ARITHMETIC_FLAGS & ~written) && want->special != SPECIAL_REPEAT;
	if (ref->insn.meta.category == ZYDIS_CATEGORY_SHIFT) {
		const ZydisDecodedOperand *count =
			&ref->operands[ref->insn.operand_count_visible - 1];
		want->kills_flags =
			count->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
			(count->imm.value.u & (ref->insn.operand_width == 64 ? 63 : 31));
	}
}

static struct insn expectation(const struct reference *ref)
{
	const ZydisDecodedInstruction *insn = &ref->insn;
	bool ends_in_opcode = insn->encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW;
	struct insn want = {
		.length = insn->length,
		.flow = expected_flow(ref),
		.special = expected_special(ref),
		.encoding = expected_encoding(insn),
		.reg = GPR_NONE,
		.prefix_length =
			insn->raw.prefix_count - !!(insn->attributes & ZYDIS_ATTRIB_HAS_REX),
		.modrm_offset = insn->raw.modrm.offset,
		.immediate_offset = insn->raw.imm[0].size ? insn->raw.imm[0].offset
							  : insn->length - ends_in_opcode,
		.address32 = insn->address_width == 32,
	};
	if (want.flow == FLOW_BRANCH)
		want.condition = insn->opcode & 15;
	expect_operands(ref, &want);
	expect_register(ref, &want);
	expect_flags(ref, &want);
	// Zydis puts movdir64b's destination first.
	if (want.memory_count == 2 && want.modrm_offset && want.memory[0].store) {
		struct memory_operand destination = want.memory[0];
		want.memory[0] = want.memory[1];
		want.memory[1] = destination;
	}
	return want;
}

static void compare(const struct reference *ref, const uint8_t *code, const char *field,
		    int64_t got, int64_t want)
{
	if (got == want)
		return;
	const char *mnemonic = ZydisMnemonicGetString(ref->insn.mnemonic);
	if (!g_hash_table_add(reported, g_strconcat(mnemonic, " ", field, NULL)))
		return;
	g_autoptr(GString) hex = g_string_new(NULL);
	for (int i = 0; i < ref->insn.length; i++)
		g_string_append_printf(hex, "%02x", code[i]);
	g_printerr("%s %s: %s is %ld, not %ld\n", hex->str, mnemonic, field, got, want);
	g_test_fail();
}

// The instructions that compilers emit all the time, where a cautious answer would cost speed.
static bool is_common(const struct reference *ref)
{
	return ONE_OF(ref->insn.meta.category, ZYDIS_CATEGORY_DATAXFER, ZYDIS_CATEGORY_BINARY,
		      ZYDIS_CATEGORY_LOGICAL, ZYDIS_CATEGORY_SHIFT, ZYDIS_CATEGORY_CMOV,
		      ZYDIS_CATEGORY_SETCC, ZYDIS_CATEGORY_PUSH, ZYDIS_CATEGORY_POP,
		      ZYDIS_CATEGORY_CALL, ZYDIS_CATEGORY_CONVERT, ZYDIS_CATEGORY_SSE,
		      ZYDIS_CATEGORY_AVX, ZYDIS_CATEGORY_AVX2, ZYDIS_CATEGORY_AVX512,
		      ZYDIS_CATEGORY_BMI2) &&
	       ref->insn.meta.branch_type != ZYDIS_BRANCH_TYPE_FAR &&
	       ref->insn.mnemonic != MNEMONIC(XTEST);
}

#define SAME(field) compare(ref, code, #field, (int64_t)got->field, (int64_t)want->field)

static void compare_liveness(const struct reference *ref, const uint8_t *code,
			     const struct insn *got, const struct insn *want)
{
	compare(ref, code, "missed registers", want->high_used & ~got->high_used, 0);
	compare(ref, code, "missed writes", want->high_written & ~got->high_written, 0);
	compare(ref, code, "missed low writes", want->low_written & ~got->low_written, 0);
	compare(ref, code, "false overwrite", got->overwrites && !overwrites(ref), false);
	compare(ref, code, "missed flag read", want->reads_flags && !got->reads_flags, false);
	compare(ref, code, "false flag kill", got->kills_flags && !want->kills_flags, false);
	if (is_common(ref)) {
		SAME(high_used);
		SAME(high_written);
		SAME(reads_flags);
	}
	if (ONE_OF(ref->insn.mnemonic, MNEMONIC(ADD), MNEMONIC(SUB), MNEMONIC(CMP), MNEMONIC(TEST),
		   MNEMONIC(AND), MNEMONIC(OR), MNEMONIC(XOR), MNEMONIC(NEG)))
		SAME(kills_flags);
}

static void compare_fields(const struct reference *ref, const uint8_t *code, const struct insn *got,
			   const struct insn *want)
{
	SAME(length);
	SAME(target);
	SAME(pop_bytes);
	SAME(flow);
	SAME(special);
	SAME(encoding);
	SAME(condition);
	SAME(reg);
	SAME(reg_width);
	SAME(prefix_length);
	SAME(modrm_offset);
	SAME(immediate_offset);
	SAME(address32);
	SAME(vector.index);
	SAME(vector.index_width);
	SAME(vector.elements);
	SAME(vector.mask);
	SAME(memory_count);
	for (int i = 0; i < MIN(got->memory_count, want->memory_count); i++) {
		SAME(memory[i].displacement);
		SAME(memory[i].base);
		SAME(memory[i].index);
		SAME(memory[i].scale);
		SAME(memory[i].segment);
		SAME(memory[i].load);
		SAME(memory[i].store);
		if (want->memory[i].load || want->memory[i].store)
			SAME(memory[i].width);
	}
}

// Not what a Linux process cannot run, nor VIA's PadLock, whose implicit operands go uncounted.
static bool is_comparable(const ZydisDecodedInstruction *insn)
{
	// Zydis 4.0 takes "no base" for r13d after 0x67 and REX.B.
	bool misread =
		insn->address_width == 32 && insn->raw.modrm.mod == 0 && insn->raw.sib.base == 5;
	return !misread && !(insn->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) &&
	       insn->encoding != ZYDIS_INSTRUCTION_ENCODING_MVEX &&
	       !ONE_OF(insn->meta.isa_ext, ZYDIS_ISA_EXT_VTX, ZYDIS_ISA_EXT_KNC, ZYDIS_ISA_EXT_KNCE,
		       ZYDIS_ISA_EXT_KNCV, ZYDIS_ISA_EXT_PADLOCK);
}

// Checks the instruction at `code`, and returns how far to skip.
static size_t check(const uint8_t *code, size_t size)
{
	struct insn got;
	struct reference ref;
	bool decoded = decode(decoder, code, size, ADDRESS, &got);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&zydis, code, size, &ref.insn, ref.operands)))
		return 1;
	if (is_comparable(&ref.insn))
		compare(&ref, code, "validity", decoded, true);
	if (is_comparable(&ref.insn) && decoded) {
		struct insn want = expectation(&ref);
		compare_fields(&ref, code, &got, &want);
		compare_liveness(&ref, code, &got, &want);
		g_assert_cmpmem(got.bytes, got.length, code, got.length);
		g_assert_false(decode(decoder, code, got.length - 1, ADDRESS, &got));
	}
	return ref.insn.length;
}

static void test_library(const void *name)
{
	void *library = dlopen(name, RTLD_LAZY);
	if (!library) {
		g_test_skip(dlerror());
		return;
	}
	struct link_map *map;
	g_assert_cmpint(dlinfo(library, RTLD_DI_LINKMAP, &map), ==, 0);
	g_autofree char *image = NULL;
	size_t image_size, checked = 0;
	g_assert_true(g_file_get_contents(map->l_name, &image, &image_size, NULL));

	Elf *elf = elf_memory(image, image_size);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const Elf64_Shdr *header = elf64_getshdr(section);
		const uint8_t *code = (const uint8_t *)image + header->sh_offset;
		if (header->sh_flags & SHF_EXECINSTR) {
			for (size_t at = 0; at < header->sh_size; checked++)
				at += check(code + at, header->sh_size - at);
		}
	}
	elf_end(elf);
	g_test_message("%zu instructions", checked);
	g_assert_cmpuint(checked, >, 10000);
}

static void test_each_form_is_worked_out_once(void)
{
	decoder_destroy(decoder);
	decoder = decoder_create();
	test_library("libc.so.6");

	size_t count = decoder_forms_worked_out(decoder);
	test_library("libc.so.6");
	g_assert_cmpuint(count, >, 500);
	g_assert_cmpuint(decoder_forms_worked_out(decoder), ==, count);
}

// Checks `start` followed by every opcode and every ModRM digit, in register and memory form.
static void check_opcodes(GRand *random, const uint8_t *start, size_t length)
{
	for (unsigned i = 0; i < 256 * 16; i++) {
		uint32_t words[5] = { 0 };
		for (size_t word = 0; word < G_N_ELEMENTS(words); word++)
			words[word] = g_rand_int(random);
		uint8_t *code = memcpy(words, start, length);
		code[length] = i / 16;
		// With mod 1 and a SIB byte, which gathers need and which shows EVEX's scaling.
		code[length + 1] = (i & 7) << 3 | (i & 8 ? 0x44 : 0xc0 | (code[length + 1] & 7));
		check(code, sizeof(words));
	}
}

static void test_legacy_opcodes(void)
{
	static const char *const prefixes[] = {
		"", "\x66", "\xf2", "\xf3", "\x66\xf2", "\xf3\x66"
	};
	static const char *const rexes[] = { "", "\x48", "\x41", "\x44", "\x4f" };
	static const char *const escapes[] = { "", "\x0f", "\x0f\x38", "\x0f\x3a" };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (size_t p = 0; p < G_N_ELEMENTS(prefixes); p++) {
		for (size_t r = 0; r < G_N_ELEMENTS(rexes); r++) {
			for (size_t e = 0; e < G_N_ELEMENTS(escapes); e++) {
				g_autofree char *start =
					g_strconcat(prefixes[p], rexes[r], escapes[e], NULL);
				check_opcodes(random, (const uint8_t *)start, strlen(start));
			}
		}
	}
}

// Every map, selector, W, length and broadcast bit; R and B set, and vvvv unused or register 10.
static void test_vector_opcodes(void)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	for (unsigned map = 1; map <= 10; map++) {
		for (unsigned bits = 0; bits < 16; bits++) {
			uint8_t second =
				(bits & 3) | (bits & 4 ? 0x80 : 0) | (bits & 8 ? 0x78 : 0x28);
			for (unsigned length = 0; length < 2 && (map < 4 || map > 7); length++) {
				uint8_t vex[] = { map < 8 ? 0xc4 : 0x8f, 0x40 | map,
						  second | length << 2 };
				check_opcodes(random, vex, sizeof(vex));
			}
			// Three lengths, each with and without broadcast; some forbid a mask, some
			// need one.
			for (unsigned third = 0; third < 12 && map < 7 && map != 4; third++) {
				uint8_t evex[] = { 0x62, 0x50 | map, second | 4,
						   third / 2 << 4 | 8 | third % 2 };
				check_opcodes(random, evex, sizeof(evex));
			}
		}
	}
}

static void test_random_bytes(void)
{
	static const uint8_t openers[] = { 0x0f, 0x0f, 0x2e, 0x41, 0x4e, 0x62, 0x64, 0x65,
					   0x66, 0x67, 0xc4, 0xc5, 0xf0, 0xf2, 0xf3, 0x0f };
	g_autoptr(GRand) random = g_rand_new_with_seed(3);
	for (int round = 0; round < 1000000; round++) {
		uint8_t code[INSN_MAX_LENGTH];
		for (size_t i = 0; i < sizeof(code); i++) {
			uint32_t dice = g_rand_int(random);
			bool opener = i < 4 && (dice & 0x100);
			code[i] = opener ? openers[dice % sizeof(openers)] : dice;
		}
		check(code, sizeof(code));
	}
}

static void test_invalid(void)
{
	static const char *const samples[] = {
		"\x06", // push es
		"\x0f\x04",
		"\x8d\xc0", // lea of a register
		"\x66\xc5\xf8\x77", // A selector before VEX.
		"\x62\xf4\x7c\x08\x01\xc0", // APX: {evex} add %eax, %eax
		"\xd5\x18\x01\xc0", // APX: add %rax, %r16
		"\x62\xf2\x7c\x0c\xf2\xc1", // APX: {nf} andn %ecx, %eax, %eax
		"\x62\xf2\x7d\x08\xf7\x47\x08", // APX: {evex} shlx %eax, 8(%rdi), %eax
		"\x62\xf1\x7c\x08\x90\x4f\x08", // APX: {evex} kmovw 8(%rdi), %k1
		"\x62\xf9\x7c\x08\x10\x07", // APX: vmovups (%r23), %xmm0
		"\x62\xf2\x2d\x48\x4a\xc1", // AMX: tilemovrow %r10d, %tmm1, %zmm0
		"\xc4\xa2\x7b\x4a\x04\x17", // AMX: tileloaddrs (%rdi,%r10), %tmm0
		"\x62\xf5\x7d\x58\x58\x47\x01", // AVX10.2: vaddbf16 2(%rdi){1to32}, %zmm0, %zmm0
		"\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x90", // 16 bytes
	};
	for (size_t i = 0; i < G_N_ELEMENTS(samples); i++) {
		uint8_t code[64] = { 0 };
		struct insn insn;
		memcpy(code, samples[i], strlen(samples[i]));
		g_assert_false(decode(decoder, code, sizeof(code), ADDRESS, &insn));
	}
}

static void assert_text(const char *bytes, const char *expected, const char *from_capstone_4)
{
	struct instruction_bytes instruction = { .length = strlen(bytes) };
	memcpy(instruction.bytes, bytes, instruction.length);
	g_autofree char *text = instruction_text(&instruction);
	if (!from_capstone_4 || !g_str_equal(text, from_capstone_4))
		g_assert_cmpstr(text, ==, expected);
}

static void test_text(void)
{
	assert_text("", NULL, NULL);
	assert_text("\x48\x8b\x47\x18", "mov rax, qword ptr [rdi + 0x18]", NULL);
	assert_text("\xf3\xa4", "rep movsb byte ptr [rdi], byte ptr [rsi]", NULL);
	assert_text("\x62\xf1\x7c\x48\x11\x47\x01", "vmovups zmmword ptr [rdi + 0x40], zmm0", NULL);
	assert_text("\x62\xe1\xf5\x20\xef\x4c\x17\xfe",
		    "vpxorq ymm17, ymm17, ymmword ptr [rdi + rdx - 0x40]",
		    ".byte 0x62, 0xe1, 0xf5, 0x20, 0xef, 0x4c, 0x17, 0xfe");
	assert_text("\x48\x8b", ".byte 0x48, 0x8b", NULL);
}

int main(int argc, char **argv)
{
	static const char *const libraries[] = { "libc.so.6", "libm.so.6", "libmvec.so.1",
						 "libstdc++.so.6", "libcrypto.so.3" };
	g_test_init(&argc, &argv, NULL);
	elf_version(EV_CURRENT);
	ZydisDecoderInit(&zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisDecoderEnableMode(&zydis, ZYDIS_DECODER_MODE_MPX, false); // Linux never turns it on.
	decoder = decoder_create();
	reported = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(libraries); i++) {
		g_autofree char *path = g_strconcat("/decode/", libraries[i], NULL);
		g_test_add_data_func(path, libraries[i], test_library);
	}
	g_test_add_func("/decode/legacy-opcodes", test_legacy_opcodes);
	g_test_add_func("/decode/vector-opcodes", test_vector_opcodes);
	g_test_add_func("/decode/random-bytes", test_random_bytes);
	g_test_add_func("/decode/cache", test_each_form_is_worked_out_once);
	g_test_add_func("/decode/text", test_text);
	g_test_add_func("/decode/invalid", test_invalid);
	int status = g_test_run();
	g_hash_table_destroy(reported);
	decoder_destroy(decoder);
	return status;
}

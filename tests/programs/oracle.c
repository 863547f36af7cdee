// Usage: oracle PROGRAM [ARG...]
// Counts a program's accesses to its arena (see arena.h) by single-stepping it and decoding with
// Zydis, sharing no code with the tracer. Prints JSON as the last line of its output.
// flags: -lZydis
#include "tests/stress/stress.h"
#include <Zydis/Zydis.h>
#include <cpuid.h>
#include <elf.h>
#include <stdbool.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

enum { MAX_PAGES = 64 };
enum component { YMM_HIGH = 2, OPMASK = 5, ZMM_HIGH = 6, ZMM_16_TO_31 = 7 };

static pid_t child;
static struct user_regs_struct regs;
static ZydisDecodedInstruction insn;
static ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
static uint64_t arena, arena_size;
static long loads[MAX_PAGES], stores[MAX_PAGES], bytes_loaded, bytes_stored;
static long loads_at[MAX_PAGES * PAGE], stores_at[MAX_PAGES * PAGE];

static uint64_t value_of(ZydisRegister reg)
{
	const uint64_t values[] = { regs.rax, regs.rcx, regs.rdx, regs.rbx, regs.rsp, regs.rbp,
				    regs.rsi, regs.rdi, regs.r8,  regs.r9,  regs.r10, regs.r11,
				    regs.r12, regs.r13, regs.r14, regs.r15 };
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
	bool general = ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64;
	return general ? values[whole - ZYDIS_REGISTER_RAX] : 0;
}

static int64_t sign_extend(uint64_t value, int bits)
{
	return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static size_t offset_of(enum component component)
{
	unsigned size, offset = 0, unused;
	__get_cpuid_count(0xd, component, &size, &offset, &unused, &unused);
	return offset;
}

// The eight bytes at `offset` in a vector or mask register.
static uint64_t lane_of(ZydisRegister reg, size_t offset)
{
	enum { XMM_OFFSET = 160 };
	static char state[16384];
	struct iovec buffer = { state, sizeof state };
	CHECK_EQ(ptrace(PTRACE_GETREGSET, child, NT_X86_XSTATE, &buffer), 0);

	size_t number = (unsigned char)ZydisRegisterGetId(reg);
	if (ZydisRegisterGetClass(reg) == ZYDIS_REGCLASS_MASK)
		offset += offset_of(OPMASK) + 8 * number;
	else if (number >= 16)
		offset += offset_of(ZMM_16_TO_31) + 64 * (number - 16);
	else if (offset >= 32)
		offset += offset_of(ZMM_HIGH) + 32 * number - 32;
	else
		offset += 16 * number + (offset >= 16 ? offset_of(YMM_HIGH) - 16 : XMM_OFFSET);
	uint64_t lane;
	memcpy(&lane, state + offset, sizeof lane);
	return lane;
}

static void count(const ZydisDecodedOperand *operand, uint64_t address)
{
	if (insn.address_width == 32)
		address = (uint32_t)address;
	if (operand->mem.segment == ZYDIS_REGISTER_FS)
		address += regs.fs_base;
	if (address - arena >= arena_size)
		return;
	if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) {
		loads[(address - arena) / PAGE]++;
		loads_at[address - arena]++;
		bytes_loaded += operand->size / 8;
	}
	if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) {
		stores[(address - arena) / PAGE]++;
		stores_at[address - arena]++;
		bytes_stored += operand->size / 8;
	}
}

static void count_elements(const ZydisDecodedOperand *operand, uint64_t base)
{
	int index_bits = insn.opcode & 1 ? 64 : 32, bits = operand->size;
	int elements = insn.avx.vector_length / (bits > index_bits ? bits : index_bits);
	for (int i = 0; i < elements; i++) {
		bool active = insn.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX
				      ? lane_of(insn.avx.mask.reg, 0) >> i & 1
				      : sign_extend(lane_of(operands[2].reg.value, i * bits / 8),
						    bits) < 0;
		int64_t index =
			sign_extend(lane_of(operand->mem.index, i * index_bits / 8), index_bits);
		if (active)
			count(operand, base + index * operand->mem.scale);
	}
}

static void count_operand(const ZydisDecodedOperand *operand)
{
	uint64_t address = value_of(operand->mem.base) + operand->mem.disp.value +
			   value_of(operand->mem.index) * operand->mem.scale;
	if (insn.mnemonic == ZYDIS_MNEMONIC_XLAT)
		address += regs.rax & 0xff;
	if (insn.meta.category == ZYDIS_CATEGORY_BITBYTE && insn.operand_count_visible == 2 &&
	    operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER) {
		int64_t bit = sign_extend(value_of(operands[1].reg.value), operand->size);
		address += (bit & -(int64_t)operand->size) / 8;
	}
	if (operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB)
		count_elements(operand, address);
	else if (operand->mem.base != ZYDIS_REGISTER_RIP)
		count(operand, address);
}

// A repeated instruction makes one step for each element.
static void count_step(const ZydisDecoder *decoder)
{
	long code[2] = { ptrace(PTRACE_PEEKTEXT, child, regs.rip, 0),
			 ptrace(PTRACE_PEEKTEXT, child, regs.rip + 8, 0) };
	CHECK(ZYAN_SUCCESS(ZydisDecoderDecodeFull(decoder, code, sizeof code, &insn, operands)));
	bool repeated = insn.attributes &
			(ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
	if ((repeated && regs.rcx == 0) || insn.meta.category == ZYDIS_CATEGORY_WIDENOP ||
	    insn.meta.category == ZYDIS_CATEGORY_PREFETCH)
		return;
	for (int i = 0; i < insn.operand_count; i++) {
		if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
			count_operand(&operands[i]);
	}
}

// False once the program has exited.
static bool wait_for_stop(void)
{
	int status;
	CHECK_EQ(waitpid(child, &status, 0), child);
	if (status == 0)
		return false;
	CHECK_EQ(status, W_STOPCODE(SIGTRAP));
	CHECK_EQ(ptrace(PTRACE_GETREGS, child, 0, &regs), 0);
	return true;
}

int main(int argc, char **argv)
{
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	child = fork();
	if (child == 0) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		_exit(execv(argv[1], argv + 1));
	}
	while (wait_for_stop() && regs.orig_rax != SYS_getppid)
		ptrace(PTRACE_SYSCALL, child, 0, 0);
	arena = regs.rdi;
	arena_size = regs.rsi;
	CHECK(arena_size / PAGE <= MAX_PAGES);

	// The first step only completes the system call.
	ptrace(PTRACE_SINGLESTEP, child, 0, 0);
	while (wait_for_stop()) {
		count_step(&decoder);
		ptrace(PTRACE_SINGLESTEP, child, 0, 0);
	}

	printf("{\"bytes_loaded\": %ld, \"bytes_stored\": %ld, \"pages\": [", bytes_loaded,
	       bytes_stored);
	for (size_t page = 0; page < arena_size / PAGE; page++)
		printf("%s[%ld, %ld]", page ? ", " : "", loads[page], stores[page]);
	printf("], \"offsets\": [");
	for (size_t offset = 0, listed = 0; offset < arena_size; offset++) {
		if (loads_at[offset] || stores_at[offset])
			printf("%s[%zu, %ld, %ld]", listed++ ? ", " : "", offset, loads_at[offset],
			       stores_at[offset]);
	}
	puts("]}");
	return 0;
}

// Follows the constants in a function's registers and stack slots, from its entry to its return.
//
// The code and the data are read from the file, and nothing is executed. Whatever is not understood
// makes its results unknown, and a real decision ends the attempt.
#include "unwind/returned_string.h"

#include <string.h>

#include "disasm/disassembler.h"
#include "disasm/instruction_bytes.h"
#include "unwind/module_private.h"

enum { MAX_STEPS = 256, MAX_STRING_SIZE = 16 << 20, CANARY_OFFSET = 0x28 };
#define UNKNOWN UINT64_MAX

struct machine {
	struct module *module;
	uint64_t registers[X86_REG_ENDING]; // Only those of 64 bits are used.
	// Unoptimized code passes a result through a local variable. This is the last one stored.
	x86_op_mem slot;
	uint64_t slot_value;
	bool changed_data; // The file may no longer tell what is in writable memory.
	bool checks_canary; // The stack protector's branch comes next.
};

// These registers may carry the result, and a call destroys them. Each is followed by its parts.
static const x86_reg scratch_registers[][5] = {
	{ X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH },
	{ X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH },
	{ X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH },
};

// Sets the register that `part` belongs to, if it is followed.
static void set_register(struct machine *machine, x86_reg part, uint64_t value)
{
	for (size_t i = 0; i < G_N_ELEMENTS(scratch_registers); i++) {
		for (size_t j = 0; j < G_N_ELEMENTS(*scratch_registers); j++) {
			if (scratch_registers[i][j] == part)
				machine->registers[scratch_registers[i][0]] =
					j == 0 || (j == 1 && value <= UINT32_MAX) ? value : UNKNOWN;
		}
	}
}

static uint64_t relocated(const struct elf_file *file, const Elf64_Rela *relocation)
{
	if (ELF64_R_TYPE(relocation->r_info) == R_X86_64_RELATIVE)
		return relocation->r_addend;
	struct symbol_table table = symbol_table_dynamic(file);
	size_t index = ELF64_R_SYM(relocation->r_info);
	return index < table.count && table.symbols[index].st_shndx != SHN_UNDEF
		       ? table.symbols[index].st_value + relocation->r_addend
		       : UNKNOWN;
}

// Returns the pointer at `address`, as it would be once the module was loaded with no bias.
static uint64_t load_pointer(const struct elf_file *file, uint64_t address)
{
	size_t size = dynamic_value(file, DT_RELASZ);
	const Elf64_Rela *relocations =
		size ? elf_file_load(file, dynamic_value(file, DT_RELA), size, ELF_T_RELA) : NULL;
	for (size_t i = 0; relocations && i < size / sizeof(*relocations); i++) {
		if (relocations[i].r_offset == address)
			return relocated(file, &relocations[i]);
	}
	uint64_t value;
	return elf_file_read(file, address, sizeof(value), &value) == sizeof(value) ? value
										    : UNKNOWN;
}

static bool is_on_stack(const x86_op_mem *memory)
{
	return memory->base == X86_REG_RBP || memory->base == X86_REG_RSP;
}

static uint64_t address_of(const struct machine *machine, const x86_op_mem *memory)
{
	uint64_t base = memory->base ? machine->registers[memory->base] : 0;
	return base == UNKNOWN || memory->index || memory->segment ? UNKNOWN : base + memory->disp;
}

static uint64_t value_of(const struct machine *machine, const cs_x86_op *operand)
{
	if (operand->type == X86_OP_IMM)
		return operand->imm;
	if (operand->size != sizeof(uint64_t))
		return UNKNOWN;
	if (operand->type == X86_OP_REG)
		return machine->registers[operand->reg];
	const x86_op_mem *memory = &operand->mem;
	if (memory->base == machine->slot.base && memory->disp == machine->slot.disp &&
	    is_on_stack(memory) && !memory->index)
		return machine->slot_value;
	uint64_t address = address_of(machine, memory);
	return address == UNKNOWN || machine->changed_data
		       ? UNKNOWN
		       : load_pointer(machine->module->file, address);
}

// Returns what the instruction puts in its first operand.
static uint64_t result_of(const struct machine *machine, const cs_insn *insn)
{
	const cs_x86_op *operands = insn->detail->x86.operands;
	if (insn->id == X86_INS_MOV || insn->id == X86_INS_MOVABS)
		return value_of(machine, &operands[1]);
	if (insn->id == X86_INS_LEA)
		return address_of(machine, &operands[1].mem);
	bool clears = insn->id == X86_INS_XOR && operands[0].type == X86_OP_REG &&
		      operands[1].type == X86_OP_REG && operands[0].reg == operands[1].reg;
	return clears ? 0 : UNKNOWN;
}

static void execute(struct machine *machine, const cs_insn *insn)
{
	const cs_x86 *x86 = &insn->detail->x86;
	const cs_x86_op *target = &x86->operands[0];
	uint64_t result = result_of(machine, insn);
	cs_regs read, written;
	uint8_t read_count = 0, written_count = 0;
	cs_regs_access(disassembler_handle(), insn, read, &read_count, written, &written_count);
	for (size_t i = 0; i < written_count; i++)
		set_register(machine, written[i], result);
	for (size_t i = 0; insn->id == X86_INS_CALL && i < G_N_ELEMENTS(scratch_registers); i++)
		set_register(machine, scratch_registers[i][0], UNKNOWN);
	if (insn->id == X86_INS_CALL)
		machine->slot_value = UNKNOWN;
	bool stores = x86->op_count && target->type == X86_OP_MEM && insn->id != X86_INS_NOP;
	machine->changed_data |= insn->id == X86_INS_CALL || (stores && !is_on_stack(&target->mem));
	if (stores && is_on_stack(&target->mem)) {
		machine->slot = target->mem;
		machine->slot_value = result;
	}
	machine->checks_canary |= x86->op_count == 2 && x86->operands[1].type == X86_OP_MEM &&
				  x86->operands[1].mem.segment == X86_REG_FS &&
				  x86->operands[1].mem.disp == CANARY_OFFSET;
}

// Returns where control goes after a jump.
static uint64_t follow_jump(struct machine *machine, const cs_insn *insn)
{
	const cs_x86_op *target = &insn->detail->x86.operands[0];
	bool canary = machine->checks_canary;
	machine->checks_canary &= insn->id == X86_INS_JMP;
	if (insn->id == X86_INS_JMP || (canary && insn->id == X86_INS_JE))
		return value_of(machine, target);
	return canary && insn->id == X86_INS_JNE ? insn->address + insn->size : UNKNOWN;
}

static uint64_t evaluate(struct machine *machine, uint64_t pc)
{
	for (int step = 0; step < MAX_STEPS && pc != UNKNOWN; step++) {
		uint8_t code[INSN_MAX_LENGTH];
		size_t size = elf_file_read(machine->module->file, pc, sizeof(code), code);
		const cs_insn *insn = disassemble(code, size, pc);
		if (!insn)
			break;
		machine->registers[X86_REG_RIP] = pc += insn->size;
		if (insn->id == X86_INS_RET)
			return machine->registers[X86_REG_RAX];
		if (cs_insn_group(disassembler_handle(), insn, CS_GRP_JUMP))
			pc = follow_jump(machine, insn);
		else
			execute(machine, insn);
	}
	return UNKNOWN;
}

static uint64_t returned_value(struct module *module, uint64_t entry)
{
	struct machine machine = { .module = module };
	memset(machine.registers, 0xff, sizeof(machine.registers));
	uint64_t value = evaluate(&machine, entry);
	const Elf64_Phdr *segment = elf_file_segment_at(module->file, value);
	return machine.changed_data && segment && segment->p_flags & PF_W ? UNKNOWN : value;
}

// Returns NULL if the file holds no whole string there, as for a buffer that is filled at run time.
static char *read_string(const struct elf_file *file, uint64_t address)
{
	for (size_t size = 256; size <= MAX_STRING_SIZE; size *= 4) {
		g_autofree char *text = g_malloc(size);
		if (memchr(text, '\0', elf_file_read(file, address, size, text)))
			return g_steal_pointer(&text);
	}
	return NULL;
}

static void note_if_named(const struct symbol *symbol, void *context)
{
	struct symbol *sought = context;
	if (strcmp(symbol->name, sought->name) == 0)
		sought->offset = symbol->offset;
}

bool module_returned_string(struct module *module, const char *name, char **ret)
{
	struct symbol function = { .name = name };
	module_each_function(module, false, note_if_named, &function);
	if (!function.offset)
		return false;
	G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&module->lock);
	uint64_t address = returned_value(module, function.offset);
	*ret = address == UNKNOWN ? NULL
	       : address	  ? read_string(module->file, address)
				  : g_strdup("");
	return true;
}

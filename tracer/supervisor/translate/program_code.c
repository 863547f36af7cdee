// Emits the program's instructions that neither jump nor call, and the ways from its copy to the
// agent. In the listings, `%gs:name` is that field of the thread's struct agent_thread.
#include "tracer/supervisor/translate/program_code.h"

#include "tracer/supervisor/translate/allocator_code.h"
#include "tracer/supervisor/translate/probe.h"
#include "tracer/supervisor/translate/probe_group.h"
#include "tracer/supervisor/translate/scratch.h"
#include "tracer/supervisor/translate/transfer.h"

//	mov	$argument, %r10
//	jmp	trampoline
static void emit_trampoline(struct unit *unit, enum trampoline trampoline, uint64_t argument)
{
	emit_constant(&unit->out->code, GPR_R10, argument);
	emit_jump(&unit->out->code, ALWAYS, cache_trampoline(unit->translator->cache, trampoline));
}

void program_exit(struct unit *unit, uint64_t pc)
{
	emit_trampoline(unit, TO_JUMP, pc);
}

//	(the flags are spilled)
//	movabs	$original, %r11
//	movabs	$bytes, %r10			# These three for each 8 bytes.
//	cmp	offset(%r11), %r10
//	jne	stale_exit
//	(the flags are restored)
void program_check(struct unit *unit, uint64_t tagged_pc, const uint8_t *bytes, size_t size)
{
	struct code *code = &unit->out->code;
	spill_flags(unit->out);
	emit_constant(code, GPR_R11, pc_of(tagged_pc));
	size_t width = size >= 8 ? 8 : size >= 4 ? 4 : 1;
	for (size_t next = 0; next < size; next += width) {
		size_t at = MIN(next, size - width);
		struct memory_operand original = based(GPR_R11, (int64_t)at);
		uint64_t expected = 0;
		memcpy(&expected, bytes + at, width);
		if (width == 8) {
			emit_constant(code, GPR_R10, expected);
			emit_memory(code, OP_COMPARE, GPR_R10, original);
		} else {
			emit_memory(code, width == 4 ? OP_COMPARE32_LARGE : OP_COMPARE8_SMALL,
				    NO_REGISTER, original);
			emit_integer(code, expected, width);
		}
		emit_jump(code, IF_NOT_ZERO, 0);
		add_edge(unit, EDGE_STALE, tagged_pc);
	}
	restore_flags(unit->out);
}

void program_stale_exit(struct unit *unit, uint64_t tagged_pc)
{
	struct output *out = unit->out;
	record_boundary(out, tagged_pc);
	record_flags(out, RECOVERY_FLAGS_SPILLED, 0);
	restore_flags(out);
	emit_trampoline(unit, TO_STALE, 0);
	// The tagged pc is placed after this code, so its offset is known only now.
	uint8_t *argument = out->code.next - JUMP_SIZE - 4;
	uint32_t offset = cache_add_data(unit->translator->cache, &tagged_pc, sizeof(tagged_pc));
	memcpy(argument, &offset, sizeof(offset));
}

// Returns which of the high registers must hold the program's values before it runs.
static unsigned registers_read(const struct insn *insn)
{
	return insn->high_used & ~(insn->overwrites ? insn->high_written : 0);
}

// An operand that is relative to the program's GS, or to its RIP, which is out of reach, gets r11
// as its base. Failing that, it borrows one:
//
//	(the operand's address goes to r11)
//	mov	%rsi, %r10			# Any register that the instruction leaves alone.
//	mov	%r11, %rsi
//	(the instruction, on (%rsi))
//	mov	%r10, %rsi
static void emit_with_new_base(struct unit *unit, const struct node *node)
{
	const struct insn *insn = &node->insn;
	struct output *out = unit->out;
	uint64_t next = tag_from(node, insn_end(insn));
	if (insn->special == SPECIAL_LEA && insn->reg_width == 8) {
		emit_constant(&out->code, insn->reg, insn->memory[0].displacement);
		store_program_registers(out, 1U << insn->reg, next);
		return;
	}
	unsigned read = registers_read(insn);
	bool is_low = has_low_address(insn);
	if (!is_low)
		emit_operand_address(out, insn, insn->memory[0]);
	if (is_low || (is_rip_relative(insn) && takes_high_base(insn) && !(read & R11_BIT))) {
		load_program_registers(out, read);
		emit_rebased(&out->code, insn, is_low ? GPR_NONE : GPR_R11);
		store_program_registers(out, insn->high_written, next);
		return;
	}
	enum gpr base = spare_base(insn);
	borrow_register(out, base, insn->high_used & R10_BIT ? IN_SPILL : IN_R10);
	emit_move(&out->code, base, GPR_R11);
	load_program_registers(out, insn->high_used);
	emit_rebased(&out->code, insn, base);
	store_program_registers(out, insn->high_written, next);
	return_register(out);
}

static bool is_rebased(const struct insn *insn)
{
	return is_rip_relative(insn) || uses_gs(insn);
}

// Returns the next instruction if its copy leaves r10 and r11 to it; otherwise NULL.
static const struct node *next_if_bare(const struct unit *unit, const struct node *node)
{
	const struct node *next = next_in_block(unit, node);
	if (!next || next->member)
		return next;
	const struct insn *insn = &next->insn;
	if ((insn->special != SPECIAL_NONE && insn->special != SPECIAL_LEA &&
	     insn->special != SPECIAL_LOAD) ||
	    is_rebased(insn))
		return NULL;
	for (unsigned i = 0; i < insn->memory_count; i++) {
		if (operand_can_reach_heap(unit, insn, &insn->memory[i]))
			return NULL;
	}
	return next;
}

// Saves what the instruction has left in r10 and r11, unless that changes again before we need
// them.
static void pass_on_registers(struct unit *unit, const struct node *node, unsigned held,
			      unsigned unsaved)
{
	enum { LOOKAHEAD = 12 };
	const struct node *next = next_if_bare(unit, node);
	unit->held_registers = next ? held : 0;
	for (int i = 0; next && i < LOOKAHEAD && unsaved != unit->unsaved_registers; i++) {
		unit->unsaved_registers |= unsaved & next->insn.high_written;
		next = next_if_bare(unit, next);
	}
	if (unsaved == unit->unsaved_registers)
		return;
	record_live_registers(unit->out, unsaved);
	store_program_registers(unit->out, unsaved & ~unit->unsaved_registers,
				tag_from(node, insn_end(&node->insn)));
}

//	(a probe for each operand that can reach the heap)
//	mov	%gs:r10, %r10			# Only if the instruction reads it; r11 likewise.
//	(the instruction)
//	mov	%r10, %gs:r10			# Only if the instruction writes it.
static void emit_plain(struct unit *unit, const struct node *node)
{
	const struct insn *insn = &node->insn;
	struct output *out = unit->out;
	struct memory_operand program_gs = thread_field(THREAD_FIELD(program_gs));
	unsigned held = unit->held_registers, unsaved = unit->unsaved_registers,
		 read = registers_read(insn);
	unit->held_registers = unit->unsaved_registers = 0;
	if (insn->special == SPECIAL_NOP)
		return;
	if (insn->special == SPECIAL_READ_GS_BASE) {
		emit_memory(&out->code, OP_LOAD, insn->reg, program_gs);
		store_program_registers(out, 1U << insn->reg, tag_from(node, insn_end(insn)));
		return;
	}
	if (unsaved)
		record_live_registers(out, unsaved);
	emit_probes(unit, node, is_rebased(insn) || read & R11_BIT);
	if (is_rebased(insn)) {
		emit_with_new_base(unit, node);
		return;
	}
	load_program_registers(out, read & ~held);
	if (insn->special == SPECIAL_WRITE_GS_BASE) {
		emit_memory(&out->code, OP_STORE, insn->reg, program_gs);
		return;
	}
	if (needs_count_after(unit, insn)) {
		emit_counted_after(unit, node);
		return;
	}
	if (!out->state.flags)
		record_flags(out, RECOVERY_VERBATIM, 0);
	emit_copy(&out->code, insn);
	if (node->member)
		end_member(unit, node);
	held |= insn->high_used & (R10_BIT | R11_BIT);
	if (held)
		pass_on_registers(unit, node, held,
				  unsaved | (insn->high_written & (R10_BIT | R11_BIT)));
}

// The allocator's copy has every register, so its way to the agent serves here too.
static void emit_hook(struct unit *unit, const struct node *node)
{
	load_program_registers(unit->out, R10_BIT | R11_BIT);
	allocator_trampoline(unit->translator->cache, TO_HOOK, node->hook);
}

void program_node(struct unit *unit, const struct node *node)
{
	if (node->kind == NODE_HOOK)
		emit_hook(unit, node);
	else if (node->insn.flow == FLOW_SYSCALL)
		emit_trampoline(unit, TO_SYSCALL,
				tag_from(node, insn_end(&node->insn) - SYSCALL_LENGTH));
	else if (falls_through(node))
		emit_plain(unit, node);
	else
		emit_transfer(unit, node);
}

// Emits the probes of --check-accesses. A probe that meets poison leaves for the agent, which
// judges the whole instruction and sends the thread on to it.
#include "tracer/supervisor/translate/check_probe.h"

#include "tracer/base/for_each.h"
#include "tracer/base/ranges.h"
#include "tracer/supervisor/translate/liveness.h"
#include "tracer/supervisor/translate/probe.h"
#include "tracer/supervisor/translate/scratch.h"

enum { MAX_EXIT_JUMPS = 4, SIZE_IN_RDX = 0 };

struct check_exit {
	const struct node *node;
	uint8_t *jumps[MAX_EXIT_JUMPS]; // Their displacements.
	uint8_t jump_count;
	uint8_t mask; // The number of its register.
	bool spilled;
	struct checked_insn checked;
};

static bool is_checked(const struct unit *unit, const struct insn *insn,
		       const struct memory_operand *operand)
{
	const struct code_checks *checks = unit->region->checks;
	return (operand->store || !checks->skips_loads) && operand->segment == SEGMENT_NONE &&
	       (operand->base != GPR_NONE || operand->index != GPR_NONE ||
		insn->special == SPECIAL_GATHER) &&
	       operand_can_reach_heap(unit, insn, operand) &&
	       !(checks->unprobed &&
		 ranges_contain(checks->unprobed, insn->address - unit->region->bias));
}

// Notes the mask of a masked move. Returns false for any other instruction that may leave part of
// its operand alone, since only the opcode tells which part.
static bool note_mask(const struct insn *insn, struct check_exit *exit)
{
	const uint8_t *prefix = insn->bytes + insn->prefix_length;
	if (insn->encoding == ENCODING_EVEX && prefix[3] & 7) {
		unsigned opcode = prefix[4], is_wide = prefix[2] >> 7;
		bool moves_integers = (opcode | 0x10) == 0x7f;
		exit->mask = prefix[3] & 7;
		exit->checked.has_mask_register = true;
		exit->checked.masked_width = (moves_integers && (prefix[2] & 3) == 3 ? 1 : 4)
					     << is_wide;
		return (prefix[1] & 7) == 1 &&
		       (moves_integers || (opcode | 1) == 0x11 || (opcode | 1) == 0x29);
	}
	if (insn->encoding == ENCODING_VEX3 && (prefix[1] & 0x1f) == 2 &&
	    ((prefix[3] | 3) == 0x2f || (prefix[3] | 2) == 0x8e)) {
		exit->mask = ~prefix[2] >> 3 & 15;
		exit->checked.masked_width = 4
					     << (prefix[3] < 0x80 ? prefix[3] & 1 : prefix[2] >> 7);
	}
	// maskmovdqu is the one store whose ModRM names no memory.
	return !insn->modrm_offset || insn->bytes[insn->modrm_offset] < 0xc0;
}

static void leave_if(struct code *code, enum condition condition, struct check_exit *exit)
{
	exit->jumps[exit->jump_count++] = emit_jump(code, condition, code_address(code));
}

// Tests `size` bytes, and those before them in their word, which are a block's if they are.
//
//	lea	operand, %r11
//	mov	%r11d, %r10d
//	shr	$32, %r11
//	movzwl	%r11w, %r11d
//	mov	%gs:SHADOW_DIRECTORY(,%r11,8), %r11
//	test	%r11, %r11
//	jz	1f
//	shr	$3, %r10d
//	mov	(%r11,%r10), %r11
//	lea	operand, %r10d
//	and	$7, %r10d
//	test	%r11, %gs:low_bits + 8 * size(,%r10,8)
//	jnz	exit
// 1:
static void emit_test(struct unit *unit, const struct insn *insn, struct memory_operand operand,
		      unsigned size, struct check_exit *exit)
{
	struct code *code = &unit->out->code;
	struct memory_operand saved = thread_field(THREAD_FIELD(probed_address));
	bool is_saved = (1U << operand.base | 1U << operand.index) & (R10_BIT | R11_BIT);
	emit_operand_address(unit->out, insn, operand);
	if (is_saved)
		emit_memory(code, OP_STORE, GPR_R11, saved);
	emit_registers(code, OP_LOAD32, GPR_R10, GPR_R11);
	emit_with_byte(code, OP_SHIFT_RIGHT, GPR_R11, 32);
	emit_registers(code, OP_ZERO_EXTEND16, GPR_R11, GPR_R11);
	emit_memory(code, OP_LOAD, GPR_R11,
		    via_gs(indexed(GPR_NONE, GPR_R11, 8, SHADOW_DIRECTORY)));
	emit_registers(code, OP_TEST, GPR_R11, GPR_R11);
	uint8_t *no_bitmap = emit_short_jump(code, IF_ZERO);
	emit_with_byte(code, OP_SHIFT_RIGHT32, GPR_R10, 3);
	emit_memory(code, OP_LOAD, GPR_R11, indexed(GPR_R11, GPR_R10, 1, 0));
	emit_memory(code, is_saved ? OP_LOAD32 : OP_LEA32, GPR_R10, is_saved ? saved : operand);
	emit_with_byte(code, OP_AND32_SMALL, GPR_R10, 7);
	if (size == SIZE_IN_RDX)
		emit_registers(code, OP_ADD32, GPR_R10, GPR_RDX);
	emit_memory(code, OP_TEST, GPR_R11,
		    via_gs(indexed(GPR_NONE, GPR_R10, 8,
				   THREAD_FIELD(checks.low_bits) + 8 * (int32_t)size)));
	leave_if(code, IF_NOT_ZERO, exit);
	aim_short(code, no_bitmap);
}

// A short call whose bytes are all clean needs no agent.
//
//	cmp	$PROBE_REACH, %rdx
//	ja	exit
//	(a test of rdx bytes at rdi, and one at rsi)
static void emit_routine_tests(struct unit *unit, const struct routine *routine,
			       struct check_exit *exit)
{
	struct code *code = &unit->out->code;
	const struct insn plain = { 0 };
	if (routine->width != 1 || routine->effect > EFFECT_FIND_LAST) {
		leave_if(code, ALWAYS, exit);
		return;
	}
	emit_with_byte(code, OP_WIDE | OP_COMPARE32_SMALL, GPR_RDX, PROBE_REACH);
	leave_if(code, IF_ABOVE, exit);
	emit_test(unit, &plain, based(GPR_RDI, 0), SIZE_IN_RDX, exit);
	if (routine->effect == EFFECT_COPY || routine->effect == EFFECT_COMPARE)
		emit_test(unit, &plain, based(GPR_RSI, 0), SIZE_IN_RDX, exit);
}

// No stretch of poison beside a block is short enough to lie between the ends of a vector.
static void emit_operand_tests(struct unit *unit, const struct insn *insn,
			       struct memory_operand operand, struct check_exit *exit)
{
	emit_test(unit, insn, operand, CLAMP(operand.width, 1, PROBE_REACH), exit);
	operand.displacement += operand.width - 8;
	if (operand.width > PROBE_REACH && operand.displacement <= INT32_MAX)
		emit_test(unit, insn, operand, 8, exit);
}

static void choose_operands(const struct unit *unit, const struct insn *insn,
			    struct check_exit *exit)
{
	if (insn->special != SPECIAL_NONE && insn->special != SPECIAL_LOAD)
		return;
	for (unsigned i = 0; i < insn->memory_count; i++) {
		if (is_checked(unit, insn, &insn->memory[i]) && note_mask(insn, exit))
			exit->checked.memory[exit->checked.memory_count++] = insn->memory[i];
	}
}

static void emit_tests(struct unit *unit, const struct node *node, GArray **exits)
{
	const struct code_checks *checks = unit->region->checks;
	const struct insn *insn = &node->insn;
	const uint64_t *routine = map_find(&checks->routines, insn->address - unit->region->bias);
	if (unit->held_registers || (!routine && !insn->memory_count))
		return;
	struct check_exit exit = { node, .checked = { .pc = insn->address,
						      .routine_plus_one = routine ? *routine : 0,
						      .address32 = insn->address32,
						      .is_in_libc = checks->is_libc } };
	if (!routine)
		choose_operands(unit, insn, &exit);
	if (!routine && !exit.checked.memory_count)
		return;
	exit.spilled = !routine && flags_are_live(unit, node);
	if (exit.spilled)
		spill_flags(unit->out);
	if (routine)
		emit_routine_tests(unit, &routines[*routine - 1], &exit);
	for (unsigned i = 0; i < exit.checked.memory_count; i++)
		emit_operand_tests(unit, insn, exit.checked.memory[i], &exit);
	if (exit.spilled)
		restore_flags(unit->out);
	exit.checked.continuation = output_offset(unit->out);
	if (!*exits)
		*exits = g_array_sized_new(false, false, sizeof(exit), 64);
	g_array_append_val(*exits, exit);
}

// Only the agent can check a string instruction or a gather, once it has run.
bool emit_checks(struct unit *unit, const struct node *node, GArray **exits)
{
	const struct insn *insn = &node->insn;
	emit_tests(unit, node, exits);
	if ((insn->special != SPECIAL_REPEAT && insn->special != SPECIAL_GATHER) ||
	    !is_checked(unit, insn, &insn->memory[0]))
		return false;
	load_program_registers(unit->out, insn->high_used);
	emit_counted_after(unit, node);
	return true;
}

static void emit_mask(struct code *code, const struct check_exit *exit)
{
	enum { KMOVQ = 0x91f8e1c4, GS_PREFIX = 0x65, ABSOLUTE_ADDRESS = 0x2504 };
	int32_t offset = THREAD_FIELD(gather_masks);
	if (!exit->checked.has_mask_register) {
		emit_store_vector(code, exit->mask, 32, offset);
	} else if (exit->checked.masked_width >= 4) {
		emit_store_mask(code, exit->mask, offset);
	} else {
		emit_integer(code, GS_PREFIX | (uint64_t)KMOVQ << 8, 5);
		emit_integer(code, ABSOLUTE_ADDRESS | exit->mask << 3, 2);
		emit_integer(code, offset, 4);
	}
}

//	(the flags are restored, and a mask is saved)
//	mov	$description + COUNT_CHECK, %r10d
//	jmp	count_trampoline
static void emit_exit(struct unit *unit, const struct check_exit *exit)
{
	struct output *out = unit->out;
	struct cache *cache = unit->translator->cache;
	uint32_t description =
		cache_add_data(cache, &exit->checked,
			       offsetof(struct checked_insn, memory) +
				       exit->checked.memory_count * sizeof(struct memory_operand));
	for (unsigned i = 0; i < exit->jump_count; i++)
		aim(&out->code, exit->jumps[i], code_address(&out->code));
	record_boundary(out, exit->node->tagged_pc);
	if (exit->spilled) {
		record_flags(out, RECOVERY_FLAGS_SPILLED, 0);
		restore_flags(out);
	}
	if (exit->checked.masked_width)
		emit_mask(&out->code, exit);
	emit_constant(&out->code, GPR_R10, description + COUNT_CHECK);
	emit_jump(&out->code, ALWAYS, cache_trampoline(cache, TO_COUNT));
}

void emit_check_exits(struct unit *unit, const GArray *exits)
{
	FOR_EACH_ELEMENT (const struct check_exit, exit, exits)
		emit_exit(unit, exit);
}

// Emits the probes of --check-accesses. A probe that meets poison leaves for the agent, which
// judges the whole instruction and sends the thread on to it.
#include "tracer/supervisor/translate/check_probe.h"

#include "tracer/base/for_each.h"
#include "tracer/base/ranges.h"
#include "tracer/supervisor/translate/liveness.h"
#include "tracer/supervisor/translate/probe.h"
#include "tracer/supervisor/translate/scratch.h"

enum { MAX_EXIT_JUMPS = 4, SIZE_IN_RDX = 0 };
// A probe looks so many instructions ahead for others to serve.
enum { CHECK_WINDOW = 16, MAX_DISPLACEMENT = 1 << 30 };

struct check_exit {
	const struct node *node;
	uint8_t *jumps[MAX_EXIT_JUMPS]; // Their displacements.
	uint8_t jump_count;
	uint8_t mask; // The number of its register.
	bool spilled;
	struct checked_insn checked;
};

// No pointer is scaled, so with any other index the base decides where an operand lies.
static bool has_pointer_index(const struct insn *insn, const struct memory_operand *operand)
{
	return (operand->index != GPR_NONE && operand->scale == 1) ||
	       insn->special == SPECIAL_GATHER;
}

static bool is_checked(const struct unit *unit, const struct insn *insn,
		       const struct memory_operand *operand)
{
	const struct code_checks *checks = unit->region->checks;
	return (operand->store || !checks->skips_loads) && operand->segment == SEGMENT_NONE &&
	       (operand->base != GPR_NONE || has_pointer_index(insn, operand)) &&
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

// Tests `size` bytes, and those before them in their PROBE_UNIT, which are a block's if they are.
//
//	lea	operand, %r10
//	ror	$32, %r10
//	movzwl	%r10w, %r11d
//	shr	$36, %r10
//	add	%gs:SHADOW_DIRECTORY(,%r11,8), %r10
//	jns	1f
//	mov	(%r10,%r10), %r11
//	lea	operand, %r10d
//	and	$15, %r10d
//	test	%r11, %gs:low_bits + 8 * size(,%r10,8)
//	jnz	exit
// 1:
static void emit_test(struct unit *unit, const struct insn *insn, struct memory_operand operand,
		      unsigned size, struct check_exit *exit)
{
	struct code *code = &unit->out->code;
	struct walked_operand walked = { insn, operand, !is_simple_address(insn, &operand) };
	emit_walked_address(unit->out, &walked);
	emit_with_byte(code, OP_ROTATE_RIGHT, GPR_R10, 32);
	emit_registers(code, OP_ZERO_EXTEND16, GPR_R11, GPR_R10);
	emit_with_byte(code, OP_SHIFT_RIGHT, GPR_R10, 32 + __builtin_ctz(PROBE_UNIT));
	emit_memory(code, OP_ADD, GPR_R10, via_gs(indexed(GPR_NONE, GPR_R11, 8, SHADOW_DIRECTORY)));
	uint8_t *no_bitmap = emit_short_jump(code, IF_NOT_NEGATIVE);
	emit_memory(code, OP_LOAD, GPR_R11, indexed(GPR_R10, GPR_R10, 1, 0));
	emit_low_address(unit->out, &walked, GPR_R10);
	emit_with_byte(code, OP_AND32_SMALL, GPR_R10, PROBE_UNIT - 1);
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

// Of a wider operand, the two ends are tested.
static void emit_operand_tests(struct unit *unit, const struct insn *insn,
			       struct memory_operand operand, struct check_exit *exit)
{
	emit_test(unit, insn, operand, CLAMP(operand.width, 1, PROBE_REACH), exit);
	operand.displacement += operand.width - PROBE_REACH;
	if (operand.width > PROBE_REACH && operand.displacement <= INT32_MAX)
		emit_test(unit, insn, operand, PROBE_REACH, exit);
}

static void choose_operands(const struct unit *unit, const struct insn *insn, unsigned off_heap,
			    struct check_exit *exit)
{
	if (insn->special != SPECIAL_NONE && insn->special != SPECIAL_LOAD)
		return;
	for (const struct memory_operand *operand = insn->memory;
	     operand < insn->memory + insn->memory_count; operand++) {
		if ((!(off_heap >> operand->base & 1) || has_pointer_index(insn, operand)) &&
		    is_checked(unit, insn, operand) && note_mask(insn, exit))
			exit->checked.memory[exit->checked.memory_count++] = *operand;
	}
}

// It may say so of an instruction that does not.
static bool moves_stack(const struct insn *insn)
{
	enum { FIRST_PUSH = 0x50, FIRST_MOVE = 0xb0, LAST_MOVE = 0xbf };
	uint8_t modrm = insn->bytes[insn->modrm_offset];
	if (insn->modrm_offset && modrm < 0xc0)
		return may_use_stack_pointer(insn);
	if (insn->modrm_offset)
		return (modrm & 7) == GPR_RSP || (modrm >> 3 & 7) == GPR_RSP;
	const uint8_t *opcode = insn->bytes + insn->prefix_length;
	opcode += (*opcode & 0xf0) == 0x40;
	return *opcode >= FIRST_PUSH && (*opcode < FIRST_MOVE || *opcode > LAST_MOVE);
}

static bool can_share_probe(const struct insn *insn, const struct check_exit *exit)
{
	return insn->memory_count == 1 && exit->checked.memory_count == 1 &&
	       !exit->checked.masked_width && is_simple_address(insn, &insn->memory[0]) &&
	       ABS(insn->memory[0].displacement) < MAX_DISPLACEMENT;
}

// Adds the later operands of the basic block that lie near the first, and returns one that spans
// them all. They are judged in advance, so their stack must be the same.
static struct memory_operand add_neighbours(const struct unit *unit, struct check_exit *exit,
					    uint32_t *covered)
{
	struct checked_insn *checked = &exit->checked;
	struct memory_operand span = checked->memory[0];
	const struct node *node = exit->node;
	int64_t moved = 0;
	for (unsigned i = 1; i < CHECK_WINDOW && checked->memory_count < MAX_CHECKED_OPERANDS;
	     i++) {
		unsigned written = node->insn.high_written | node->insn.low_written;
		int64_t factor =
			(written >> span.base & 1) + (written >> span.index & 1) * span.scale;
		int32_t step = factor ? constant_step(&node->insn) : 0;
		moved += factor * step;
		if ((factor && !step) || moves_stack(&node->insn) ||
		    !(node = next_in_block(unit, node)))
			break;
		struct memory_operand next = node->insn.memory[0];
		if (!node->insn.memory_count || next.base != span.base ||
		    next.index != span.index || next.scale != span.scale || *covered >> i & 1)
			continue;
		struct check_exit own = { 0 };
		choose_operands(unit, &node->insn, 0, &own);
		next.displacement += moved;
		int64_t low = MIN(span.displacement, next.displacement);
		int64_t high = MAX(span.displacement + span.width, next.displacement + next.width);
		if (!can_share_probe(&node->insn, &own) || high - low > PROBE_REACH)
			continue;
		span.displacement = low;
		span.width = high - low;
		checked->distances[checked->memory_count] = node->insn.address - checked->pc;
		checked->memory[checked->memory_count++] = next;
		*covered |= 1U << i;
	}
	return span;
}

static void emit_tests(struct unit *unit, const struct node *node, struct unit_checks *checks)
{
	const struct code_checks *code = unit->region->checks;
	const struct insn *insn = &node->insn;
	const uint64_t *routine =
		node->is_label ? map_find(&code->routines, insn->address - unit->region->bias)
			       : NULL;
	if (!routine && (!insn->memory_count || checks->covered & 1))
		return;
	struct check_exit exit = { node, .checked = { .pc = insn->address,
						      .routine_plus_one = routine ? *routine : 0,
						      .address32 = insn->address32,
						      .is_in_libc = code->is_libc } };
	if (!routine)
		choose_operands(unit, insn, checks->off_heap, &exit);
	if (!routine && !exit.checked.memory_count)
		return;
	exit.spilled = !routine && flags_are_live(unit, node);
	if (exit.spilled)
		spill_flags(unit->out);
	if (routine) {
		emit_routine_tests(unit, &routines[*routine - 1], &exit);
	} else if (can_share_probe(insn, &exit)) {
		emit_operand_tests(unit, insn, add_neighbours(unit, &exit, &checks->covered),
				   &exit);
	} else {
		for (unsigned i = 0; i < exit.checked.memory_count; i++)
			emit_operand_tests(unit, insn, exit.checked.memory[i], &exit);
	}
	if (exit.spilled)
		restore_flags(unit->out);
	exit.checked.continuation = output_offset(unit->out);
	if (!checks->exits)
		checks->exits = g_array_sized_new(false, false, sizeof(exit), 64);
	g_array_append_val(checks->exits, exit);
}

static void step_over(const struct unit *unit, const struct node *node, struct unit_checks *checks)
{
	const struct insn *insn = &node->insn;
	const struct memory_operand *source = &insn->memory[0];
	checks->off_heap &= ~(insn->low_written | insn->high_written);
	if (insn->special == SPECIAL_LEA && insn->reg_width == 8 && source->index == GPR_NONE &&
	    (source->base == GPR_RIP_RELATIVE || source->base == GPR_RSP))
		checks->off_heap |= 1U << insn->reg;
	checks->covered >>= 1;
	checks->next = next_in_block(unit, node);
}

// Only the agent can check a string instruction or a gather, once it has run.
bool emit_checks(struct unit *unit, const struct node *node, struct unit_checks *checks)
{
	const struct insn *insn = &node->insn;
	if (node != checks->next)
		checks->covered = checks->off_heap = 0;
	emit_tests(unit, node, checks);
	step_over(unit, node, checks);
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

void finish_checks(struct unit *unit, struct unit_checks *checks)
{
	if (!checks->exits)
		return;
	FOR_EACH_ELEMENT (const struct check_exit, exit, checks->exits)
		emit_exit(unit, exit);
	g_array_unref(checks->exits);
}

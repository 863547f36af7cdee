// Finds the accesses that can share a probe, and emits it. In the listings, `low` and `high` are
// the lowest and the highest of their addresses.
#include "tracer/supervisor/translate/probe_group.h"

#include "tracer/supervisor/translate/probe.h"

// The wider a group is, the more often it straddles a page.
enum { MAX_SPAN = 511, MAX_DISPLACEMENT = 1 << 30 };
// Only the first and the last value of a block have these flags.
enum { SHADOW_END_FLAGS = SHADOW_FLAGS >> 1 };

struct group_member {
	struct node *node;
	int64_t displacement; // From the registers as they are before the first member.
};

struct probe_group {
	struct group_member members[GROUP_WINDOW];
	unsigned count;
	int64_t low;
	int64_t high;
	// These jumps lead to the members' own probes.
	uint8_t *exits[2 * GROUP_WINDOW];
	unsigned exit_count;
};

static bool can_be_member(const struct node *node)
{
	const struct insn *insn = &node->insn;
	const struct memory_operand *operand = &insn->memory[0];
	return insn->memory_count == 1 && !node->member && insn->flow == FLOW_NEXT &&
	       (insn->special == SPECIAL_NONE || insn->special == SPECIAL_LOAD) &&
	       is_simple_address(insn, operand) && ABS(operand->displacement) < MAX_DISPLACEMENT;
}

static bool has_same_registers(const struct memory_operand *a, const struct memory_operand *b)
{
	return a->base == b->base && a->index == b->index && a->scale == b->scale;
}

static void offer_member(struct probe_group *group, struct node *node, int64_t displacement)
{
	int64_t low = MIN(group->low, displacement), high = MAX(group->high, displacement);
	if (high - low > MAX_SPAN || ABS(displacement) >= MAX_DISPLACEMENT)
		return;
	group->members[group->count++] = (struct group_member){ node, displacement };
	group->low = low;
	group->high = high;
}

// Adds to *distance how far the instruction moves the operand. Returns false if that is unknown.
static bool follow_registers(const struct insn *insn, const struct memory_operand *operand,
			     int64_t *distance)
{
	unsigned written = insn->high_written | insn->low_written;
	int64_t factor =
		(written >> operand->base & 1) + (written >> operand->index & 1) * operand->scale;
	int32_t step = factor ? constant_step(insn) : 0;
	*distance += factor * step;
	return !factor || step;
}

static void find_members(struct unit *unit, struct node *first, struct probe_group *group)
{
	const struct memory_operand *operand = &first->insn.memory[0];
	group->count = group->exit_count = 0;
	group->low = group->high = operand->displacement;
	int64_t distance = 0;
	for (struct node *node = first; node && node < first + GROUP_WINDOW;
	     node = next_in_block(unit, node)) {
		const struct insn *insn = &node->insn;
		// A thread that stops in the agent has no place in the cache to take counts back
		// by.
		if (insn->special == SPECIAL_REPEAT || insn->special == SPECIAL_GATHER)
			return;
		if (has_same_registers(&insn->memory[0], operand) && can_be_member(node) &&
		    is_counted(unit, insn, 0))
			offer_member(group, node, distance + insn->memory[0].displacement);
		if (!follow_registers(insn, operand, &distance))
			return;
	}
}

static struct walked_operand operand_at(const struct probe_group *group, int64_t displacement)
{
	const struct insn *insn = &group->members[0].node->insn;
	struct walked_operand walked = { .insn = insn, .operand = insn->memory[0] };
	walked.operand.displacement = displacement;
	return walked;
}

static void emit_exit(struct code *code, struct probe_group *group, enum condition condition)
{
	group->exits[group->exit_count++] = emit_jump(code, condition, code_address(code));
}

// `low` lies in the same page if `high` is at least the span into it.
//
//	test	$4095 & -span, %r10d		# The span is rounded up to a power of two.
//	jz	apart
static void emit_page_check(struct code *code, struct probe_group *group)
{
	if (group->low == group->high)
		return;
	uint32_t rounded = 1U << g_bit_storage(group->high - group->low - 1);
	emit_registers(code, OP_TEST32_LARGE, NO_REGISTER, GPR_R10);
	emit_integer(code, (HEAP_PAGE_SIZE - 1) & -rounded, sizeof(uint32_t));
	emit_exit(code, group, IF_ZERO);
}

// Returns the operand of the value that lies `distance` before that of `high`.
static struct memory_operand value_before(unsigned distance)
{
	return based(GPR_R10, -(int64_t)(distance * sizeof(uint32_t)));
}

//	mov	value, %r11d
//	xor	(%r10), %r11d
//	cmp	$SHADOW_FLAGS, %r11d
//	ja	apart
static void emit_end_check(struct code *code, struct probe_group *group,
			   struct memory_operand value)
{
	emit_memory(code, OP_LOAD32, GPR_R11, value);
	emit_memory(code, OP_XOR32, GPR_R11, value_before(0));
	emit_with_byte(code, OP_COMPARE32_SMALL, GPR_R11, SHADOW_FLAGS);
	emit_exit(code, group, IF_ABOVE);
}

// Unless the span is a multiple of 8, the alignment decides which value is that of `low`:
//
//	lea	high, %r11d
//	and	$7, %r11d
//	add	$-span, %r11
//	sar	$3, %r11
static struct memory_operand locate_low_value(struct output *out, const struct probe_group *group)
{
	int64_t span = group->high - group->low;
	if (span % 8 == 0)
		return value_before(span / 8);
	struct walked_operand high = operand_at(group, group->high);
	emit_low_address(out, &high, GPR_R11);
	emit_with_byte(&out->code, OP_AND32_SMALL, GPR_R11, 7);
	emit_registers(&out->code, OP_ADD_LARGE, NO_REGISTER, GPR_R11);
	emit_integer(&out->code, -span, sizeof(uint32_t));
	emit_with_byte(&out->code, OP_SHIFT_SIGNED, GPR_R11, 3);
	return indexed(GPR_R10, GPR_R11, 4, 0);
}

// Returns a bit for each distance from the value of `high` at which another member's may lie, if
// that is not sure to be the value of `low`.
static uint64_t inner_distances(const struct probe_group *group)
{
	int64_t span = group->high - group->low;
	uint64_t distances = 0;
	for (const struct group_member *each = group->members; each < group->members + group->count;
	     each++) {
		int64_t bytes = group->high - each->displacement;
		for (int64_t distance = bytes / 8; distance <= (bytes + 7) / 8; distance++) {
			if (bytes < span && distance && 8 * distance < span)
				distances |= UINT64_C(1) << distance;
		}
	}
	return distances;
}

// With r10 pointing to the value of `high`, checks that each member has its cell, and leaves it in
// r11. Values within a block lack the flags of its ends, and so take less to compare:
//
//	mov	(%r10), %r11d
//	and	$~SHADOW_END_FLAGS, %r11d
//	cmp	value, %r11d			# These two for each.
//	jne	apart
static void emit_value_checks(struct output *out, struct probe_group *group)
{
	struct code *code = &out->code;
	int64_t span = group->high - group->low;
	uint64_t inner = inner_distances(group), maybe_low = inner & UINT64_C(1) << span / 8;
	if (span)
		emit_end_check(code, group, locate_low_value(out, group));
	if (maybe_low)
		emit_end_check(code, group, value_before(span / 8));
	emit_memory(code, OP_LOAD32, GPR_R11, value_before(0));
	inner &= ~maybe_low;
	if (inner)
		emit_with_byte(code, OP_AND32_SMALL, GPR_R11, ~SHADOW_END_FLAGS);
	for (; inner; inner &= inner - 1) {
		emit_memory(code, OP_COMPARE32, GPR_R11, value_before(__builtin_ctzll(inner)));
		emit_exit(code, group, IF_NOT_ZERO);
	}
}

static void save_cell(struct output *out, struct probe *probe)
{
	emit_memory(&out->code, OP_STORE32, GPR_R11, thread_field(saved_cell_offset(probe)));
	probe->saved_at = output_offset(out) - probe->updates_at;
}

// It follows an ordinary probe of `high`, but for the checks.
static void emit_head(struct unit *unit, struct probe_group *group, struct probe *head)
{
	struct code *code = &unit->out->code;
	struct walked_operand high = operand_at(group, group->high);
	emit_walked_address(unit->out, &high);
	emit_page_check(code, group);
	emit_directory_step(code);
	uint8_t *no_chunk = emit_jump(code, IF_NOT_NEGATIVE, code_address(code));
	emit_page_step(code);
	uint8_t *no_detail = emit_jump(code, IF_NOT_POSITIVE, code_address(code));
	emit_detail_step(unit->out, &high);
	emit_memory(code, OP_LEA, GPR_R10, indexed(GPR_R11, GPR_R10, 4, 0));
	emit_value_checks(unit->out, group);
	aim(code, no_detail, code_address(code));
	emit_count(unit, head);
	aim(code, no_chunk, code_address(code));
	save_cell(unit->out, head);
}

//	jmp	1f
// apart:
//	(each member's probe, which saves its cell)
//	movl	$COUNTED_APART, (the head's saved cell)
// 1:
static void emit_members(struct unit *unit, const struct probe_group *group, struct probe *head)
{
	struct code *code = &unit->out->code;
	uint8_t *done = emit_jump(code, ALWAYS, code_address(code));
	for (unsigned i = 0; i < group->exit_count; i++)
		aim(code, group->exits[i], code_address(code));
	for (unsigned i = 0; i < group->count; i++) {
		struct walked_operand walked = operand_at(group, group->members[i].displacement);
		emit_probe(unit, head + 1 + i, &walked);
		save_cell(unit->out, head + 1 + i);
	}
	emit_memory(code, OP_STORE32_LARGE, NO_REGISTER, thread_field(saved_cell_offset(head)));
	emit_integer(code, COUNTED_APART, sizeof(uint32_t));
	aim(code, done, code_address(code));
}

// A place is not used again until a whole window later, when no group needs it any more.
static uint8_t place_of(const struct unit *unit, const struct node *node)
{
	return (node - unit->nodes) % GROUP_WINDOW;
}

// Returns the head.
static struct probe *add_probes(struct unit *unit, const struct probe_group *group)
{
	GArray *probes = unit->translator->cache->probes;
	struct probe head = { .member_count = group->count,
			      .cell_place = GROUP_WINDOW + place_of(unit, group->members[0].node) };
	g_array_append_val(probes, head);
	for (unsigned i = 0; i < group->count; i++) {
		struct node *node = group->members[i].node;
		node->member = probes->len;
		struct probe *probe = add_probe(unit, &node->insn, 0);
		probe->member_number = i + 1;
		probe->cell_place = place_of(unit, node);
	}
	return &g_array_index(probes, struct probe, probes->len - group->count - 1);
}

bool emit_group(struct unit *unit, const struct node *node)
{
	if (unit->translator->counts_fields || !can_be_member(node))
		return false;
	struct probe_group group;
	find_members(unit, &unit->nodes[node - unit->nodes], &group);
	if (group.count < 2)
		return false;
	struct probe *head = add_probes(unit, &group);
	emit_head(unit, &group, head);
	// Even where nothing leads to it, each member needs its code: see accessor_bytes_for().
	emit_members(unit, &group, head);
	head->ends_at = output_offset(unit->out);
	return true;
}

void end_member(struct unit *unit, const struct node *node)
{
	g_array_index(unit->translator->cache->probes, struct probe, node->member).ends_at =
		output_offset(unit->out);
}

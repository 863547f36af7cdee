// Emits the code that counts an operand's accesses: by page and site, by instruction, and with
// --layout by field and cache line. In the listings, `%gs:name` is that field of the thread's
// struct agent_thread.
#include "tracer/supervisor/translate/probe.h"

#include "tracer/supervisor/translate/liveness.h"
#include "tracer/supervisor/translate/probe_group.h"
#include "tracer/supervisor/translate/scratch.h"
#include "unwind/unwind_rule.h"

#define FIELD_PART(part) ((int32_t)offsetof(struct field_counter, part))
#define LOGGED(part) via_gs(based(GPR_R11, THREAD_FIELD(lines.log[0].part)))

bool operand_can_reach_heap(const struct unit *unit, const struct insn *insn,
			    const struct memory_operand *operand)
{
	const struct region *region = unit->region;
	if ((!operand->load && !operand->store) || operand->base == GPR_RSP ||
	    operand->base == GPR_RIP_RELATIVE)
		return false;
	// A constant offset from FS, such as the stack protector's, stays in the thread's own
	// storage.
	if (operand->segment == SEGMENT_FS && operand->base == GPR_NONE &&
	    operand->index == GPR_NONE)
		return unit->translator->counts_thread_locals;
	return operand->base != GPR_RBP || !region->module ||
	       !module_has_frame_pointer(region->module, insn->address - region->bias);
}

bool is_counted(const struct unit *unit, const struct insn *insn, unsigned index)
{
	return unit->translator->counts_accesses &&
	       operand_can_reach_heap(unit, insn, &insn->memory[index]);
}

struct probe *add_probe(struct unit *unit, const struct insn *insn, unsigned index)
{
	const struct memory_operand *operand = &insn->memory[index];
	const struct region *region = unit->region;
	struct probe probe = {
		.offset = insn->address - region->bias,
		.module = region->module ? region->module_id : NO_ID,
		.updates_at = output_offset(unit->out),
		.width = operand->width,
		.operand = index,
		.load = operand->load,
		.store = operand->store,
		.is_repeated = insn->special == SPECIAL_REPEAT,
		.counts_fields = unit->translator->counts_fields,
		.tracks_lines = unit->translator->tracks_lines,
		.instruction.length = insn->length,
	};
	memcpy(probe.instruction.bytes, insn->bytes, insn->length);
	GArray *probes = g_array_append_val(unit->translator->cache->probes, probe);
	return &g_array_index(probes, struct probe, probes->len - 1);
}

static void add_weights(struct weighted_count *sum, int width)
{
	sum->of_eight += weigh_one(width).of_eight;
	sum->of_four += weigh_one(width).of_four;
}

size_t probe_updates(const struct probe *probe, uint32_t accessor,
		     struct counter_update ret[MAX_UPDATES])
{
	struct cell_counters added = { 0 };
	for (const struct probe *each = probe; each <= probe + probe->member_count; each++) {
		if (each->load)
			add_weights(&added.loads, each->width);
		if (each->store)
			add_weights(&added.stores, each->width);
	}
	int64_t amounts[sizeof(added) / sizeof(int64_t)];
	memcpy(amounts, &added, sizeof(added));
	size_t count = 0;
	for (size_t i = 0; i < G_N_ELEMENTS(amounts); i++) {
		if (amounts[i])
			ret[count++] =
				(struct counter_update){ OF_CELL, (int32_t)(i * sizeof(*amounts)),
							 (int32_t)amounts[i] };
	}
	ret[count++] = (struct counter_update){ OF_THREAD, accessor_offset(accessor), 1 };
	if (probe->counts_fields && probe->load)
		ret[count++] = (struct counter_update){ OF_FIELD, FIELD_PART(loads), 1 };
	if (probe->counts_fields && probe->store)
		ret[count++] = (struct counter_update){ OF_FIELD, FIELD_PART(stores), 1 };
	if (probe->tracks_lines)
		ret[count++] = (struct counter_update){ OF_THREAD, THREAD_FIELD(lines.log_used),
							sizeof(struct logged_access) };
	return count;
}

static uint32_t accessor_of(const struct unit *unit, const struct probe *probe)
{
	return probe - &g_array_index(unit->translator->cache->probes, struct probe, 0);
}

// Emits the updates that follow the accessor's, or else those up to it.
//
//	addq	$4, %gs:offset(%r11)		# One to four of these; see weigh_one().
//	incq	%gs:accessor
static void emit_updates(struct unit *unit, struct probe *probe, bool of_layout)
{
	struct code *code = &unit->out->code;
	struct counter_update updates[MAX_UPDATES];
	size_t count = probe_updates(probe, accessor_of(unit, probe), updates);
	size_t first_of_layout = 1;
	while (updates[first_of_layout - 1].owner == OF_CELL)
		first_of_layout++;
	for (size_t i = of_layout ? first_of_layout : 0; i < (of_layout ? count : first_of_layout);
	     i++) {
		int32_t amount = updates[i].amount;
		size_t size = amount == 1 ? 0 : amount == (int8_t)amount ? 1 : 4;
		enum opcode opcode = size == 0	 ? OP_INCREMENT
				     : size == 1 ? OP_ADD_SMALL
						 : OP_ADD_LARGE;
		enum gpr base = updates[i].owner == OF_CELL    ? GPR_R11
				: updates[i].owner == OF_FIELD ? GPR_R10
							       : GPR_NONE;
		emit_memory(code, opcode, NO_REGISTER, via_gs(based(base, updates[i].offset)));
		emit_integer(code, amount, size);
		probe->update_ends[i] = output_offset(unit->out) - probe->updates_at;
	}
}

// The jumps that a probe takes when the address has no cell. Those of --layout lead further.
struct misses {
	bool are_far;
	uint8_t *displacements[2];
	unsigned count;
};

static void emit_miss(struct code *code, struct misses *misses, enum condition condition)
{
	misses->displacements[misses->count++] =
		misses->are_far ? emit_jump(code, condition, code_address(code))
				: emit_short_jump(code, condition);
}

static void aim_misses(struct code *code, struct misses *misses)
{
	while (misses->count) {
		uint8_t *displacement = misses->displacements[--misses->count];
		if (misses->are_far)
			aim(code, displacement, code_address(code));
		else
			aim_short(code, displacement);
	}
}

//	and	$~SHADOW_FLAGS, %r11d
//	jz	miss
//	(the updates)
static void emit_count_or_miss(struct unit *unit, struct probe *probe, struct misses *misses)
{
	emit_with_byte(&unit->out->code, OP_AND32_SMALL, GPR_R11, ~SHADOW_FLAGS);
	emit_miss(&unit->out->code, misses, IF_ZERO);
	probe->updates_at = output_offset(unit->out);
	if (!probe->member_count && !probe->member_number)
		record_flags(unit->out, RECOVERY_COUNTED, 0);
	emit_updates(unit, probe, false);
}

void emit_count(struct unit *unit, struct probe *probe)
{
	struct misses misses = { 0 };
	emit_count_or_miss(unit, probe, &misses);
	aim_misses(&unit->out->code, &misses);
}

// With --layout, r10 ends pointing to the place of the value's companions.
//
//	lea	operand, %r10
//	(with threads and --layout, its store to the log's next entry)
//	(the directory's step)
//	jns	miss
//	(the page's step)
//	jle	1f
//	(the detail's step)
//	mov	(%r11,%r10,4), %r11d
// 1:	(the count)
static void emit_probe_or_miss(struct unit *unit, struct probe *probe,
			       const struct walked_operand *walked, struct misses *misses)
{
	struct code *code = &unit->out->code;
	emit_walked_address(unit->out, walked);
	if (probe->tracks_lines) {
		emit_memory(code, OP_LOAD, GPR_R11, thread_field(THREAD_FIELD(lines.log_used)));
		emit_memory(code, OP_STORE, GPR_R10, LOGGED(address));
	}
	emit_directory_step(code);
	emit_miss(code, misses, IF_NOT_NEGATIVE);
	emit_page_step(code);
	if (probe->counts_fields)
		emit_memory(code, OP_LEA, GPR_R10, indexed(GPR_NONE, GPR_R10, 8, PAGE_COMPANIONS));
	uint8_t *no_detail = emit_short_jump(code, IF_NOT_POSITIVE);
	emit_detail_step(unit->out, walked);
	struct memory_operand value = indexed(GPR_R11, GPR_R10, 4, 0);
	if (probe->counts_fields) {
		emit_memory(code, OP_LEA, GPR_R10, value);
		value = based(GPR_R10, 0);
	}
	emit_memory(code, OP_LOAD32, GPR_R11, value);
	aim_short(code, no_detail);
	emit_count_or_miss(unit, probe, misses);
}

void emit_probe(struct unit *unit, struct probe *probe, const struct walked_operand *walked)
{
	struct misses misses = { 0 };
	emit_probe_or_miss(unit, probe, walked, &misses);
	aim_misses(&unit->out->code, &misses);
}

static void emit_with_constant(struct code *code, enum opcode opcode, struct memory_operand to,
			       uint32_t constant)
{
	emit_memory(code, opcode, NO_REGISTER, to);
	emit_integer(code, constant, sizeof(constant));
}

// Fills the rest of the log's next entry, which counts only once `log_used` has passed it. Leaves
// the field base in r10.
static void emit_log_entry(struct code *code, const struct probe *probe, uint32_t accessor)
{
	union access_kind kind = {
		.load = probe->load, probe->store, CLAMP(probe->width, 1, LINE_SIZE) - 1, accessor
	};
	emit_memory(code, OP_LOAD32, GPR_R11, based(GPR_R10, SERIAL_DISTANCE));
	emit_memory(code, OP_LOAD32, GPR_R10, based(GPR_R10, BASE_DISTANCE));
	emit_with_byte(code, OP_SHIFT_LEFT, GPR_R11, 32);
	emit_registers(code, OP_ADD, GPR_R10, GPR_R11);
	emit_memory(code, OP_LOAD, GPR_R11, thread_field(THREAD_FIELD(lines.log_used)));
	emit_memory(code, OP_STORE, GPR_R10, LOGGED(base));
	emit_with_constant(code, OP_STORE32_LARGE, LOGGED(kind), kind.word);
}

// Follows a probe that has found a cell. Only the log's entry needs r11, and then the cell has been
// saved.
//
//	mov	BASE_DISTANCE(%r10), %r10d
//	(the address is added to r10w)
//	ror	$3, %r10w
//	shl	$5, %r10d
//	mov	%r10d, %gs:probed_cells+4	# Unless r10 lasts until the instruction.
//	incq	%gs:loads(%r10)
//	movl	$accessor+1, %gs:load_accessor(%r10)
//	orl	$width, %gs:load_widths(%r10)	# Unless that is one byte.
static void emit_field_probe(struct unit *unit, struct probe *probe,
			     const struct walked_operand *walked)
{
	struct code *code = &unit->out->code;
	uint32_t accessor = unit->translator->cache->probes->len - 1,
		 width = width_bit(probe->width);
	if (probe->tracks_lines)
		emit_log_entry(code, probe, accessor);
	else
		emit_memory(code, OP_LOAD32, GPR_R10, based(GPR_R10, BASE_DISTANCE));
	emit_add_low_address(code, walked);
	emit_integer(code, OPERAND_SIZE_PREFIX, 1);
	emit_with_byte(code, OP_ROTATE_RIGHT32, GPR_R10, 3);
	emit_with_byte(code, OP_SHIFT_LEFT32, GPR_R10, __builtin_ctz(sizeof(struct field_counter)));
	if (!probe->leaves_field_in_r10)
		emit_memory(code, OP_STORE32, GPR_R10,
			    thread_field(THREAD_FIELD(probed_cells) + 8 * probe->operand + 4));
	emit_updates(unit, probe, true);
	int32_t latest = probe->width > sizeof(uint64_t) ? FIELD_PART(wide_accessor)
			 : probe->store			 ? FIELD_PART(store_accessor)
							 : FIELD_PART(load_accessor);
	emit_with_constant(code, OP_STORE32_LARGE, via_gs(based(GPR_R10, latest)), accessor + 1);
	if (width > 1)
		emit_with_constant(code, OP_OR32_LARGE,
				   via_gs(based(GPR_R10, FIELD_PART(load_widths))),
				   (probe->load ? width : 0) | (probe->store ? width << 16 : 0));
}

// If the log is full, has the agent sum it and start the instruction again at `restart`.
static void emit_log_check(struct unit *unit, const struct node *node, uint32_t restart,
			   bool spilled)
{
	struct output *out = unit->out;
	struct code *code = &out->code;
	struct cache *cache = unit->translator->cache;
	emit_with_constant(code, OP_COMPARE32_LARGE, thread_field(THREAD_FIELD(lines.log_used)),
			   LOG_LENGTH * sizeof(struct logged_access));
	uint8_t *has_room = emit_short_jump(code, IF_BELOW);
	if (spilled)
		restore_flags(out);
	emit_constant(code, GPR_R10, 0);
	uint8_t *argument = code->next - sizeof(uint32_t);
	emit_jump(code, ALWAYS, cache_trampoline(cache, TO_COUNT));
	struct log_pause pause = { node->insn.address, restart };
	uint32_t offset = cache_add_data(cache, &pause, sizeof(pause)) + COUNT_LOG;
	memcpy(argument, &offset, sizeof(offset));
	aim_short(code, has_room);
	if (spilled)
		record_flags(out, RECOVERY_FLAGS_SPILLED, 0);
}

bool needs_count_after(const struct unit *unit, const struct insn *insn)
{
	return (insn->special == SPECIAL_REPEAT || insn->special == SPECIAL_GATHER) &&
	       insn->memory[0].segment == SEGMENT_NONE && is_counted(unit, insn, 0);
}

// If the cell is saved, a miss must pass that way too, and is then told apart again:
//
//	mov	%r11, %gs:probed_cells
//	cmp	$LOWEST_SHADOW_VALUE, %r11d	# These two only with --layout.
//	jb	miss
static void emit_lone_probe(struct unit *unit, const struct insn *insn, unsigned index,
			    bool r11_is_needed, bool spilled)
{
	struct code *code = &unit->out->code;
	struct probe *probe = add_probe(unit, insn, index);
	const struct memory_operand *operand = &insn->memory[index];
	struct walked_operand walked = { insn, *operand,
					 probe->counts_fields
						 ? !is_scratchless_address(insn, operand)
						 : !is_simple_address(insn, operand) };
	struct misses misses = { .are_far = probe->counts_fields };
	emit_probe_or_miss(unit, probe, &walked, &misses);
	probe->leaves_field_in_r10 = !r11_is_needed && !spilled && insn->memory_count == 1 &&
				     insn->flow == FLOW_NEXT && !(insn->high_used & R10_BIT);
	if (r11_is_needed || insn->memory_count > 1 || probe->tracks_lines ||
	    (probe->counts_fields && !probe->leaves_field_in_r10)) {
		aim_misses(code, &misses);
		emit_memory(code, OP_STORE, GPR_R11,
			    thread_field(THREAD_FIELD(probed_cells) + 8 * (int32_t)index));
		probe->saved_at = output_offset(unit->out) - probe->updates_at;
	}
	if (probe->counts_fields && probe->saved_at) {
		emit_registers(code, OP_COMPARE32_LARGE, NO_REGISTER, GPR_R11);
		emit_integer(code, LOWEST_SHADOW_VALUE, sizeof(uint32_t));
		emit_miss(code, &misses, IF_BELOW);
	}
	if (probe->counts_fields)
		emit_field_probe(unit, probe, &walked);
	aim_misses(code, &misses);
}

void emit_probes(struct unit *unit, const struct node *node, bool r11_is_needed)
{
	const struct insn *insn = &node->insn;
	struct output *out = unit->out;
	bool spilled = false, needs_log_check = unit->translator->tracks_lines;
	uint32_t start = output_offset(out);
	if (insn->special == SPECIAL_REPEAT || insn->special == SPECIAL_GATHER || node->member)
		return;
	for (unsigned i = 0; i < insn->memory_count; i++) {
		if (!is_counted(unit, insn, i))
			continue;
		if (!spilled && flags_are_live(unit, node)) {
			spill_flags(out);
			spilled = true;
		}
		if (needs_log_check)
			emit_log_check(unit, node, start, spilled);
		needs_log_check = false;
		if (emit_group(unit, node))
			break;
		emit_lone_probe(unit, insn, i, r11_is_needed, spilled);
	}
	if (spilled)
		restore_flags(out);
}

static void emit_gather_mask(struct code *code, const struct insn *insn, int which)
{
	int32_t offset = THREAD_FIELD(gather_masks) + 32 * which;
	if (insn->encoding == ENCODING_EVEX)
		emit_store_mask(code, insn->vector.mask, offset);
	else
		emit_store_vector(code, insn->vector.mask, 32, offset);
}

// Returns where the trampoline's argument goes.
static uint8_t *emit_count_trampoline(struct unit *unit, const struct insn *insn,
				      uint64_t tagged_pc)
{
	struct output *out = unit->out;
	record_boundary(out, tagged_pc);
	record_flags(out, RECOVERY_BUSY, 0);
	if (insn->special == SPECIAL_GATHER)
		emit_gather_mask(&out->code, insn, 1);
	emit_constant(&out->code, GPR_R10, 0);
	uint8_t *argument = out->code.next - 4;
	emit_jump(&out->code, ALWAYS, cache_trampoline(unit->translator->cache, TO_COUNT));
	return argument;
}

// The supervisor sends an interrupted instruction to the second jump, which it finds as the second
// recovery record after the instruction's own.
//
//	mov	%rcx, %gs:count_before		# A gather saves its indexes and mask instead.
//	(the instruction)
//	mov	$description, %r10d
//	jmp	count_trampoline
//	mov	$description + COUNT_UNFINISHED, %r10d
//	jmp	count_trampoline
void emit_counted_after(struct unit *unit, const struct node *node)
{
	const struct insn *insn = &node->insn;
	struct cache *cache = unit->translator->cache;
	struct code *code = &unit->out->code;
	struct counted_insn counted = {
		.memory = { insn->memory[0], insn->memory[1] },
		.vector = insn->vector,
		.pc = insn->address,
		.accessor = cache->probes->len,
		.length = insn->length,
		.memory_count = insn->memory_count,
		.is_gather = insn->special == SPECIAL_GATHER,
		.has_mask_register = insn->encoding == ENCODING_EVEX,
		.address32 = insn->address32,
	};
	for (unsigned i = 0; i < insn->memory_count; i++)
		add_probe(unit, insn, i);
	if (counted.is_gather) {
		emit_store_vector(code, insn->vector.index,
				  MAX(16, insn->vector.elements * insn->vector.index_width),
				  THREAD_FIELD(gather_indexes));
		emit_gather_mask(code, insn, 0);
	} else {
		emit_memory(code, OP_STORE, GPR_RCX, thread_field(THREAD_FIELD(count_before)));
	}
	record_flags(unit->out, RECOVERY_UNSETTLED, 0);
	emit_copy(code, insn);
	uint8_t *finished = emit_count_trampoline(unit, insn, tag_from(node, insn_end(insn)));
	uint8_t *unfinished = emit_count_trampoline(unit, insn, node->tagged_pc);
	uint32_t offset = cache_add_data(cache, &counted, sizeof(counted));
	((struct counted_insn *)(cache->memory + offset))->continuation = output_offset(unit->out);
	memcpy(finished, &offset, sizeof(offset));
	offset |= COUNT_UNFINISHED;
	memcpy(unfinished, &offset, sizeof(offset));
}

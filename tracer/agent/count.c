// Counts the accesses of instructions that make many: repeated string operations and gathers.
// It runs after the instruction, or after the part of it that ran before a signal.
#include "tracer/agent/check.h"

static void add_discount(uint32_t value, uint64_t discount)
{
	uint32_t id = value / sizeof(struct cell_counters);
	uint64_t *word = &records_of(id)->discounts[id % CELL_GROUP];
	if (!discount_of(*word, agent.generation.seed))
		*word = agent.generation.seed & DISCOUNT_SEED_MASK;
	if (agent.threaded)
		__atomic_fetch_add(word, discount, __ATOMIC_RELAXED);
	else
		*word += discount;
}

static void add_accesses(struct agent_thread *thread, uint32_t value,
			 const struct memory_operand *operand, uint32_t accessor, uint64_t count)
{
	if (value <= SHADOW_FLAGS)
		return;
	struct cell_counters *counters = pointer_to(gs_base(thread) + (value & ~SHADOW_FLAGS));
	struct weighted_count *weighted = operand->store ? &counters->stores : &counters->loads;
	weighted->of_eight += (int64_t)count * weigh_one(operand->width).of_eight;
	weighted->of_four += (int64_t)count * weigh_one(operand->width).of_four;
	*(uint64_t *)pointer_to(gs_base(thread) + accessor_offset(accessor)) += count;
	if (count > 1)
		add_discount(value, string_discount(count, operand->width));
}

// Neighbouring blocks of one site have the same shadow value, so a run may pass through several.
static __attribute__((noinline)) void count_layout(struct agent_thread *thread,
						   const struct memory_operand *operand,
						   uint32_t accessor, uint64_t address,
						   uint64_t count)
{
	struct logged_access access = {
		.address = address,
		.kind = { .load = !operand->store, operand->store, operand->width - 1, accessor }
	};
	while (count && look_up_block(thread, &access)) {
		struct logged_access last = access;
		uint64_t run = count;
		for (;; run /= 2) {
			last.address = access.address + (run - 1) * operand->width;
			if (run == 1 || (look_up_block(thread, &last) && last.base == access.base))
				break;
		}
		count_fields(thread, &access, run);
		if (agent.tracks_lines)
			count_lines(thread, access, run);
		access.address += run * operand->width;
		count -= run;
	}
}

// Elements lie side by side from `address` up.
static void count_elements(struct agent_thread *thread, const struct memory_operand *operand,
			   uint32_t accessor, uint64_t address, uint64_t count)
{
	while (count) {
		uint64_t entry = shadow_page(thread, address),
			 end = (address | (HEAP_PAGE_SIZE - 1)) + 1;
		uint32_t value = entry;
		if (is_detailed(entry)) {
			const uint32_t *values = shadow_detail(entry, address);
			uint64_t limit = address + count * operand->width, same = (address | 7) + 1;
			for (value = *values++; same < end && same < limit; same += 8) {
				if ((*values++ ^ value) > SHADOW_FLAGS)
					break;
			}
			end = same;
		}
		uint64_t here =
			(end - address + operand->width - 1) >> __builtin_ctz(operand->width);
		here = here < count ? here : count;
		add_accesses(thread, value, operand, accessor, here);
		if (agent.counts_fields)
			count_layout(thread, operand, accessor, address, here);
		address += here * operand->width;
		count -= here;
	}
}

// With --check-accesses, the elements are checked instead.
static void take_elements(struct agent_thread *thread, const struct counted_insn *insn,
			  unsigned index, uint64_t address, uint64_t count)
{
	const struct memory_operand *operand = &insn->memory[index];
	if (agent.settings.checks_accesses)
		check_range(thread, &(struct checked_place){ .pc = insn->pc }, address,
			    count * operand->width, operand->store);
	else
		count_elements(thread, operand, insn->accessor + index, address, count);
}

static void count_string(struct agent_thread *thread, const struct counted_insn *insn)
{
	uint64_t count = thread->count_before - thread->registers[GPR_RCX];
	if (insn->address32)
		count = (uint32_t)count;
	for (uint32_t i = 0; count && i < insn->memory_count; i++) {
		const struct memory_operand *operand = &insn->memory[i];
		uint64_t next = thread->registers[operand->base];
		uint64_t lowest =
			strings_run_down() ? next + operand->width : next - count * operand->width;
		take_elements(thread, insn, i, lowest, count);
	}
}

static bool is_active(const struct counted_insn *insn, const uint8_t *mask, unsigned element)
{
	if (insn->has_mask_register)
		return mask[element / 8] >> element % 8 & 1;
	return mask[(element + 1) * insn->memory[0].width - 1] >> 7;
}

// The processor clears an element's mask as it completes that element.
static void count_gather(struct agent_thread *thread, const struct counted_insn *insn)
{
	const struct memory_operand *operand = &insn->memory[0];
	uint64_t base = operand->displacement +
			(operand->base < GPR_COUNT ? thread->registers[operand->base] : 0);
	for (size_t i = 0; i < insn->vector.elements; i++) {
		if (!is_active(insn, thread->gather_masks[0], i) ||
		    is_active(insn, thread->gather_masks[1], i))
			continue;
		int64_t index = insn->vector.index_width == 8 ? thread->gather_indexes.wide[i]
							      : thread->gather_indexes.narrow[i];
		uint64_t address = base + index * operand->scale;
		take_elements(thread, insn, 0, insn->address32 ? (uint32_t)address : address, 1);
	}
}

static unsigned go_on(struct agent_thread *thread, uint64_t pc, uint32_t continuation)
{
	thread->tagged_pc = tag_pc(pc, CONTEXT_PROGRAM);
	thread->target = agent_base() + continuation;
	return LEAVE_BY_GS;
}

unsigned on_count(struct agent_thread *thread, uint64_t offset)
{
	if (offset & COUNT_LOG) {
		const struct log_pause *pause = pointer_to(agent_base() + offset - COUNT_LOG);
		sum_log(thread);
		return go_on(thread, pause->pc, pause->continuation);
	}
	if (offset & COUNT_CHECK) {
		const struct checked_insn *checked =
			pointer_to(agent_base() + offset - COUNT_CHECK);
		check_instruction(thread, checked);
		return go_on(thread, checked->pc, checked->continuation);
	}
	const struct counted_insn *insn =
		pointer_to(agent_base() + (offset & ~(uint64_t)COUNT_UNFINISHED));
	if (insn->is_gather)
		count_gather(thread, insn);
	else
		count_string(thread, insn);
	if (offset & COUNT_UNFINISHED)
		return go_to(thread, tag_pc(insn->pc, CONTEXT_PROGRAM));
	return go_on(thread, insn->pc + insn->length, insn->continuation);
}

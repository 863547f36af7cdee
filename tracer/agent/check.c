// Judges the accesses that have met poison, and reports the wrong ones with their block.
#include "tracer/agent/check.h"

// An allocator in libc reads the headers between blocks also from functions that have no hook.
// Without padding, the bytes there may be a neighbour's.
static bool may_be_owned(const struct agent_thread *thread, const struct checked_place *place,
			 uint64_t address, const struct freed_block *block)
{
	struct known_block below;
	return address < block->address &&
	       (place->is_in_libc ||
		(agent.checks.has_unpadded_blocks &&
		 !(find_nearest_block(thread, address - BLOCK_PADDING / 2, &below) &&
		   address - below.block.address < padded_size(below.block.size))));
}

// Returns the first byte of the range that no program may touch, or 0. Poison that belongs to no
// block is left over from an earlier one, and is removed.
static uint64_t find_bad_byte(struct agent_thread *thread, const struct checked_place *place,
			      uint64_t start, uint64_t size, struct known_block *ret)
{
	for (uint64_t at = start; at - start < size; at++) {
		at = find_poison(thread, at, size - (at - start));
		if (!at)
			break;
		if (!find_nearest_block(thread, at, ret) ||
		    (!ret->is_freed && at - ret->block.address < ret->block.size))
			unpoison(thread, at, 1);
		else if (!may_be_owned(thread, place, at, &ret->block))
			return at;
	}
	return 0;
}

static bool repeats_caller(struct agent_thread *thread, uint64_t pc, uint64_t block, bool store)
{
	struct reported_call *last = &thread->checks.reported;
	uint64_t top = thread->registers[GPR_RSP];
	if (pc != last->pc && top <= last->stack_pointer &&
	    peek(last->stack_pointer) == last->return_address && last->blocks[store] == block)
		return true;
	if (pc != last->pc || top != last->stack_pointer || peek(top) != last->return_address)
		*last = (struct reported_call){ pc, top, peek(top), { 0 } };
	last->blocks[store] = block;
	return false;
}

static union stamp as_seen_from_here(union stamp stamp)
{
	stamp.forks = agent.checks.forks - stamp.forks;
	return stamp;
}

// A routine stands before its stack, as an allocator does.
static COLD void report(struct agent_thread *thread, const struct checked_place *place,
			struct range bytes, bool store, const struct known_block *known)
{
	uint64_t top = thread->registers[GPR_RSP];
	bool is_routine = place->call && !place->is_system_call;
	const struct freed_block *block = &known->block;
	thread->checks.last_blamed = block->address;
	if (is_routine && repeats_caller(thread, place->pc, block->address, store))
		return;
	struct caller caller = { is_routine ? peek(top) : place->pc | EXACT_FRAME,
				 is_routine ? top + 8 : top, thread->registers };
	union {
		struct bad_access_record record;
		uint64_t words[sizeof(struct bad_access_record) / 8];
	} found = { { bytes.start, bytes.end - bytes.start, block->address, block->size,
		      as_seen_from_here(block->allocation), as_seen_from_here(block->release), "",
		      store, known->is_freed, place->is_system_call } };
	for (size_t i = 0; place->call && place->call[i]; i++)
		found.record.call[i] = place->call[i];
	struct site site = host_site(&thread->recorder, MAPPING_ALLOCATOR, &caller, true);
	record_rarely(&thread->recorder,
		      (struct record_header){ .type = RECORD_BAD_ACCESS, .site = site.id },
		      found.words, LENGTH_OF(found.words));
}

static COLD void judge_range(struct agent_thread *thread, const struct checked_place *place,
			     uint64_t start, uint64_t size, bool store)
{
	bool ran_down = run_strings_up();
	struct known_block known;
	uint64_t bad = find_bad_byte(thread, place, start, size, &known);
	if (bad)
		report(thread, place, (struct range){ bad, start + size }, store, &known);
	restore_direction(ran_down);
}

void check_range(struct agent_thread *thread, const struct checked_place *place, uint64_t start,
		 uint64_t size, bool store)
{
	if (find_poison(thread, start, size))
		judge_range(thread, place, start, size, store);
}

// Compilers and libraries load an aligned word or vector of which they need only a part, since that
// cannot fault. memcheck allows it too.
static bool is_partial_load(const struct agent_thread *thread, const struct memory_operand *operand,
			    uint64_t address)
{
	if (operand->store || operand->width < 4 || operand->width & (operand->width - 1) ||
	    address % operand->width)
		return false;
	// The word before a block may be poisoned only in part.
	struct known_block next;
	if (operand->width == 8 && find_block(thread, address + 8, &next))
		return false;
	for (unsigned i = 0; i < operand->width; i++) {
		if (!find_poison(thread, address + i, 1))
			return true;
	}
	return false;
}

static void check_access(struct agent_thread *thread, const struct checked_place *place,
			 uint64_t address, unsigned width, bool store)
{
	struct known_block known;
	if (find_bad_byte(thread, place, address, width, &known))
		report(thread, place, (struct range){ address, address + width }, store, &known);
}

static bool is_chosen(const struct agent_thread *thread, const struct checked_insn *insn,
		      unsigned element)
{
	const uint8_t *mask = thread->gather_masks[0];
	return insn->has_mask_register ? mask[element / 8] >> element % 8 & 1
				       : mask[(element + 1) * insn->masked_width - 1] >> 7;
}

void check_instruction(struct agent_thread *thread, const struct checked_insn *insn)
{
	if (insn->routine_plus_one) {
		check_routine(thread, &routines[insn->routine_plus_one - 1], insn->pc);
		return;
	}
	bool ran_down = run_strings_up();
	struct checked_place place = { insn->pc, .is_in_libc = insn->is_in_libc };
	for (unsigned i = 0; i < insn->memory_count; i++) {
		const struct memory_operand *operand = &insn->memory[i];
		uint64_t address = operand->displacement;
		if (operand->base < GPR_COUNT)
			address += thread->registers[operand->base];
		if (operand->index < GPR_COUNT)
			address += thread->registers[operand->index] * operand->scale;
		address = insn->address32 ? (uint32_t)address : address;
		place.pc = insn->pc + insn->distances[i];
		if (!find_poison(thread, address, operand->width) ||
		    is_partial_load(thread, operand, address))
			continue;
		unsigned width = insn->masked_width ?: operand->width;
		for (unsigned at = 0; at < operand->width; at += width) {
			if (!insn->masked_width || is_chosen(thread, insn, at / width))
				check_access(thread, &place, address + at, width, operand->store);
		}
	}
	restore_direction(ran_down);
}

// The agent's hash table. Readers take no lock and write nothing, so threads do not slow each
// other.
#include "tracer/agent/agent.h"

enum { FIRST_LOG_LENGTH = 10, FORGOTTEN = 1, WORTH_DISCARDING = 1 << 19 };

static struct table_slot *slots_of(uint64_t packed)
{
	return pointer_to(packed & ~(uint64_t)TABLE_LOG_MASK);
}

void table_discard(struct agent_thread *thread, const void *slots, uint64_t size)
{
	if (size >= WORTH_DISCARDING)
		ask(thread, REQUEST_DISCARD, (uintptr_t)slots, (uintptr_t)slots + size);
}

static void place(uint64_t packed, uint64_t key, uint64_t value)
{
	struct table_slot *slots = slots_of(packed);
	uint64_t mask = table_length(packed) - 1, i = key & mask;
	while (slots[i].key && slots[i].key != key)
		i = (i + 1) & mask;
	slots[i].value = value;
	store_release(&slots[i].key, key);
}

static COLD bool rebuild(struct agent_thread *thread, struct table *table)
{
	uint64_t old = table->slots, count = 0, log_length = FIRST_LOG_LENGTH;
	const struct table_slot *slots = slots_of(old);
	for (uint64_t i = 0; i < table_length(old); i++)
		count += slots[i].key > FORGOTTEN;
	while (UINT64_C(1) << log_length < 4 * count)
		log_length++;
	uint64_t memory = arena_take(thread, sizeof(*slots) << log_length);
	if (!memory)
		return false;
	for (uint64_t i = 0; i < table_length(old); i++) {
		if (slots[i].key > FORGOTTEN)
			place(memory | log_length, slots[i].key, slots[i].value);
	}
	store_release(&table->slots, memory | log_length);
	table->count = count;
	table_discard(thread, slots, table_length(old) * sizeof(*slots));
	return true;
}

void table_add(struct agent_thread *thread, struct table *table, uint64_t key, uint64_t value)
{
	if (2 * table->count >= table_length(table->slots) && !rebuild(thread, table))
		return;
	place(table->slots, key, value);
	table->count++;
}

void table_forget_code(struct table *table, uint64_t start, uint64_t end)
{
	struct table_slot *slots = slots_of(table->slots);
	for (uint64_t i = 0; i < table_length(table->slots); i++) {
		uint64_t pc = slots[i].key & ~EXACT_FRAME;
		if (slots[i].key && pc >= start && pc <= end)
			slots[i].key = FORGOTTEN;
	}
}

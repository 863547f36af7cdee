// The agent: freestanding code that the supervisor maps into a target to handle the repeats.
//
// It uses no libc, descriptor or vector register, and no signal handler ever interrupts it. It may
// load from any address: the supervisor makes a load that faults yield 0.
#pragma once

#include "tracer/agent/abi.h"

#pragma GCC visibility push(hidden)

extern struct agent agent;
extern const uint8_t agent_code[];

#define LENGTH_OF(array) (sizeof(array) / sizeof(*(array)))
#define COLD __attribute__((cold, noinline))

HOT uint64_t agent_base(void)
{
	return (uintptr_t)agent_code;
}

HOT void *pointer_to(uint64_t address)
{
	return (void *)address; // NOLINT(performance-no-int-to-ptr): our own address space.
}

HOT uint64_t trampoline_address(enum trampoline trampoline)
{
	return agent_base() + ((const uint32_t *)agent_code)[trampoline];
}

HOT struct agent_thread *thread_of(struct recorder *recorder)
{
	return pointer_to((uintptr_t)recorder - offsetof(struct agent_thread, recorder));
}

HOT uint64_t gs_base(const struct agent_thread *thread)
{
	return (uintptr_t)thread + THREAD_SIZE;
}

HOT uint64_t peek(uint64_t address)
{
	uint64_t value;
	__asm__ volatile("mov %1, %0" : "=r"(value) : "m"(*(const uint64_t *)pointer_to(address)));
	return value;
}

// The agent runs with the program's direction flag.
HOT bool strings_run_down(void)
{
	enum { DIRECTION_FLAG = 0x400 };
	uint64_t flags;
	__asm__ volatile("lea -128(%%rsp), %%rsp; pushf; pop %0; lea 128(%%rsp), %%rsp"
			 : "=r"(flags));
	return flags & DIRECTION_FLAG;
}

// The compiler copies and clears structures with string instructions, which must run upwards.
// Returns whether the program's run down.
HOT bool run_strings_up(void)
{
	bool ran_down = strings_run_down();
	if (ran_down)
		__asm__ volatile("cld" : : : "memory");
	return ran_down;
}

HOT void restore_direction(bool ran_down)
{
	if (ran_down)
		__asm__ volatile("std" : : : "memory");
}

// kernel.c

long kernel_call(long number, uint64_t first, uint64_t second, uint64_t third, uint64_t fourth);
void wait_while(uint32_t *word, uint32_t value);
void wake_all(uint32_t *word);
void lock(void);
void unlock(void);
// Needs the lock. 0 if memory has run out, which the supervisor then knows.
uint64_t arena_take(struct agent_thread *thread, uint64_t size);

// mailbox.c

// False, now and ever after, once the supervisor has died.
bool supervisor_lives(void);
// Returns the answer; 0 if nobody answers.
uint64_t ask(struct agent_thread *thread, enum request request, uint64_t first, uint64_t second);

// hash_table.c: keys above 1 to values other than 0.

// 0 if the key is absent, or the table has just been replaced.
HOT uint64_t table_find(const struct table *table, uint64_t key)
{
	uint64_t packed = load_acquire(&table->slots);
	if (!packed)
		return 0;
	const struct table_slot *slots = pointer_to(packed & ~(uint64_t)TABLE_LOG_MASK);
	uint64_t mask = (UINT64_C(1) << (packed & TABLE_LOG_MASK)) - 1;
	for (uint64_t i = key & mask;; i = (i + 1) & mask) {
		uint64_t found = load_acquire(&slots[i].key);
		if (__builtin_expect(found == key, true))
			return slots[i].value;
		if (!found)
			return 0;
	}
}

// Readers may still be in a table that has been replaced, so it stays mapped. Emptied, it sends
// them to the lock.
void table_discard(struct agent_thread *thread, const void *slots, uint64_t size);
// Both need the lock.
void table_add(struct agent_thread *thread, struct table *table, uint64_t key, uint64_t value);
void table_forget_code(struct table *table, uint64_t start, uint64_t end);

// jumps.c

// Empties the table that indirect jumps go through.
void forget_jumps(void);
// Prepares the thread to continue at `tagged_pc`, and returns how to leave.
unsigned go_to(struct agent_thread *thread, uint64_t tagged_pc);
// The thread has returned to `pc`, and the recorder has seen that.
unsigned go_to_caller(struct agent_thread *thread, uint64_t pc);
unsigned go_native(struct agent_thread *thread, uint64_t pc);
// Returns the context in which the thread's next instruction runs.
enum code_context current_context(const struct agent_thread *thread);

// cells.c

#define FOR_EACH_JOINED_THREAD(other)                                        \
	for (struct agent_thread * (other) = pointer_to(agent.first_thread); \
	     (uintptr_t)(other) < agent.threads_end;                         \
	     (other) = pointer_to((uintptr_t)(other) + THREAD_STRIDE))       \
		if ((other)->cell_bytes)

struct cell {
	union cell_key key;
	uint32_t parent;
};

HOT struct cell_records *records_of(uint32_t id)
{
	return (struct cell_records *)pointer_to(agent_base() + CELLS_OFFSET) + id / CELL_GROUP;
}

HOT struct cell cell_at(uint32_t value)
{
	uint32_t id = value / sizeof(struct cell_counters);
	union cell_key key = records_of(id)->keys[id % CELL_GROUP];
	return (struct cell){ key, key.has_parent ? records_of(id)->parents[id % CELL_GROUP] : 0 };
}

// Returns its shadow value, without flags; 0 if memory has run out.
uint32_t find_cell(struct agent_thread *thread, struct cell cell);
// Needs the lock.
bool map_thread_counters(struct agent_thread *thread);
// Needs the lock. Returns the first of `count` ids, at a multiple of that, or 0 if there is no
// room.
uint32_t take_cell_ids(struct agent_thread *thread, uint32_t count);

// fields.c

// Where a block's fields are counted.
struct field_place {
	uint64_t start;
	union field_table head;
	union field_table rest;
	uint32_t serial;
	bool is_folded;
	bool is_mapping;
};

// `site` is NO_ID for memory that is no block.
struct field_place place_block(struct agent_thread *thread, uint32_t site, uint64_t start,
			       uint64_t size);
uint32_t field_base(const struct field_place *placement, uint64_t page);
// Counts adjacent loads or stores of one block, on one page.
void count_fields(struct agent_thread *thread, const struct logged_access *access, uint64_t count);

// lines.c

// Empties the thread's log.
void sum_log(struct agent_thread *thread);
// Takes the same arguments as count_fields().
void count_lines(struct agent_thread *thread, struct logged_access access, uint64_t count);

// shadow.c

// Gives the thread its counters and its view of the shadow.
void join_watch(struct agent_thread *thread);
// Returns the shadow entry of the page that holds `address`, or 0.
uint64_t shadow_page(const struct agent_thread *thread, uint64_t address);

// Fills in the base and the serial number. Returns false if the address is in no watched memory.
bool look_up_block(const struct agent_thread *thread, struct logged_access *access);

HOT uint32_t *shadow_detail(uint64_t page_entry, uint64_t address)
{
	return pointer_to(shadow_value_at(page_entry, address));
}

// The handlers that trampolines.S calls. Each returns a LEAVE_ value.

unsigned on_jump(struct agent_thread *thread, uint64_t pc);
unsigned on_hook(struct agent_thread *thread, uint64_t offset);
unsigned on_stale(struct agent_thread *thread, uint64_t offset);
unsigned on_count(struct agent_thread *thread, uint64_t offset);
unsigned on_inner_jump(struct agent_thread *thread, uint64_t pc);
unsigned on_inner_return(struct agent_thread *thread, uint64_t pc);
unsigned on_syscall(struct agent_thread *thread, uint64_t tagged_pc);
unsigned on_syscall_done(struct agent_thread *thread);
unsigned on_signal_return(struct agent_thread *thread);
unsigned on_resume(struct agent_thread *thread);
unsigned on_safepoint(struct agent_thread *thread);

#pragma GCC visibility pop

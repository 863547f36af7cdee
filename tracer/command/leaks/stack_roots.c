#include "tracer/command/leaks/stack_roots.h"

#include <string.h>

#include "tracer/base/ranges.h"
#include "tracer/protocol/event.h"

// glibc and musl put a thread's descriptor at its thread pointer, above its TLS and its stack.
enum {
	DESCRIPTOR_SIZE = 2304,
	DESCRIPTOR_WORDS = DESCRIPTOR_SIZE / sizeof(uint64_t),
	DESCRIPTOR_HEADER_WORDS = 4, // It points to itself in these.
	GLIBC_TID_OFFSET = 0x2d0, // -1 once the thread has been joined.
};

struct descriptor {
	uint64_t address;
	uint64_t words[DESCRIPTOR_WORDS];
};

// A finished thread's stack may have been unmapped since, and its address put to another use.
static bool read_descriptor(const struct snapshot *snapshot, struct scanner *scanner,
			    uint64_t address, struct descriptor *ret)
{
	const struct mapping *mapping = snapshot_mapping_at(snapshot, address);
	*ret = (struct descriptor){ .address = address };
	return mapping &&
	       scanner_read(scanner, address, ret->words,
			    MIN(DESCRIPTOR_SIZE, mapping->end - address)) &&
	       ret->words[0] == address;
}

// Mappings do not tell where a stack ends: it may have merged with its neighbours, or be an array
// of the program's. The descriptor does, as an address and a size, at an offset that varies between
// versions. Empty if the stack pointer is elsewhere, as on a coroutine's stack or a signal stack;
// the thread's own then has live frames down to some unknown depth.
static struct range find_stack(const struct snapshot *snapshot, const struct descriptor *descriptor,
			       uint64_t stack_pointer)
{
	uint64_t self = descriptor->address;
	for (size_t i = DESCRIPTOR_HEADER_WORDS; i + 1 < DESCRIPTOR_WORDS && stack_pointer < self;
	     i++) {
		uint64_t start = descriptor->words[i];
		uint64_t end = start + descriptor->words[i + 1];
		// A thread id and the pointer after it can add up to the same, but no stack is
		// there.
		if (start <= stack_pointer && end > self &&
		    end - self <= DESCRIPTOR_SIZE + HEAP_PAGE_SIZE &&
		    snapshot_mapping_at(snapshot, start))
			return (struct range){ start, end };
	}
	return (struct range){ 0 };
}

// Until someone joins it, a finished thread's descriptor holds its result. A detached thread's
// names the thread itself as its joiner.
static bool awaits_join(const struct descriptor *descriptor)
{
	for (size_t i = DESCRIPTOR_HEADER_WORDS; i < DESCRIPTOR_WORDS; i++) {
		if (descriptor->words[i] == descriptor->address)
			return false;
	}
	return (int32_t)descriptor->words[GLIBC_TID_OFFSET / sizeof(uint64_t)] != -1;
}

static struct range find_dead_part(const struct snapshot *snapshot, struct scanner *scanner,
				   const struct thread_snapshot *thread)
{
	// Above the main thread's first frame are the arguments and the environment.
	const struct mapping *mapping = snapshot_mapping_at(snapshot, thread->stack_pointer);
	if (mapping && strcmp(mapping->name, "[stack]") == 0) {
		uint64_t end = thread->stack_pointer;
		if (thread->finished && thread->stack_top <= mapping->end)
			end = MAX(end, thread->stack_top);
		return (struct range){ mapping->start, end };
	}
	struct descriptor descriptor;
	if (!read_descriptor(snapshot, scanner, thread->thread_pointer, &descriptor))
		return (struct range){ 0 };
	struct range stack = find_stack(snapshot, &descriptor, thread->stack_pointer);
	if (stack.end && !thread->finished)
		stack.end = thread->stack_pointer;
	else if (stack.end && awaits_join(&descriptor))
		stack.end = descriptor.address;
	return stack;
}

void add_dead_stacks(const struct snapshot *snapshot, struct scanner *scanner, GArray *dead)
{
	g_autoptr(GArray) in_use = ranges_new();
	for (size_t i = 0; i < snapshot->thread_count; i++) {
		const struct thread_snapshot *thread = &snapshot->threads[i];
		if (!thread->finished) {
			ranges_add(in_use, thread->stack_pointer, thread->stack_pointer + 1);
			ranges_add(in_use, thread->thread_pointer, thread->thread_pointer + 1);
		}
	}
	ranges_normalize(in_use);
	for (size_t i = 0; i < snapshot->thread_count; i++) {
		const struct thread_snapshot *thread = &snapshot->threads[i];
		struct range part = find_dead_part(snapshot, scanner, thread);
		// Another thread may have been given the stack, or run on a piece of it.
		guint next = ranges_seek(in_use, part.start);
		bool taken = next < in_use->len && range_at(in_use, next).start < part.end;
		if (!taken && !(thread->finished && ranges_contain(in_use, thread->thread_pointer)))
			ranges_add(dead, part.start, part.end);
	}
}

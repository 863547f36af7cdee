// Finds a thread's stack and its state in its descriptor.
#include "tracer/command/leaks/thread_descriptor.h"

enum {
	WORD = sizeof(uint64_t),
	DESCRIPTOR_WORDS = DESCRIPTOR_SIZE / WORD,
	HEADER_WORDS = 4, // A descriptor points to itself in these.
	// Before version 2.34, glibc published nothing for a stripped library. Its links follow the
	// header that the ABI fixes, and the thread id follows them.
	OLD_LINK_OFFSET = 0x2c0,
	OLD_TID_OFFSET = OLD_LINK_OFFSET + 2 * WORD,
};

bool descriptor_read(const struct target *target, uint64_t thread_pointer,
		     struct thread_descriptor *ret)
{
	const struct mapping *mapping = snapshot_mapping_at(target->snapshot, thread_pointer);
	*ret = (struct thread_descriptor){ .address = thread_pointer };
	return mapping &&
	       scanner_read(target->scanner, thread_pointer, ret->words,
			    MIN(DESCRIPTOR_SIZE, mapping->end - thread_pointer)) &&
	       ret->words[0] == thread_pointer;
}

// Mappings do not tell where a stack ends: it may have merged with its neighbours, or be an array
// of the program's. The descriptor has it as an address and a size.
struct range descriptor_stack(const struct target *target,
			      const struct thread_descriptor *descriptor, uint64_t stack_pointer)
{
	uint64_t self = descriptor->address;
	for (size_t i = HEADER_WORDS; i + 1 < DESCRIPTOR_WORDS && stack_pointer < self; i++) {
		uint64_t start = descriptor->words[i];
		uint64_t end = start + descriptor->words[i + 1];
		// A thread id and the pointer after it can add up to the same, but no stack is
		// there.
		if (start <= stack_pointer && end > self &&
		    end - self <= DESCRIPTOR_SIZE + HEAP_PAGE_SIZE &&
		    snapshot_mapping_at(target->snapshot, start))
			return (struct range){ start, end };
	}
	return (struct range){ 0 };
}

// The heads are variables of a static program, and otherwise fields of the loader's state.
static uint64_t find_list(const struct target *target, const char *name)
{
	g_autofree char *field = g_strconcat("_thread_db_rtld_global_", name, NULL);
	uint64_t offset, state = target_runtime_variable(target, "_rtld_global");
	return state && target_published_offset(target, field, &offset)
		       ? state + offset
		       : target_runtime_variable(target, name);
}

static void add_members(const struct target *target, uint64_t head, struct map *members)
{
	for (uint64_t link = head; link && link % WORD == 0 && !map_find(members, link);
	     link = target_word(target, link))
		map_insert(members, link);
}

struct thread_lists thread_lists_read(const struct target *target)
{
	struct thread_lists lists = { .link_offset = OLD_LINK_OFFSET };
	uint64_t own_stacks = find_list(target, "_dl_stack_used");
	uint64_t program_stacks = find_list(target, "_dl_stack_user");
	target_published_offset(target, "_thread_db_pthread_list", &lists.link_offset);
	lists.is_published = own_stacks && program_stacks;
	add_members(target, own_stacks, &lists.members);
	add_members(target, program_stacks, &lists.members);
	return lists;
}

// Up to glibc 2.42, a detached thread names itself as its joiner, and a joined one has the id -1.
static bool is_marked_as_done(const struct thread_descriptor *descriptor)
{
	for (size_t i = HEADER_WORDS; i < DESCRIPTOR_WORDS; i++) {
		if (descriptor->words[i] == descriptor->address)
			return true;
	}
	return (int32_t)descriptor->words[OLD_TID_OFFSET / WORD] == -1;
}

enum stack_fate descriptor_fate(const struct target *target, const struct thread_lists *lists,
				const struct thread_descriptor *descriptor)
{
	uint64_t link = descriptor->address + lists->link_offset;
	if (lists->is_published ? map_find(&lists->members, link) != NULL
				: !is_marked_as_done(descriptor))
		return STACK_AWAITS_JOIN;
	// The only other list is the cache. A link that has left its list is not pointed back at.
	return target_word(target, target_word(target, link) + WORD) == link ? STACK_CACHED
									     : STACK_RETURNED;
}

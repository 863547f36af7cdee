// Follows a thread into and out of the allocator, and writes the records of its calls.
#include "tracer/agent/recorder/recorder.h"

#include "tracer/agent/recorder/call_forms.h"
#include "tracer/agent/recorder/free_stacks.h"
#include "tracer/agent/recorder/stale_pointers.h"

enum { FREED = FAMILY_COUNT, STATE_SHIFT = 56, PREFETCH_WORDS = 64, LARGEST_ROUNDING = 128 };
enum { CALL_WORDS = 4 };

// Alerts the reader each quarter of a ring, and waits while the ring is full.
static __attribute__((noinline)) void pass_checkpoint(struct recorder *recorder)
{
	struct ring_writer *ring = &recorder->ring;
	uint64_t size = ring->mask + 1, stretch = size / 4;
	uint64_t room = size - size / RING_RESERVE_FRACTION - stretch - RECORD_MAX_WORDS;
	if (ring->head - load_acquire(&ring->channel->tail) >= stretch / 2)
		host_alert_reader(recorder);
	while (ring->head - load_acquire(&ring->channel->tail) > room) {
		__atomic_store_n(&ring->channel->writer_waits, 1, __ATOMIC_SEQ_CST);
		if (ring->head - load_acquire(&ring->channel->tail) > room &&
		    !host_wait_for_reader(recorder))
			break;
	}
	ring->checkpoint = ring->head + stretch;
}

HOT void prefetch_to_write(uint64_t address)
{
	__asm__("prefetchw (%0)" : : "r"(address));
}

HOT uint64_t read_ticks(const struct recorder *recorder)
{
	return host_is_threaded(recorder) ? ordered_ticks() : __builtin_ia32_rdtsc();
}

__attribute__((noinline)) void record_rarely(struct recorder *recorder, struct record_header header,
					     const uint64_t *words, unsigned count)
{
	struct ring_writer *ring = &recorder->ring;
	if (ring->head >= ring->checkpoint)
		pass_checkpoint(recorder);
	header.words = RECORD_HEAD_WORDS + count;
	__builtin_memcpy(&ring->words[ring->head++ & ring->mask], &header, sizeof(header));
	ring->words[ring->head++ & ring->mask] = read_ticks(recorder);
	for (unsigned i = 0; i < count; i++)
		ring->words[ring->head++ & ring->mask] = words[i];
	store_release(&ring->channel->head, ring->head);
	uint64_t last_start = (ring->head | ring->mask) - (RECORD_HEAD_WORDS + CALL_WORDS);
	ring->straight_end = last_start < ring->checkpoint ? last_start : ring->checkpoint;
}

// Writes a call's record, which has the first `count` of the words that follow.
HOT void write_call(struct recorder *recorder, struct record_header header, unsigned count,
		    uint64_t first, uint64_t second, uint64_t third, uint64_t fourth)
{
	struct ring_writer *ring = &recorder->ring;
	uint64_t head = ring->head, *to = &ring->words[head & ring->mask];
	if (__builtin_expect(head >= ring->straight_end, false)) {
		record_rarely(recorder, header, (uint64_t[]){ first, second, third, fourth },
			      count);
		return;
	}
	header.words = RECORD_HEAD_WORDS + count;
	__builtin_memcpy(to, &header, sizeof(header));
	to[1] = read_ticks(recorder);
	const uint64_t words[CALL_WORDS] = { first, second, third, fourth };
	for (unsigned i = 0; i < count; i++)
		to[RECORD_HEAD_WORDS + i] = words[i];
	// The reader had this line last.
	prefetch_to_write((uintptr_t)&to[PREFETCH_WORDS]);
	ring->head = head + header.words;
	store_release(&ring->channel->head, head + header.words);
}

void record_site(struct recorder *recorder, uint32_t id, uint32_t allocator,
		 const struct stack *stack)
{
	uint64_t words[RECORD_MAX_WORDS - RECORD_HEAD_WORDS];
	for (uint32_t i = 0; i < stack->depth;) {
		unsigned count = 0;
		for (; i < stack->depth && count < sizeof(words) / sizeof(*words); i += 2) {
			uint64_t second = i + 1 < stack->depth ? stack->frames[i + 1] : 0;
			words[count++] = second << 32 | stack->frames[i];
		}
		record_rarely(recorder, (struct record_header){ .type = RECORD_FRAMES }, words,
			      count);
	}
	record_rarely(recorder, (struct record_header){ .type = RECORD_SITE, .site = id },
		      (uint64_t[]){ allocator, stack->depth, stack->truncated }, 3);
}

static uint64_t saturated_product(uint64_t count, uint64_t size)
{
	uint64_t product;
	return __builtin_mul_overflow(count, size, &product) ? UINT64_MAX : product;
}

static inline void read_arguments(struct active_call *call, uint64_t first, uint64_t second,
				  uint64_t third)
{
	call->pointer = call->size = call->detail = 0;
	switch (call->hook.kind) {
	case KIND_MALLOC:
		call->size = first;
		break;
	case KIND_FREE:
		call->pointer = first;
		break;
	case KIND_REALLOC:
		call->pointer = first;
		call->size = second;
		break;
	case KIND_CALLOC:
		call->detail = first;
		call->size = saturated_product(first, second);
		break;
	case KIND_REALLOCARRAY:
		call->pointer = first;
		call->detail = second;
		call->size = saturated_product(second, third);
		break;
	case KIND_MEMALIGN:
		call->detail = first;
		call->size = second;
		break;
	case KIND_POSIX_MEMALIGN:
		call->result_address = first;
		call->detail = second;
		call->size = third;
		break;
	default:
		call->size = first;
		call->detail = second;
		break;
	}
}

static uint64_t *recent_entry(struct recorder *recorder, uint64_t block)
{
	return &recorder->recent[(block >> 4 ^ block >> 13) % RECENT_BLOCKS];
}

static bool looks_wrong(struct recorder *recorder, uint64_t block, enum allocator_family family)
{
	uint64_t *entry = recent_entry(recorder, block), before = *entry;
	*entry = block | (uint64_t)FREED << STATE_SHIFT;
	// Whether the entry is this block's is a matter of chance, so no branch may depend on it.
	uint64_t is_same = -(uint64_t)((before ^ block) << (64 - STATE_SHIFT) == 0);
	uint64_t state = ((before >> STATE_SHIFT ^ family) & is_same) ^ family;
	__asm__("" : "+r"(state));
	if (__builtin_expect(state == family, true))
		return block % 8 && !is_same;
	return state != FAMILY_ANY && (family != FAMILY_ANY || state == FREED);
}

static __attribute__((cold, noinline)) void write_inner_block(struct recorder *recorder)
{
	struct call_stack *stack = &recorder->stack;
	uint64_t chunk = stack->inner_is_chunk ? stack->inner_block : 0;
	struct site site = host_site(recorder, stack->inner_allocator,
				     &(struct caller){ .pc = stack->inner_caller }, false);
	struct record_header header = { .call_type = chunk ? CALL_CHUNK : CALL_NESTED,
					.site = site.id };
	record_rarely(recorder, header,
		      (uint64_t[]){ 0, chunk ? 0 : stack->inner_block, stack->inner_size, chunk },
		      4);
	stack->inner_block = 0;
}

static void flush_inner_block(struct recorder *recorder)
{
	if (recorder->stack.inner_block)
		write_inner_block(recorder);
}

// A pool's free may give back the chunk that begins where its block does.
static bool repeats_outermost(const struct call_stack *stack, const struct active_call *call)
{
	const struct active_call *outermost = &stack->calls[0];
	return call->pointer == outermost->pointer &&
	       !(outermost->hook.family == FAMILY_POOL && outermost->hook.kind == KIND_FREE &&
		 call->hook.family != FAMILY_POOL);
}

HOT void write_release(struct recorder *recorder, const struct active_call *call,
		       enum call_type type, const uint64_t registers[GPR_COUNT])
{
	struct caller caller = { call->return_address, call->stack_pointer + 8, registers };
	bool full_stack = type == CALL_OUTERMOST && call->pointer &&
			  (looks_wrong(recorder, call->pointer, call->hook.family) ||
			   recorder->walks_every_free || affords_whole_stack(recorder, call));
	struct site site = host_site(recorder, call->hook.allocator, &caller, full_stack);
	if (type == CALL_OUTERMOST)
		recorder->outermost_site = site.id;
	write_call(recorder, (struct record_header){ .call_type = type, .site = site.id }, 1,
		   call->pointer, 0, 0, 0);
}

// The call is about to free or resize its pointer.
static void release(struct recorder *recorder, struct active_call *call,
		    const uint64_t registers[GPR_COUNT])
{
	struct call_stack *stack = &recorder->stack;
	bool nested = stack->depth > 0, frees = call->hook.kind == KIND_FREE;
	if (nested && (!call->pointer || repeats_outermost(stack, call) ||
		       stack->calls[0].hook.role == ROLE_INTERNAL))
		return;
	if (nested && call->pointer == stack->inner_block) {
		stack->inner_block = 0;
		return;
	}
	call->resized = host_block_ends(recorder, call);
	if (nested || frees || host_is_threaded(recorder))
		write_release(recorder, call,
			      nested  ? CALL_NESTED
			      : frees ? CALL_OUTERMOST
				      : CALL_RESIZING,
			      registers);
}

static __attribute__((cold, noinline)) void write_arena_change(struct recorder *recorder,
							       const struct active_call *call,
							       struct arena_change change,
							       const uint64_t registers[GPR_COUNT])
{
	struct caller caller = { call->return_address, call->stack_pointer + 8, registers };
	// The stack of a call that frees blocks is that of their free.
	bool full_stack = change.operation == ARENA_RESET || change.operation == ARENA_DESTROYED;
	struct site site = host_site(recorder, call->hook.allocator, &caller, full_stack);
	record_rarely(recorder, (struct record_header){ .call_type = CALL_ARENA, .site = site.id },
		      (uint64_t[]){ 0, 0, change.operation, change.handle }, 4);
}

// Releases all of the list but its first block. A list that loops is followed for about two turns.
static void release_chain(struct recorder *recorder, struct active_call *call,
			  const uint64_t registers[GPR_COUNT])
{
	uint64_t first = call->pointer, landmark = first;
	for (uint64_t count = 1; call->pointer; count++) {
		call->pointer = host_peek(recorder, call->pointer + call->arguments[1]);
		if (!call->pointer || call->pointer == landmark)
			break;
		release(recorder, call, registers);
		landmark = count & (count - 1) ? landmark : call->pointer;
	}
	call->pointer = first;
}

static __attribute__((cold, noinline)) void
begin_form(struct recorder *recorder, struct active_call *call, const uint64_t registers[GPR_COUNT])
{
	save_arguments(call, registers);
	read_arguments(call, call->arguments[0], call->arguments[1], call->arguments[2]);
	if (form_of(call) == FORM_BY_REFERENCE && call->pointer)
		call->pointer = host_peek(recorder, call->pointer);
	if (form_of(call) == FORM_CHAIN)
		release_chain(recorder, call, registers);
	// A program's operator new may choose an arena for the block that it passes on.
	const struct hook *outermost = &recorder->stack.calls[0].hook;
	struct arena_change change = arena_change_at_entry(call, registers[GPR_RDI]);
	bool counts = !recorder->stack.depth ||
		      (change.operation == ARENA_CHOSEN && outermost->role == ROLE_ALLOCATOR &&
		       !outermost->form && outermost->kind != KIND_FREE);
	if (counts && change.operation != ARENA_UNCHANGED && change.handle)
		write_arena_change(recorder, call, change, registers);
}

HOT void begin_call(struct recorder *recorder, struct active_call *call, const struct hook *hook,
		    const uint64_t registers[GPR_COUNT])
{
	call->hook = *hook;
	call->stack_pointer = registers[GPR_RSP];
	call->return_address = host_peek(recorder, call->stack_pointer);
}

static __attribute__((noinline)) void enter_any_call(struct recorder *recorder,
						     const struct hook *hook,
						     const uint64_t registers[GPR_COUNT])
{
	struct call_stack *stack = &recorder->stack;
	if (stack->depth >= MAX_CALL_NESTING)
		return;
	struct active_call *call = &stack->calls[stack->depth];
	begin_call(recorder, call, hook, registers);
	call->pointer = 0;
	if (hook->role == ROLE_ALLOCATOR) {
		if (__builtin_expect(hook->form, 0))
			begin_form(recorder, call, registers);
		else
			read_arguments(call, registers[GPR_RDI], registers[GPR_RSI],
				       registers[GPR_RDX]);
		if (call->pointer && hook->kind != KIND_FREE)
			call->kept = bytes_to_keep(recorder, call);
		if (call->pointer || hook->kind == KIND_FREE)
			release(recorder, call, registers);
	}
	// The return of a nested call matters only for a result that its caller may keep.
	if (stack->depth == 0 || (hook->role == ROLE_ALLOCATOR && hook->kind != KIND_FREE &&
				  call->stack_pointer != call[-1].stack_pointer))
		stack->depth++;
}

HOT bool is_plain(const struct hook *hook, enum allocator_kind kind)
{
	return hook->kind == kind && hook->role == ROLE_ALLOCATOR && hook->form == FORM_PLAIN;
}

// Returns a copy of such a hook, in which the compiler can see the constants.
HOT struct hook plain_hook(const struct hook *hook, enum allocator_kind kind)
{
	return (struct hook){ .allocator = hook->allocator,
			      .role = ROLE_ALLOCATOR,
			      .kind = kind,
			      .family = hook->family,
			      .contents = hook->contents };
}

// The commonest calls get code of their own, in which most decisions have been made. The entry of a
// plain malloc seldom gets here at all: see trampolines.S.
INLINED_IN_AGENT void record_entry(struct recorder *recorder, const struct hook *hook,
				   const uint64_t registers[GPR_COUNT])
{
	if (recorder->stack.depth || !is_plain(hook, KIND_FREE)) {
		enter_any_call(recorder, hook, registers);
		return;
	}
	// The allocator is about to read the block's header, and our work can hide that wait.
	prefetch_to_write(registers[GPR_RDI] - 8);
	struct active_call *call = &recorder->stack.calls[0];
	begin_call(recorder, call, hook, registers);
	call->pointer = registers[GPR_RDI];
	call->size = call->detail = 0;
	const struct active_call known = { plain_hook(hook, KIND_FREE), call->stack_pointer,
					   call->return_address, .pointer = call->pointer };
	host_block_ends(recorder, call);
	write_release(recorder, &known, CALL_OUTERMOST, registers);
	recorder->stack.depth = 1;
}

HOT void finish_outermost(struct recorder *recorder, const struct active_call *call,
			  uint64_t result, const struct caller *caller, bool full_stack)
{
	bool pooled = call->hook.family == FAMILY_POOL;
	struct site site = host_site(recorder, call->hook.allocator, caller, full_stack);
	struct record_header header = { .call_type = CALL_OUTERMOST, .site = site.id };
	recorder->outermost_site = site.id;
	if (call->pointer | call->detail) {
		write_call(recorder, header, 4, call->pointer, result, call->size, call->detail);
	} else {
		header.type = RECORD_ALLOCATION;
		write_call(recorder, header, 2, result, call->size, 0, 0);
	}
	if (result) {
		*recent_entry(recorder, result) = result | (uint64_t)call->hook.family
								   << STATE_SHIFT;
		host_block_begins(recorder, result, call->size, site, pooled);
	} else if (call->pointer && call->size && call->resized.size) {
		host_block_begins(recorder, call->pointer, call->resized.size,
				  (struct site){ call->resized.site, true }, pooled);
	}
}

// Sets *ret_block, which is the call's result so far. Returns false if the call asked for no block.
static __attribute__((cold, noinline)) bool finish_form(struct recorder *recorder,
							struct active_call *call,
							const uint64_t registers[GPR_COUNT],
							bool returned, uint64_t *ret_block)
{
	bool is_outermost = !recorder->stack.depth;
	struct arena_change change = { ARENA_UNCHANGED, 0 };
	if (call->hook.kind != KIND_ARENA &&
	    (!returned || read_result(recorder, call, registers, ret_block)))
		return true;
	if (returned)
		change = arena_change_at_return(recorder, call, *ret_block);
	flush_inner_block(recorder);
	bool has_chosen = (call->hook.form & FORM_IN_ARENA) == FORM_IN_ARENA;
	if (is_outermost && (change.operation == ARENA_UNCHANGED ? has_chosen : change.handle != 0))
		write_arena_change(recorder, call, change, registers);
	return false;
}

// The first block that is cut from a chunk may begin where the chunk does. A mere wrapper can be
// named as a pool too, and may round sizes up.
HOT bool passes_on(const struct call_stack *stack, const struct active_call *call, uint64_t result)
{
	if (result != stack->inner_block)
		return false;
	if (call->hook.family == FAMILY_POOL && !call->pointer)
		return stack->inner_size < 2 * call->size + LARGEST_ROUNDING;
	return !stack->inner_is_chunk || stack->inner_size <= call->size;
}

// The call has been taken off the stack, which leaves `depth` others.
HOT void finish_allocation(struct recorder *recorder, const struct active_call *call,
			   uint32_t depth, uint64_t result, const uint64_t registers[GPR_COUNT],
			   bool returned)
{
	struct call_stack *stack = &recorder->stack;
	prefetch_to_write(result + call->size - 1);
	if (passes_on(stack, call, result))
		stack->inner_block = 0;
	flush_inner_block(recorder);
	struct caller caller = { call->return_address, call->stack_pointer + 8, registers };
	if (depth == 0) {
		finish_outermost(recorder, call, result, &caller, returned);
	} else if (result) {
		stack->inner_caller = call->return_address;
		stack->inner_allocator = call->hook.allocator;
		stack->inner_block = result;
		stack->inner_size = call->size;
		stack->inner_is_chunk = stack->calls[depth - 1].hook.form & FORM_CARVES;
	}
	if (result)
		clear_stale_pointers(recorder, call, result);
}

static __attribute__((noinline)) void
finish_call(struct recorder *recorder, const uint64_t registers[GPR_COUNT], bool returned)
{
	struct call_stack *stack = &recorder->stack;
	struct active_call *call = &stack->calls[--stack->depth];
	if (call->hook.role != ROLE_ALLOCATOR || call->hook.kind == KIND_FREE) {
		flush_inner_block(recorder);
		return;
	}
	uint64_t result = returned ? registers[GPR_RAX] : 0;
	if (returned && call->hook.kind == KIND_POSIX_MEMALIGN)
		result = (uint32_t)result ? 0 : host_peek(recorder, call->result_address);
	if (__builtin_expect(call->hook.form, 0)) {
		uint64_t block = result;
		if (!finish_form(recorder, call, registers, returned, &block))
			return;
		result = block;
	}
	finish_allocation(recorder, call, stack->depth, result, registers, returned);
}

__attribute__((noinline)) void record_transfer(struct recorder *recorder, uint64_t pc,
					       const uint64_t registers[GPR_COUNT])
{
	struct call_stack *stack = &recorder->stack;
	while (stack->depth && registers[GPR_RSP] > stack->calls[stack->depth - 1].stack_pointer)
		finish_call(recorder, registers,
			    pc == stack->calls[stack->depth - 1].return_address);
}

// Returns false unless a plain malloc, inside `depth` other calls, has just returned a block.
HOT bool finish_plain_malloc(struct recorder *recorder, uint32_t depth, uint64_t pc,
			     const uint64_t registers[GPR_COUNT])
{
	const struct active_call *call = &recorder->stack.calls[depth];
	if (pc != call->return_address || registers[GPR_RSP] != call->stack_pointer + 8 ||
	    !is_plain(&call->hook, KIND_MALLOC) || call->hook.family == FAMILY_POOL ||
	    !registers[GPR_RAX])
		return false;
	const struct active_call known = { plain_hook(&call->hook, KIND_MALLOC),
					   call->stack_pointer, pc, .size = call->size };
	recorder->stack.depth = depth;
	finish_allocation(recorder, &known, depth, registers[GPR_RAX], registers, true);
	return true;
}

INLINED_IN_AGENT void record_return(struct recorder *recorder, uint64_t pc,
				    const uint64_t registers[GPR_COUNT])
{
	uint32_t depth = recorder->stack.depth;
	if (depth == 1 ? !finish_plain_malloc(recorder, 0, pc, registers)
		       : depth != 2 || !finish_plain_malloc(recorder, 1, pc, registers))
		record_transfer(recorder, pc, registers);
}

void record_abandoned(struct recorder *recorder, const uint64_t registers[GPR_COUNT])
{
	finish_call(recorder, registers, false);
}

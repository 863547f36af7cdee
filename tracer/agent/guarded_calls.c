// Changes allocator calls for --check-accesses: pads new blocks, moves resized ones, and frees the
// oldest block of the quarantine in the place of the one that was named.
//
// The innermost call that reaches a real allocator is the one changed, so that a program's own
// operator new sees what it would see untraced. At every instant the thread is in a call that would
// end rightly without the agent.
#include "tracer/agent/check.h"
#include "tracer/agent/recorder/call_forms.h"

// A changed call lies on the recorder's stack, above the call that the program made, so that its
// return is seen and a signal handler suspends it with the rest. Its `pointer` is the old block,
// and its `detail` the struct cached_hook.
enum { KIND_PADDING = KIND_COUNT, KIND_MOVING, KIND_RELEASING };

// A call that has work left after it gets this frame. Its return address is one of the two
// routines below, which do that work if the supervisor has died meanwhile.
struct sequel_frame {
	uint64_t return_address;
	uint64_t value; // Where to copy from, or the result to return.
	uint64_t copied;
	uint64_t terminates; // It is 1 if a NUL follows the copy.
};

extern const char after_move[] __attribute__((visibility("hidden")));
extern const char after_release[] __attribute__((visibility("hidden")));
__asm__(".text\n"
	"after_move:\n"
	"	pop %rsi; pop %rcx; pop %rdx\n"
	"	test %rax, %rax; jz 1f\n"
	"	mov %rax, %rdi; rep movsb\n"
	"	test %edx, %edx; jz 1f\n"
	"	movb $0, (%rdi)\n"
	"1:	ret\n"
	"after_release:\n"
	"	pop %rax; pop %rdx; pop %rdx\n"
	"	ret\n");

// The allocator is left to refuse a size of this or more.
#define HOPELESS_SIZE (UINT64_C(1) << 47)

HOT uint64_t *argument(struct agent_thread *thread, const struct hook *hook, unsigned index)
{
	static const uint8_t registers[] = { GPR_RDI, GPR_RSI, GPR_RDX, GPR_RCX };
	return &thread->registers[registers[index + !!(hook->form & FORM_SKIPS_FIRST)]];
}

HOT bool is_changed(const struct active_call *call)
{
	return call->hook.kind >= KIND_PADDING;
}

HOT bool may_change_call(const struct call_stack *stack)
{
	for (uint32_t i = 1; i < stack->depth; i++) {
		if (is_changed(&stack->calls[i]))
			return false;
	}
	return stack->depth < MAX_CALL_NESTING;
}

HOT struct active_call *push_call(struct agent_thread *thread, const struct cached_hook *cached,
				  unsigned kind)
{
	struct active_call *call = &thread->recorder.stack.calls[thread->recorder.stack.depth++];
	call->hook = (struct hook){ cached->hook.address, NO_ID, ROLE_INTERNAL, .kind = kind };
	call->stack_pointer = thread->registers[GPR_RSP];
	call->detail = (uintptr_t)cached;
	return call;
}

static void push_frame(struct agent_thread *thread, struct sequel_frame frame)
{
	thread->registers[GPR_RSP] -= sizeof(frame);
	*(struct sequel_frame *)pointer_to(thread->registers[GPR_RSP]) = frame;
}

// The thread has returned into the frame's routine. This leaves it at the program's own return,
// and no pointer behind that could hide a leak.
static struct sequel_frame pop_frame(struct agent_thread *thread)
{
	struct sequel_frame *at = pointer_to(thread->registers[GPR_RSP] - 8), frame = *at;
	at->value = 0;
	thread->registers[GPR_RSP] = (uintptr_t)(at + 1);
	return frame;
}

static unsigned run(struct agent_thread *thread, uint64_t function)
{
	unsigned how = go_to(thread, tag_pc(function, CONTEXT_ENTERED));
	return agent.supervised ? how : go_native(thread, function);
}

HOT union stamp stamp_of(const struct agent_thread *thread, uint32_t site)
{
	union stamp stamp = { .site_plus_one = site + 1, thread->checks.id, agent.checks.forks };
	return stamp.site_plus_one == site + 1 && stamp.thread == thread->checks.id
		       ? stamp
		       : (union stamp){ 0 };
}

// A block is known by the site of the outermost call, unless that call is about something else.
HOT bool speaks_for_block(const struct hook *outermost, bool frees)
{
	return outermost->role == ROLE_ALLOCATOR && outermost->family != FAMILY_POOL &&
	       (outermost->kind == KIND_FREE) == frees;
}

// The thread's rsp is at the return address.
static COLD union stamp stamp_of_call(struct agent_thread *thread, const struct hook *hook)
{
	uint64_t top = thread->registers[GPR_RSP];
	struct caller caller = { peek(top), top + 8, thread->registers };
	return stamp_of(thread, host_site(&thread->recorder, hook->allocator, &caller, true).id);
}

static void stamp_with_outermost(struct agent_thread *thread)
{
	struct thread_checks *checks = &thread->checks;
	union stamp stamp = stamp_of(thread, thread->recorder.outermost_site);
	if (checks->unstamped_block)
		stamp_block(thread, checks->unstamped_block, stamp);
	if (checks->unstamped_release)
		checks->unstamped_release->release = stamp;
	checks->unstamped_block = 0;
	checks->unstamped_release = NULL;
}

static unsigned finish_return(struct agent_thread *thread, uint64_t pc)
{
	struct call_stack *stack = &thread->recorder.stack;
	// The end of an outermost free has nothing to record.
	if (stack->depth == 1 && stack->calls[0].hook.kind == KIND_FREE && !stack->inner_block &&
	    stack->calls[0].hook.family != FAMILY_POOL &&
	    thread->registers[GPR_RSP] > stack->calls[0].stack_pointer) {
		stack->depth = 0;
		return go_to_caller(thread, pc);
	}
	record_return(&thread->recorder, pc, thread->registers);
	if (!stack->depth)
		stamp_with_outermost(thread);
	return go_to_caller(thread, pc);
}

// Returns from the call without running it.
static unsigned answer(struct agent_thread *thread, uint64_t result)
{
	thread->registers[GPR_RAX] = result;
	thread->registers[GPR_RSP] += 8;
	return finish_return(thread, peek(thread->registers[GPR_RSP] - 8));
}

// The thread's rsp is at the return address. This returns the function that frees a block from the
// quarantine, with its call set up, or 0. Only `free` itself has no result to keep meanwhile.
static uint64_t begin_release(struct agent_thread *thread, const struct cached_hook *cached,
			      bool is_first)
{
	uint64_t free, block = leave_quarantine(thread, is_first, &free);
	if (!block)
		return 0;
	if (cached->hook.kind != KIND_FREE)
		push_frame(thread, (struct sequel_frame){ (uintptr_t)after_release,
							  .value = thread->registers[GPR_RAX] });
	thread->registers[GPR_RDI] = block;
	push_call(thread, cached, KIND_RELEASING);
	return free;
}

// It takes and returns what begin_release() does.
static uint64_t retire(struct agent_thread *thread, const struct cached_hook *cached,
		       struct freed_block *block)
{
	bool frees = cached->hook.kind == KIND_FREE;
	bool is_known = speaks_for_block(&thread->recorder.stack.calls[0].hook, frees);
	block->release =
		!is_known ? stamp_of_call(thread, &cached->hook)
			  : stamp_of(thread, frees ? thread->recorder.outermost_site : NO_ID);
	struct freed_block *freed = quarantine(thread, block, cached->guard.free);
	if (is_known && !frees)
		thread->checks.unstamped_release = freed;
	return begin_release(thread, cached, true);
}

static unsigned retire_and_answer(struct agent_thread *thread, const struct cached_hook *cached,
				  struct freed_block *block)
{
	thread->registers[GPR_RAX] = 0;
	uint64_t free = retire(thread, cached, block);
	return free ? run(thread, free) : answer(thread, 0);
}

// The recorder reports a bad free. The allocator is spared it, so that the program runs on.
static unsigned guard_free(struct agent_thread *thread, const struct cached_hook *cached)
{
	uint64_t pointer = *argument(thread, &cached->hook, 0);
	struct known_block known;
	if (find_block(thread, pointer, &known))
		return known.is_freed ? answer(thread, 0)
				      : retire_and_answer(thread, cached, &known.block);
	if (pointer && find_nearest_block(thread, pointer, &known) &&
	    pointer - known.block.address < known.block.size)
		return answer(thread, 0);
	return run(thread, cached->hook.address);
}

// Where each kind of function has its arguments, counted from 1.
static const struct signature {
	uint8_t size;
	uint8_t count;
	uint8_t alignment; // Only if the size may have to be a multiple of it.
	bool resizes;
} signatures[] = {
	[KIND_MALLOC] = { .size = 1 },
	[KIND_CALLOC] = { .size = 2, .count = 1 },
	[KIND_REALLOC] = { .size = 2, .resizes = true },
	[KIND_REALLOCARRAY] = { .size = 3, .count = 2, .resizes = true },
	[KIND_MEMALIGN] = { .size = 2, .alignment = 1 },
	[KIND_POSIX_MEMALIGN] = { .size = 3 },
	[KIND_ALIGNED_NEW] = { .size = 1 },
};

HOT uint64_t requested_size(struct agent_thread *thread, const struct cached_hook *cached)
{
	struct signature signature = signatures[cached->hook.kind];
	uint64_t size = *argument(thread, &cached->hook, signature.size - 1);
	if (signature.count &&
	    __builtin_mul_overflow(size, *argument(thread, &cached->hook, signature.count - 1),
				   &size))
		return HOPELESS_SIZE;
	return cached->guard.action == GUARD_PAGES && size < HOPELESS_SIZE
		       ? (size + HEAP_PAGE_SIZE - 1) & -HEAP_PAGE_SIZE
		       : size;
}

HOT void pad_request(struct agent_thread *thread, const struct hook *hook, uint64_t size)
{
	struct signature signature = signatures[hook->kind];
	uint64_t padded = padded_size(size);
	uint64_t alignment =
		signature.alignment ? *argument(thread, hook, signature.alignment - 1) : 0;
	if (alignment && alignment < HOPELESS_SIZE && size % alignment == 0)
		padded = (padded + alignment - 1) / alignment * alignment;
	*argument(thread, hook, signature.size - 1) = padded;
	if (signature.count)
		*argument(thread, hook, signature.count - 1) = 1;
}

// The block goes to the allocator as it is. One that is freed already is the program's risk.
static unsigned run_unchanged(struct agent_thread *thread, const struct cached_hook *cached)
{
	const struct hook *hook = &cached->hook;
	uint64_t pointer = *argument(thread, hook, 0);
	if ((hook->form & FORM_MASK) == FORM_BY_REFERENCE)
		pointer = peek(pointer);
	struct known_block known;
	if ((hook->kind == KIND_FREE || signatures[hook->kind].resizes) &&
	    find_block(thread, pointer, &known) && !known.is_freed)
		forget_block(thread, pointer);
	return run(thread, hook->address);
}

static COLD unsigned run_unpadded(struct agent_thread *thread, const struct cached_hook *cached)
{
	if (!agent.checks.has_unpadded_blocks)
		ask(thread, REQUEST_UNCHECKED, 0, 0);
	agent.checks.has_unpadded_blocks = true;
	return run_unchanged(thread, cached);
}

// The thread's rsp is at the return address.
static void take_block(struct agent_thread *thread, const struct cached_hook *cached,
		       uint64_t block, uint64_t size)
{
	if ((cached->hook.form & FORM_MASK) == FORM_SIZE_RETURNING)
		thread->registers[GPR_RDX] = size;
	begin_block(thread, block, size, cached->guard.front);
	if (speaks_for_block(&thread->recorder.stack.calls[0].hook, false))
		thread->checks.unstamped_block = block;
	else
		stamp_block(thread, block, stamp_of_call(thread, &cached->hook));
}

// jemalloc's rallocx() takes no null pointer. A block with a protected page is left to the
// allocator too, so that the program's handler gets the fault.
static bool can_move(const struct hook *hook, const struct freed_block *block)
{
	for (uint64_t page = (block->address + HEAP_PAGE_SIZE - 1) & -HEAP_PAGE_SIZE;
	     page + HEAP_PAGE_SIZE <= block->address + block->size; page += HEAP_PAGE_SIZE) {
		if (!is_readable(page))
			return false;
	}
	return (hook->form & FORM_MASK) != FORM_ARENA_FLAGS;
}

// The call is pushed only so that the hooks within it leave it alone.
static COLD unsigned let_fail(struct agent_thread *thread, const struct cached_hook *cached)
{
	const struct hook *hook = &cached->hook;
	if ((hook->form & FORM_MASK) == FORM_FREES_ON_FAILURE)
		return run_unchanged(thread, cached);
	if (signatures[hook->kind].resizes && (hook->form & FORM_MASK) != FORM_ARENA_FLAGS)
		*argument(thread, hook, 0) = 0;
	push_call(thread, cached, KIND_PADDING)->result_address = thread->registers[GPR_RDI];
	return run(thread, hook->address);
}

static unsigned guard_allocation(struct agent_thread *thread, const struct cached_hook *cached)
{
	const struct hook *hook = &cached->hook;
	uint64_t size = requested_size(thread, cached);
	uint64_t pointer = signatures[hook->kind].resizes ? *argument(thread, hook, 0) : 0;
	struct known_block old;
	bool moves = pointer && find_block(thread, pointer, &old);
	if (size >= HOPELESS_SIZE)
		return let_fail(thread, cached);
	if (pointer && !moves && !size)
		return run(thread, hook->address);
	uint64_t reused = hook->address == cached->guard.malloc
				  ? take_reusable_block(thread, size, cached->guard.free)
				  : 0;
	if (reused) {
		take_block(thread, cached, reused, size);
		return answer(thread, reused);
	}
	if (moves && !size && cached->guard.frees_empty)
		return old.is_freed ? answer(thread, 0)
				    : retire_and_answer(thread, cached, &old.block);
	pad_request(thread, hook, size);
	if (moves && !can_move(hook, &old.block)) {
		forget_block(thread, pointer);
		moves = false;
	}
	if (moves) {
		*argument(thread, hook, 0) = 0;
		push_frame(thread, (struct sequel_frame){ (uintptr_t)after_move, pointer,
							  .copied = size < old.block.size
									    ? size
									    : old.block.size });
	}
	struct active_call *call = push_call(thread, cached, moves ? KIND_MOVING : KIND_PADDING);
	call->size = size;
	call->pointer = pointer;
	call->result_address = thread->registers[GPR_RDI];
	return run(thread, hook->address);
}

// An allocator's own strdup() calls nothing that could be padded.
static COLD unsigned guard_string(struct agent_thread *thread, const struct cached_hook *cached)
{
	uint64_t string = thread->registers[GPR_RDI];
	uint64_t limit =
		cached->guard.action == GUARD_STRING_N ? thread->registers[GPR_RSI] : UINT64_MAX;
	if (!string)
		return run(thread, cached->hook.address);
	uint64_t length = search_length(string, limit, 1, 0, 0);
	check_range(thread, &(struct checked_place){ cached->hook.address, .call = "strdup" },
		    string, length, false);
	length -= length && !peek_byte(&thread->recorder, string + length - 1);
	push_frame(thread, (struct sequel_frame){ (uintptr_t)after_move, string, length, true });
	push_call(thread, cached, KIND_MOVING)->size = length + 1;
	thread->registers[GPR_RDI] = padded_size(length + 1);
	return run(thread, cached->guard.malloc);
}

// These functions would tell of the padding, or give it away.
static COLD unsigned guard_size(struct agent_thread *thread, const struct cached_hook *cached)
{
	uint64_t first = thread->registers[GPR_RDI];
	struct known_block known;
	if (cached->guard.action == GUARD_GOOD_SIZE && first && first < HOPELESS_SIZE)
		return answer(thread, first);
	if (cached->guard.action == GUARD_GOOD_SIZE || !find_block(thread, first, &known))
		return run(thread, cached->hook.address);
	if (cached->guard.action == GUARD_EXPAND)
		return answer(thread, thread->registers[GPR_RSI] <= known.block.size ? first : 0);
	return answer(thread, known.block.size);
}

// Blocks of a chosen arena may end with it, so none of them may wait in the quarantine.
static COLD bool chooses_arena(struct agent_thread *thread, const struct hook *hook)
{
	struct active_call call = { .hook = *hook };
	save_arguments(&call, thread->registers);
	struct arena_change change = arena_change_at_entry(&call, thread->registers[GPR_RDI]);
	if (change.operation == ARENA_UNCHANGED)
		change = arena_change_at_return(&thread->recorder, &call, 0);
	agent.checks.stops_padding |= change.operation == ARENA_MADE_DEFAULT;
	return change.operation == ARENA_CHOSEN && change.handle;
}

unsigned guard_entry(struct agent_thread *thread, const struct cached_hook *cached)
{
	const struct hook *hook = &cached->hook;
	enum guard_action action = cached->guard.action;
	if (action == GUARD_NONE)
		return run(thread, hook->address);
	bool has_arena = hook->form && chooses_arena(thread, hook);
	if (hook->kind == KIND_ARENA)
		return run(thread, hook->address);
	if (!may_change_call(&thread->recorder.stack))
		return action >= GUARD_USABLE_SIZE ? run(thread, hook->address)
						   : run_unchanged(thread, cached);
	if (action >= GUARD_USABLE_SIZE)
		return guard_size(thread, cached);
	if (hook->kind == KIND_FREE)
		return guard_free(thread, cached);
	if (action == GUARD_UNPADDED || has_arena || agent.checks.stops_padding)
		return run_unpadded(thread, cached);
	return action >= GUARD_STRING ? guard_string(thread, cached)
				      : guard_allocation(thread, cached);
}

static void copy_to_block(uint64_t block, struct sequel_frame frame)
{
	__asm__ volatile("rep movsb"
			 : "+D"(block), "+S"(frame.value), "+c"(frame.copied)
			 :
			 : "memory");
	if (frame.terminates)
		*(char *)pointer_to(block) = '\0';
}

// It takes and returns what begin_release() does.
static uint64_t finish_move(struct agent_thread *thread, const struct cached_hook *cached,
			    struct sequel_frame frame, uint64_t size)
{
	uint64_t block = thread->registers[GPR_RAX];
	if (block) {
		copy_to_block(block, frame);
		take_block(thread, cached, block, size);
	}
	struct known_block old;
	bool ends_old = block ? !frame.terminates
			      : (cached->hook.form & FORM_MASK) == FORM_FREES_ON_FAILURE;
	return ends_old && find_block(thread, frame.value, &old) && !old.is_freed
		       ? retire(thread, cached, &old.block)
		       : 0;
}

// Returns what begin_release() does. Without a function to run, *pc is the program's own.
HOT uint64_t finish_changed_call(struct agent_thread *thread, uint64_t *pc)
{
	struct call_stack *stack = &thread->recorder.stack;
	uint64_t *registers = thread->registers, next = 0;
	const struct active_call *call = &stack->calls[stack->depth - !!stack->depth];
	if (!stack->depth || !is_changed(call) || registers[GPR_RSP] != call->stack_pointer + 8)
		return 0;
	stack->depth--;
	const struct cached_hook *cached = pointer_to(call->detail);
	struct sequel_frame frame = { 0 };
	if (*pc == (uintptr_t)after_move || *pc == (uintptr_t)after_release)
		frame = pop_frame(thread);
	else
		registers[GPR_RSP] -= 8;
	if (call->hook.kind == KIND_RELEASING) {
		registers[GPR_RAX] = frame.value;
		next = begin_release(thread, cached, false);
	} else if (call->hook.kind == KIND_MOVING) {
		next = finish_move(thread, cached, frame, call->size);
	} else {
		uint64_t block = registers[GPR_RAX];
		if (cached->hook.kind == KIND_POSIX_MEMALIGN)
			block = (uint32_t)block ? 0 : peek(call->result_address);
		if (block)
			take_block(thread, cached, block, call->size);
	}
	if (!next) {
		*pc = peek(registers[GPR_RSP]);
		registers[GPR_RSP] += 8;
	}
	return next;
}

unsigned guard_return(struct agent_thread *thread, uint64_t pc)
{
	uint64_t next = finish_changed_call(thread, &pc);
	return next ? run(thread, next) : finish_return(thread, pc);
}

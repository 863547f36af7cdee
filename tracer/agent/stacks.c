// Walks the program's stack by the unwind rules that the supervisor gives, and numbers the sites.
//
// A site is known by a 64-bit hash of its frames alone, so the target stores no stacks.
//
// Each step of a walk waits for the one before. So a walk leaves its shape behind: which words of
// the stack decided it. The next call from that depth reads those words all at once, and if they
// are what some earlier walk saw there, the site is that walk's.
#include "tracer/agent/agent.h"
#include "unwind/unwind_rule.h"

static COLD uint64_t fetch_rule(struct agent_thread *thread, uint64_t key, bool is_guess)
{
	union packed_rule unknown = { .rule.frame = NOT_CODE };
	if (key < HEAP_PAGE_SIZE)
		return unknown.word;
	lock();
	uint64_t word = table_find(&agent.unwind_rules, key);
	unlock();
	if (word)
		return word;
	word = ask(thread, REQUEST_UNWIND_RULE, key, is_guess);
	if (!word)
		return unknown.word;
	lock();
	table_add(thread, &agent.unwind_rules, key, word);
	unlock();
	return word;
}

HOT struct agent_rule rule_for(struct agent_thread *thread, uint64_t key, bool is_guess)
{
	uint64_t word = table_find(&agent.unwind_rules, key);
	if (__builtin_expect(!word, false))
		word = fetch_rule(thread, key, is_guess);
	return (union packed_rule){ word }.rule;
}

HOT bool read_word(uint64_t address, uint64_t *ret, void *context)
{
	(void)context;
	*ret = peek(address);
	return true;
}

// `stack` has its hash of no frames yet, and the supervisor has written them.
static COLD void take_unwound(struct stack *stack, uint64_t word)
{
	union packed_unwound answer = { word };
	stack->depth = answer.unwound.depth;
	stack->truncated = answer.unwound.truncated;
	stack->watched = answer.unwound.watched;
	for (uint32_t i = 0; i < stack->depth; i++)
		stack->hash = stack_hash_step(stack->hash, stack->frames[i]);
}

// This is a shape whose walk is under way. With a key of 0 it is of no use.
struct shape_draft {
	struct shape shape;
	uint32_t count;
};

HOT void add_to_shape(struct stack_memo *memo, struct shape_draft *draft, uint64_t offset)
{
	if (offset % 8 || offset / 8 > UINT16_MAX || draft->count == MAX_SHAPE_WORDS)
		draft->shape.key = 0;
	else
		memo->words[draft->shape.start + draft->count++] = offset / 8;
}

HOT struct shape finish_shape(struct stack_memo *memo, struct shape_draft draft)
{
	uint16_t *words = &memo->words[draft.shape.start];
	for (; draft.count % SHAPE_GROUP; draft.count++)
		words[draft.count] = words[draft.count - 1];
	uint64_t seed = draft.shape.uses_rbp;
	for (uint32_t i = 0; i < draft.count; i += SHAPE_GROUP) {
		uint64_t group;
		__builtin_memcpy(&group, &words[i], sizeof(group));
		seed = stack_hash_step(seed, group);
	}
	draft.shape.seed = seed;
	draft.shape.groups = draft.count / SHAPE_GROUP;
	return draft.shape;
}

HOT void walk(struct agent_thread *thread, const struct caller *caller, struct stack *stack,
	      struct shape_draft *draft)
{
	struct unwind_frame frame = { caller->pc, caller->stack_pointer,
				      caller->registers[GPR_RBP] };
	uint64_t hash = stack->hash, exact = 0, rbp_source = 0;
	enum unwind_step step = STEP_CALLER;
	bool is_guess = false;
	while (step == STEP_CALLER && stack->depth < agent.settings.depth) {
		struct agent_rule known = rule_for(thread, frame.pc | exact, is_guess);
		is_guess |= known.kind == UNWIND_GUESS;
		if (known.frame == NOT_CODE)
			break;
		thread->frames[stack->depth++] = known.frame;
		hash = stack_hash_step(hash, known.frame);
		stack->watched |= known.watched;
		exact = known.kind == UNWIND_SIGNAL ? EXACT_FRAME : 0;
		if (known.kind == UNWIND_RBP || known.kind == UNWIND_GUESS) {
			draft->shape.uses_rbp |= !rbp_source;
			if (rbp_source)
				add_to_shape(&thread->memo, draft,
					     rbp_source - caller->stack_pointer);
		} else if (known.kind != UNWIND_RSP && known.kind != UNWIND_OUTERMOST) {
			draft->shape.key = 0;
		}
		struct unwind_rule rule = { known.cfa_offset, (int16_t)(known.rbp_words * 8),
					    known.kind };
		uint64_t callee_rsp = frame.rsp;
		step = unwind_step(rule, &frame, read_word, NULL);
		if (frame.rsp != callee_rsp)
			add_to_shape(&thread->memo, draft, frame.rsp - 8 - caller->stack_pointer);
		if (rule.rbp_offset || known.kind == UNWIND_GUESS)
			rbp_source =
				frame.rsp + (known.kind == UNWIND_GUESS ? -16 : rule.rbp_offset);
	}
	if (step == STEP_COMPLEX) {
		take_unwound(stack, ask(thread, REQUEST_UNWIND, caller->pc, caller->stack_pointer));
		return;
	}
	stack->truncated = step != STEP_COMPLETE;
	stack->hash = hash;
}

// The record goes out before other threads can find the id, so it precedes every use.
static COLD uint64_t define_site(struct agent_thread *thread, uint64_t key, uint32_t allocator,
				 const struct stack *stack)
{
	lock();
	uint64_t id_plus_one = table_find(&agent.sites, key);
	if (!id_plus_one) {
		id_plus_one = ++agent.generation.site_count;
		record_site(&thread->recorder, id_plus_one - 1, allocator, stack);
		table_add(thread, &agent.sites, key, id_plus_one);
	}
	unlock();
	return id_plus_one;
}

HOT uint64_t site_key(const struct stack *stack)
{
	return (stack->hash + stack->truncated) | UINT64_C(1) << 63;
}

static struct site site_of(struct agent_thread *thread, uint32_t allocator,
			   const struct stack *stack)
{
	uint64_t key = site_key(stack);
	uint64_t id_plus_one = table_find(&agent.sites, key);
	if (!id_plus_one)
		id_plus_one = define_site(thread, key, allocator, stack);
	return (struct site){ id_plus_one - 1, stack->watched || agent.settings.watches_all };
}

static struct stack empty_stack(struct agent_thread *thread, uint32_t allocator)
{
	return (struct stack){ .frames = thread->frames,
			       .hash = agent.generation.seed + ((uint64_t)allocator << 32) };
}

// libunwind also unwinds a process's first, second, fourth, eighth... new stack. Returns false if
// it disagrees with the walk; `stack` is then libunwind's.
static COLD bool check_new_stack(struct agent_thread *thread, uint32_t allocator,
				 const struct caller *caller, struct stack *stack)
{
	uint32_t count = __atomic_add_fetch(&agent.generation.new_stack_count, 1, __ATOMIC_RELAXED);
	if (count & (count - 1))
		return true;
	if (stack->depth < agent.settings.depth)
		thread->frames[stack->depth] = UINT32_MAX; // This is NO_ID.
	uint64_t answer = ask(thread, REQUEST_CHECK_WALK, caller->pc, caller->stack_pointer);
	if (!answer)
		return true;
	*stack = empty_stack(thread, allocator);
	take_unwound(stack, answer);
	return false;
}

// Returns NULL if the stack is not known.
HOT const struct site *known_site(const struct stack_memo *memo, uint64_t hash)
{
	const struct known_stack *pair = memo->stacks[hash % LENGTH_OF(memo->stacks)];
	if (__builtin_expect(pair[0].hash == hash, true))
		return &pair[0].site;
	return pair[1].hash == hash ? &pair[1].site : NULL;
}

static struct site remember_stack(struct stack_memo *memo, uint64_t hash, struct site site)
{
	struct known_stack *pair = memo->stacks[hash % LENGTH_OF(memo->stacks)];
	pair[1] = pair[0];
	pair[0] = (struct known_stack){ hash, site };
	return site;
}

// Within a group the products are independent, so only one step of the hash waits for the last.
HOT uint64_t hash_by_shape(const struct stack_memo *memo, const struct shape *shape,
			   const struct caller *caller)
{
	static const uint64_t FACTORS[SHAPE_GROUP - 1] = { 0xbf58476d1ce4e5b9, 0x94d049bb133111eb,
							   0xd6e8feb86659fd93 };
	uint64_t hash = stack_hash_step(shape->key + ((uint64_t)shape->seed << 32),
					shape->uses_rbp ? caller->registers[GPR_RBP] : 0);
	const uint16_t *offsets = &memo->words[shape->start];
	for (unsigned left = shape->groups; left; left--, offsets += SHAPE_GROUP) {
		uint64_t sum = peek(caller->stack_pointer + UINT64_C(8) * offsets[0]);
#pragma GCC unroll 4
		for (unsigned i = 1; i < SHAPE_GROUP; i++) {
			uint64_t word = peek(caller->stack_pointer + UINT64_C(8) * offsets[i]);
			// Left to itself, gcc spends an instruction and a register on each factor.
			__asm__("imul %1, %0" : "+r"(word) : "m"(FACTORS[i - 1]) : "cc");
			sum += word;
		}
		hash = stack_hash_step(hash, sum);
	}
	return hash;
}

// `shapes` are the two most recent for their key.
static struct site walk_and_remember(struct agent_thread *thread, uint32_t allocator,
				     const struct caller *caller, struct shape shapes[2],
				     uint64_t key)
{
	struct stack_memo *memo = &thread->memo;
	struct stack stack = empty_stack(thread, allocator);
	if (memo->words_used > LENGTH_OF(memo->words) - MAX_SHAPE_WORDS) {
		memo->words_used = 0;
		for (size_t i = 0; i < LENGTH_OF(memo->shapes); i++)
			*(volatile uint64_t *)&memo->shapes[i][0].key =
				*(volatile uint64_t *)&memo->shapes[i][1].key = 0;
	}
	struct shape_draft draft = { .shape = { .key = key, .start = memo->words_used } };
	walk(thread, caller, &stack, &draft);
	if (!table_find(&agent.sites, site_key(&stack)) &&
	    !check_new_stack(thread, allocator, caller, &stack))
		draft.shape.key = 0;
	struct site site = site_of(thread, allocator, &stack);
	if (!draft.shape.key)
		return site;
	struct shape shape = finish_shape(memo, draft);
	remember_stack(memo, hash_by_shape(memo, &shape, caller), site);
	if (shapes[0].key != key || shapes[0].seed != shape.seed) {
		shapes[1] = shapes[0];
		shapes[0] = shape;
		memo->words_used += shape.groups * SHAPE_GROUP;
	}
	return site;
}

// Returns NULL unless the stack has this shape and has been seen.
HOT const struct site *site_by_shape(const struct stack_memo *memo, const struct shape *shape,
				     const struct caller *caller, uint64_t key)
{
	return shape->key == key ? known_site(memo, hash_by_shape(memo, shape, caller)) : NULL;
}

// The caller comes in parts, so that the usual path need not store it.
static __attribute__((noinline)) struct site
site_of_other_shape(struct agent_thread *thread, uint32_t allocator, uint64_t pc,
		    uint64_t stack_pointer, const uint64_t *registers, uint64_t key)
{
	const struct caller caller = { pc, stack_pointer, registers };
	struct shape *shapes = thread->memo.shapes[key % LENGTH_OF(thread->memo.shapes)];
	const struct site *site = site_by_shape(&thread->memo, &shapes[1], &caller, key);
	return site ? *site : walk_and_remember(thread, allocator, &caller, shapes, key);
}

static __attribute__((noinline)) struct site
site_of_caller(struct agent_thread *thread, uint32_t allocator, uint64_t pc, uint64_t key)
{
	struct stack stack = empty_stack(thread, allocator);
	thread->frames[0] = rule_for(thread, pc, false).frame;
	stack.depth = thread->frames[0] != NOT_CODE;
	stack.hash = stack_hash_step(~stack.hash, thread->frames[0]);
	return remember_stack(&thread->memo, key, site_of(thread, allocator, &stack));
}

INLINED_IN_AGENT struct site host_site(struct recorder *recorder, uint32_t allocator,
				       const struct caller *caller, bool full_stack)
{
	struct agent_thread *thread = thread_of(recorder);
	const struct stack_memo *memo = &thread->memo;
	uint64_t key = stack_hash_step(agent.memo_seed + ((uint64_t)allocator << 48), caller->pc);
	if (!full_stack) {
		const struct site *site = known_site(memo, key);
		return __builtin_expect(site != NULL, true)
			       ? *site
			       : site_of_caller(thread, allocator, caller->pc, key);
	}
	key = stack_hash_step(key, caller->stack_pointer);
	const struct site *site =
		site_by_shape(memo, memo->shapes[key % LENGTH_OF(memo->shapes)], caller, key);
	return __builtin_expect(site != NULL, true)
		       ? *site
		       : site_of_other_shape(thread, allocator, caller->pc, caller->stack_pointer,
					     caller->registers, key);
}

bool host_is_threaded(const struct recorder *recorder)
{
	(void)recorder;
	return agent.threaded;
}

uint64_t host_peek(struct recorder *recorder, uint64_t address)
{
	(void)recorder;
	return peek(address);
}

uint64_t *host_borrow_words(struct recorder *recorder, uint64_t address, uint64_t count)
{
	(void)recorder, (void)count;
	return pointer_to(address);
}

void host_return_words(struct recorder *recorder, uint64_t address, uint64_t count)
{
	(void)recorder, (void)address, (void)count;
}

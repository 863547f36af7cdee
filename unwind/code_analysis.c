// Runs code symbolically, tracking only rsp and rbp: from the frame's pc to a return or, in a
// function that never returns, from its likely start to the pc.
//
// Neither function boundaries nor calls that never return are known. The ABI makes up for both:
// rsp is a multiple of 16 at a call and 8 off at an entry, so a path that strays into the next
// function, or starts in the middle of one, ends up misaligned and is dropped.
#include "unwind/code_analysis.h"

#include "unwind/module_private.h"
#include "unwind/stack_effect.h"

enum {
	MAX_INSTRUCTIONS = 20000, // Each direction may take this many.
	PROLOGUE_STRETCH = 1024,
	MAX_PROLOGUE_DISTANCE = 16384,
	MAX_ENTRY_CODE_SIZE = 256,
	LEAD_IN = 128, // Decoding falls into step with the real instructions within this.
};

// A value is a number, relative to a register as it was where the search began.
struct value {
	enum { UNKNOWN, FIRST_RSP, FIRST_RBP } base;
	int64_t offset;
	bool loaded; // The value is the word at that address, rather than the address.
};

struct code_path {
	uint64_t pc;
	struct value rsp;
	struct value rbp;
	struct value saved_rbp;
	struct value saved_rbp_place;
	int call_alignment; // It is rsp.offset modulo 16 at a call, or -1 until that is known.
	bool has_called;
};

struct code_analysis {
	struct module *module;
	size_t budget;
};

static bool ends_flow(struct stack_effect effect)
{
	return effect.kind >= EFFECT_JUMP || effect.kind == EFFECT_UNDECODABLE;
}

static bool is_first_rbp(struct value value)
{
	return value.base == FIRST_RBP && value.offset == 0 && !value.loaded;
}

static struct value plus(struct value value, int64_t amount)
{
	if (value.base == UNKNOWN || value.loaded)
		return (struct value){ .base = UNKNOWN };
	value.offset += amount;
	return value;
}

static struct value value_of(const struct code_path *path, enum effect_operand operand)
{
	if (operand == OPERAND_RSP)
		return path->rsp;
	return operand == OPERAND_RBP ? path->rbp : (struct value){ .base = UNKNOWN };
}

// A function saves rbp once, by a push or a move. A later store passes or spills a variable.
static void store_rbp(struct code_path *path, struct value address)
{
	if (path->saved_rbp_place.base == UNKNOWN &&
	    (path->rbp.loaded || is_first_rbp(path->rbp))) {
		path->saved_rbp = path->rbp;
		path->saved_rbp_place = address;
	}
}

static bool holds_saved_rbp(const struct code_path *path, struct value address)
{
	return address.base != UNKNOWN && path->saved_rbp_place.base == address.base &&
	       path->saved_rbp_place.offset == address.offset;
}

static void load_rbp(struct code_path *path, struct value address)
{
	path->rbp = address;
	path->rbp.loaded = true;
	if (holds_saved_rbp(path, address)) {
		path->rbp = path->saved_rbp;
		path->saved_rbp_place.base = UNKNOWN;
	}
}

static void push(struct code_path *path, bool of_rbp)
{
	path->rsp = plus(path->rsp, -8);
	if (of_rbp)
		store_rbp(path, path->rsp);
}

static void pop(struct code_path *path, bool into_rbp)
{
	if (into_rbp)
		load_rbp(path, path->rsp);
	else if (holds_saved_rbp(path, path->rsp))
		path->saved_rbp_place.base = UNKNOWN;
	path->rsp = plus(path->rsp, 8);
}

// Returns whether rsp may be what it is at a call, after `pushed` more bytes.
static bool is_aligned(const struct code_path *path, int pushed)
{
	return path->rsp.base != FIRST_RSP || path->call_alignment < 0 ||
	       ((path->rsp.offset - pushed) & 15) == path->call_alignment;
}

// Moves `path` past the instruction, and queues the path of a jump. Returns false if the path ends
// here.
static bool execute(struct code_path *path, struct stack_effect effect, GArray *queue)
{
	path->pc += effect.size;
	switch (effect.kind) {
	case EFFECT_BRANCH:
	case EFFECT_JUMP:
		g_array_append_val(queue, *path);
		g_array_index(queue, struct code_path, queue->len - 1).pc += effect.amount;
		break;
	case EFFECT_CALL:
		path->has_called = true;
		if (path->call_alignment < 0 && path->rsp.base == FIRST_RSP)
			path->call_alignment = (int)(path->rsp.offset & 15);
		return is_aligned(path, 0);
	case EFFECT_PUSH:
		push(path, effect.source == OPERAND_RBP);
		break;
	case EFFECT_POP:
		pop(path, effect.target == OPERAND_RBP);
		break;
	case EFFECT_STORE_RBP:
		store_rbp(path, plus(value_of(path, effect.source), effect.amount));
		break;
	case EFFECT_LOAD_RBP:
		load_rbp(path, plus(value_of(path, effect.source), effect.amount));
		break;
	case EFFECT_LEAVE:
		path->rsp = plus(path->rbp, 0);
		pop(path, true);
		break;
	case EFFECT_ASSIGN:
		*(effect.target == OPERAND_RSP ? &path->rsp : &path->rbp) =
			plus(value_of(path, effect.source), effect.amount);
		break;
	default:
		break;
	}
	return !ends_flow(effect);
}

// Returns whether the instruction pops the word that rbp pointed at, as a frame pointer's frame
// ends.
static bool pops_frame(const struct code_path *path, struct stack_effect effect)
{
	if (effect.kind == EFFECT_LEAVE)
		return is_first_rbp(path->rbp);
	return effect.kind == EFFECT_POP && effect.target == OPERAND_RBP && is_first_rbp(path->rsp);
}

// `path` began at the frame's pc. An indirect jump with the stack unwound is a tail call.
static bool rule_at_return(const struct code_path *path, struct stack_effect effect,
			   struct unwind_rule *ret)
{
	bool returns = effect.kind == EFFECT_RETURN;
	bool jumps_away = effect.kind == EFFECT_INDIRECT_JUMP && path->call_alignment >= 0;
	int64_t cfa = path->rsp.offset + 8;
	bool rbp_restored = path->rbp.loaded && path->rbp.base == path->rsp.base;
	// Not all code keeps to the ABI. Straying at the frame's own call would give a CFA of 8.
	bool cannot_have_strayed = !path->has_called && returns && cfa > 8;

	// Interpreters go on to pop their arguments, by amounts that only a run can tell.
	if (pops_frame(path, effect)) {
		*ret = unwind_rule_make(UNWIND_RBP, 16, -16);
		return true;
	}
	if ((!returns && !jumps_away) || path->rsp.base == UNKNOWN || cfa <= 0 ||
	    !(is_aligned(path, 8) || cannot_have_strayed) ||
	    !(is_first_rbp(path->rbp) || rbp_restored))
		return false;
	*ret = unwind_rule_make(path->rsp.base == FIRST_RSP ? UNWIND_RSP : UNWIND_RBP, cfa,
				rbp_restored ? path->rbp.offset - cfa : 0);
	return true;
}

// `path` began at a function's entry, where CFA is rsp + 8.
static bool rule_after_prologue(const struct code_path *path, struct unwind_rule *ret)
{
	const struct value *slot = &path->saved_rbp_place;
	bool saved = slot->base == FIRST_RSP;

	if (saved && path->rbp.base == FIRST_RSP && !path->rbp.loaded &&
	    path->rbp.offset == slot->offset)
		*ret = unwind_rule_make(UNWIND_RBP, 8 - slot->offset, slot->offset - 8);
	else if (path->rsp.base == FIRST_RSP && path->rsp.offset < 0 &&
		 (saved || path->rbp.base == FIRST_RBP))
		*ret = unwind_rule_make(UNWIND_RSP, 8 - path->rsp.offset,
					saved ? slot->offset - 8 : 0);
	else
		return false;
	return true;
}

// Explores the paths from `start` until one reaches `goal` or, if that is 0, returns.
static bool search(struct code_analysis *analysis, uint64_t start, int call_alignment,
		   uint64_t goal, struct unwind_rule *ret)
{
	g_autoptr(GHashTable) visited = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) queue = g_array_new(false, false, sizeof(struct code_path));
	struct code_path path = {
		.pc = start,
		.rsp.base = FIRST_RSP,
		.rbp.base = FIRST_RBP,
		.call_alignment = call_alignment,
	};

	g_array_append_val(queue, path);
	for (size_t i = 0; i < queue->len; i++) {
		path = g_array_index(queue, struct code_path, i);
		// A path that has strayed must not bar the way for one that has not.
		while (analysis->budget > 0 &&
		       g_hash_table_add(visited,
					GSIZE_TO_POINTER(path.pc * 2 + is_aligned(&path, 0)))) {
			struct stack_effect effect = stack_effect_at(analysis->module, path.pc);

			analysis->budget--;
			if (!goal && rule_at_return(&path, effect, ret))
				return true;
			// A jump table may lead anywhere in its function.
			if (goal && effect.kind == EFFECT_INDIRECT_JUMP && is_aligned(&path, 0) &&
			    rule_after_prologue(&path, ret))
				return true;
			if (!execute(&path, effect, queue))
				break;
			if (goal && path.pc == goal && rule_after_prologue(&path, ret))
				return true;
		}
	}
	return false;
}

// Returns the places from `start` to `end` that the code before them may not run into.
static GArray *find_starts(struct module *module, uint64_t lowest, uint64_t start, uint64_t end)
{
	GArray *starts = g_array_new(false, false, sizeof(uint64_t));
	bool may_start = true;

	for (uint64_t pc = start - MIN(start - lowest, LEAD_IN); pc < end;) {
		struct stack_effect effect = stack_effect_at(module, pc);

		if (effect.kind == EFFECT_UNDECODABLE ||
		    (may_start && effect.kind == EFFECT_ZEROS)) {
			pc++;
			continue;
		}
		if (effect.kind != EFFECT_NOP) {
			if (may_start && pc >= start)
				g_array_append_val(starts, pc);
			may_start = ends_flow(effect) || effect.kind == EFFECT_CALL;
		}
		pc += effect.size;
	}
	return starts;
}

// Tries each possible start of the function, nearest first.
static bool search_from_prologue(struct code_analysis *analysis, uint64_t offset,
				 struct unwind_rule *ret)
{
	const Elf64_Phdr *segment = elf_file_segment_at(analysis->module->file, offset - 1);

	analysis->budget = MAX_INSTRUCTIONS;
	for (uint64_t end = offset, start; segment && end > segment->p_vaddr &&
					   offset - end < MAX_PROLOGUE_DISTANCE && analysis->budget;
	     end = start) {
		start = end - MIN(end - segment->p_vaddr, PROLOGUE_STRETCH);

		g_autoptr(GArray) starts =
			find_starts(analysis->module, segment->p_vaddr, start, end);

		for (size_t i = starts->len; i-- > 0;) {
			if (search(analysis, g_array_index(starts, uint64_t, i), 8, offset, ret))
				return true;
		}
	}
	return false;
}

// The kernel jumps to the entry point, so the code that runs straight on from it has no caller.
static bool follows_entry_point(struct module *module, uint64_t offset)
{
	uint64_t pc = module->file->header->e_entry;

	if (pc == 0 || offset - pc > MAX_ENTRY_CODE_SIZE)
		return false;
	while (pc < offset && !ends_flow(stack_effect_at(module, pc)))
		pc += stack_effect_at(module, pc).size;
	return pc == offset;
}

struct unwind_rule analyse_frame(struct module *module, uint64_t offset, bool exact)
{
	struct code_analysis analysis = { module, MAX_INSTRUCTIONS };
	struct unwind_rule rule = { .kind = UNWIND_GUESS };

	if (follows_entry_point(module, offset))
		rule.kind = UNWIND_OUTERMOST;
	else if (!search(&analysis, offset, exact ? -1 : 0, 0, &rule))
		search_from_prologue(&analysis, offset, &rule);
	return rule;
}

// Works out the type of an instruction's base register. If DWARF puts a variable in that register,
// it has the answer. Otherwise the register is followed back through the moves, additions and loads
// that made it, to a variable in another register, on the stack or in the module's data.
#include "unwind/accessed_type.h"

#include <dwarf.h>

#include "disasm/register_flow.h"
#include "unwind/module_private.h"
#include "unwind/source_index.h"
#include "unwind/structure.h"

enum { MAX_FUNCTION_SIZE = 256 << 10, MAX_STEPS = 400, MAX_SCOPE_DEPTH = 64 };

struct dwarf_variable {
	Dwarf_Die die;
	Dwarf_Die scope;
	Dwarf_Die type;
};

struct type_finder {
	struct module *module;
	struct source_index *source; // NULL without DWARF.
	struct decoder *decoder;
	GHashTable *structures; // By the address of the type's entry.
	GHashTable *answers; // By the instruction's offset.
	// The rest is about the latest function.
	Dwarf_Die function;
	GArray *code; // Of struct insn.
	GArray *variables; // Its own, and then its unit's.
	int steps_left;
};

static void collect_variables(struct type_finder *finder, Dwarf_Die *scope, int depth)
{
	struct dwarf_variable variable = { .scope = *scope };
	Dwarf_Die *die = &variable.die;
	const char *position = scope->addr;

	for (int end = depth < MAX_SCOPE_DEPTH ? dwarf_child(scope, die) : 1;
	     !end && (const char *)die->addr > position; end = dwarf_siblingof(die, die)) {
		int tag = dwarf_tag(die);

		position = die->addr;
		if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine ||
		    tag == DW_TAG_namespace)
			collect_variables(finder, die, depth + 1);
		else if ((tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) &&
			 dwarf_hasattr(die, DW_AT_location) && type_of(die, &variable.type))
			g_array_append_val(finder->variables, variable);
	}
}

static void read_code(struct type_finder *finder, uint64_t offset)
{
	Dwarf_Addr base, start = 0, end = 0;
	struct insn insn;
	uint8_t bytes[INSN_MAX_LENGTH];

	g_array_set_size(finder->code, 0);
	for (ptrdiff_t at = 0; offset - start >= end - start;) {
		if ((at = dwarf_ranges(&finder->function, at, &base, &start, &end)) <= 0)
			return;
	}
	for (uint64_t at = start;
	     at < end && at - start < MAX_FUNCTION_SIZE &&
	     decode(finder->decoder, bytes, module_read(finder->module, at, bytes, sizeof(bytes)),
		    at, &insn);
	     at += insn.length)
		g_array_append_val(finder->code, insn);
}

static const struct insn *insn_at(const struct type_finder *finder, size_t index)
{
	return &g_array_index(finder->code, struct insn, index);
}

static int compare_with_offset(const void *insn, const void *offset)
{
	uint64_t address = ((const struct insn *)insn)->address;

	return address < *(const uint64_t *)offset ? -1 : address > *(const uint64_t *)offset;
}

static bool find_insn(const struct type_finder *finder, uint64_t offset, size_t *ret)
{
	guint index = 0;
	bool found = g_array_binary_search(finder->code, &offset, compare_with_offset, &index);

	*ret = index;
	return found;
}

static bool enter_function(struct type_finder *finder, uint64_t offset, size_t *ret_index)
{
	Dwarf_Die unit;

	if (find_insn(finder, offset, ret_index))
		return true;
	if (!source_index_function(finder->source, offset, &finder->function))
		return false;
	read_code(finder, offset);
	g_array_set_size(finder->variables, 0);
	collect_variables(finder, &finder->function, 0);
	if (dwarf_diecu(&finder->function, &unit, NULL, NULL))
		collect_variables(finder, &unit, 0);
	return find_insn(finder, offset, ret_index);
}

// Returns the length of the variable's location at `pc`, or 0. A list of locations has its own
// bounds, which may reach beyond those of its scope.
static size_t locate(struct dwarf_variable *variable, uint64_t pc, Dwarf_Op **ret)
{
	Dwarf_Attribute attribute;
	size_t length = 0;

	if (dwarf_getlocation_addr(dwarf_attr(&variable->die, DW_AT_location, &attribute), pc, ret,
				   &length, 1) != 1 ||
	    !length)
		return 0;

	bool is_everywhere = dwarf_whatform(&attribute) == DW_FORM_exprloc;

	if ((*ret)->atom == DW_OP_addrx || (*ret)->atom == DW_OP_addr)
		return length;
	return !is_everywhere || dwarf_haspc(&variable->scope, pc) > 0 ? length : 0;
}

static enum gpr gpr_of_dwarf(unsigned number)
{
	static const enum gpr first[] = { GPR_RAX, GPR_RDX, GPR_RCX, GPR_RBX,
					  GPR_RSI, GPR_RDI, GPR_RBP, GPR_RSP };

	return number < G_N_ELEMENTS(first) ? first[number]
	       : number < GPR_COUNT	    ? number
					    : GPR_NONE;
}

// A small structure, such as an iterator, may lie in registers piece by piece.
static bool is_in_register(struct dwarf_variable *variable, uint64_t pc, enum gpr reg,
			   struct typed_place *ret)
{
	Dwarf_Op *ops;
	size_t length = locate(variable, pc, &ops);
	struct typed_place piece = { variable->type, 0 };

	for (size_t first = 0, end = 0; first < length; first = ++end) {
		while (end < length && ops[end].atom != DW_OP_piece)
			end++;

		bool is_plain =
			end - first == 1 && gpr_of_dwarf(ops[first].atom - DW_OP_reg0) == reg;
		bool is_biased = end - first == 2 && ops[first + 1].atom == DW_OP_stack_value &&
				 gpr_of_dwarf(ops[first].atom - DW_OP_breg0) == reg;

		if ((is_plain || is_biased) && follow_pointer(piece, ret)) {
			ret->offset = is_biased ? (int64_t)-ops[first].number : 0;
			return true;
		}
		piece.offset += end < length ? (int32_t)ops[end].number : 0;
	}
	return false;
}

// Several variables may hold one address, and the outermost structure says the most.
static bool find_in_register(struct type_finder *finder, uint64_t pc, enum gpr reg,
			     struct typed_place *ret)
{
	bool found = false;

	for (guint i = 0; i < finder->variables->len; i++) {
		struct typed_place place;

		if (is_in_register(&g_array_index(finder->variables, struct dwarf_variable, i), pc,
				   reg, &place) &&
		    (!found || structure_size(&place.type) > structure_size(&ret->type))) {
			*ret = place;
			found = true;
		}
	}
	return found;
}

// Gives the address that DW_OP_fbreg counts from.
static bool find_frame_base(struct type_finder *finder, uint64_t pc, struct memory_operand *ret)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *ops;
	size_t length;

	if (dwarf_getlocation_addr(dwarf_attr(&finder->function, DW_AT_frame_base, &attribute), pc,
				   &ops, &length, 1) != 1 ||
	    length != 1)
		return false;
	*ret = (struct memory_operand){ .base = gpr_of_dwarf(ops->atom - DW_OP_reg0) };
	if (ops->atom != DW_OP_call_frame_cfa)
		return true;

	struct unwind_rule rule = module_unwind_rule(finder->module, pc, true);

	ret->base = rule.kind == UNWIND_RSP ? GPR_RSP : GPR_RBP;
	ret->displacement = rule.cfa_offset;
	return rule.kind == UNWIND_RSP || rule.kind == UNWIND_RBP;
}

// Gives the variable's address as an operand, if it lies in memory.
static bool address_of(struct dwarf_variable *variable, uint64_t pc,
		       struct memory_operand frame_base, struct memory_operand *ret)
{
	Dwarf_Op *op;
	Dwarf_Attribute location, address;

	if (locate(variable, pc, &op) != 1)
		return false;

	Dwarf_Addr number = op->number;

	*ret = (struct memory_operand){ .base = gpr_of_dwarf(op->atom - DW_OP_breg0) };
	if (op->atom == DW_OP_fbreg)
		*ret = frame_base;
	else if (op->atom == DW_OP_addr ||
		 (op->atom == DW_OP_addrx &&
		  dwarf_getlocation_attr(dwarf_attr(&variable->die, DW_AT_location, &location), op,
					 &address) == 0 &&
		  dwarf_formaddr(&address, &number) == 0))
		ret->base = GPR_RIP_RELATIVE;
	ret->displacement = (int64_t)(ret->displacement + number);
	return ret->base != GPR_NONE;
}

static bool find_in_memory(struct type_finder *finder, uint64_t pc, struct memory_operand operand,
			   struct typed_place *ret)
{
	struct memory_operand frame_base = { .base = GPR_NONE }, at;
	enum gpr base = operand.base == GPR_NONE ? GPR_RIP_RELATIVE : operand.base;

	if (base != GPR_RSP && base != GPR_RBP && base != GPR_RIP_RELATIVE)
		return false;
	if (!find_frame_base(finder, pc, &frame_base))
		frame_base.base = GPR_NONE;
	for (guint i = 0; i < finder->variables->len; i++) {
		struct dwarf_variable *variable =
			&g_array_index(finder->variables, struct dwarf_variable, i);

		if (address_of(variable, pc, frame_base, &at) && at.base == base &&
		    (uint64_t)operand.displacement - at.displacement < type_size(&variable->type)) {
			*ret = (struct typed_place){ variable->type,
						     operand.displacement - at.displacement };
			return true;
		}
	}
	return false;
}

// Steps to an instruction that runs just before this one. Where code is not fallen into, that is
// an earlier branch to it, or else the jump into the loop that it begins.
static bool step_back(const struct type_finder *finder, size_t *index)
{
	size_t first = *index;

	while (first && insn_at(finder, first - 1)->special == SPECIAL_NOP)
		first--;
	if (!first)
		return false;

	const struct insn *previous = insn_at(finder, first - 1);
	uint64_t address = insn_at(finder, *index)->address;

	*index = first - 1;
	if (previous->flow != FLOW_JUMP && previous->flow != FLOW_JUMP_INDIRECT &&
	    previous->flow != FLOW_RETURN && previous->flow != FLOW_HALT)
		return true;
	for (size_t i = first; i-- > 0;) {
		const struct insn *insn = insn_at(finder, i);

		if ((insn->flow == FLOW_BRANCH || insn->flow == FLOW_JUMP) &&
		    insn->target == address) {
			*index = i;
			return true;
		}
	}
	return previous->flow == FLOW_JUMP && previous->target > address;
}

static bool trace_operand(struct type_finder *finder, size_t index, struct memory_operand operand,
			  struct typed_place *ret);

static bool trace_load(struct type_finder *finder, size_t index, struct memory_operand operand,
		       struct typed_place *ret)
{
	struct typed_place source;

	return trace_operand(finder, index, operand, &source) && follow_pointer(source, ret);
}

static bool trace_result(struct type_finder *finder, const struct insn *call,
			 struct typed_place *ret)
{
	Dwarf_Die callee;
	struct typed_place result = { 0 };

	return call->flow == FLOW_CALL &&
	       source_index_function(finder->source, call->target, &callee) &&
	       type_of(&callee, &result.type) && follow_pointer(result, ret);
}

// Gives what `reg` points to just before the instruction at `index`.
static bool trace_register(struct type_finder *finder, size_t index, enum gpr reg,
			   struct typed_place *ret)
{
	struct register_flow flow = { .change = REGISTER_KEPT };
	struct typed_place origin;

	if (reg >= GPR_COUNT)
		return false;

	bool is_named = find_in_register(finder, insn_at(finder, index)->address, reg, ret);

	while (flow.change == REGISTER_KEPT && finder->steps_left-- > 0 &&
	       step_back(finder, &index)) {
		flow = register_flow(insn_at(finder, index), reg);
		// A variable may have lived in the register only for a while since it was set.
		if (!is_named)
			is_named = find_in_register(
				finder,
				insn_at(finder, index + (flow.change != REGISTER_KEPT))->address,
				reg, ret);
	}
	if (is_named && structure_size(&ret->type))
		return true;

	struct memory_operand itself = { .base = reg, .index = GPR_NONE };
	bool is_traced = false;

	if (flow.change == REGISTER_COMPUTED)
		is_traced = trace_operand(finder, index, flow.source, &origin);
	else if (flow.change == REGISTER_RETURNED)
		is_traced = trace_result(finder, insn_at(finder, index), &origin);
	else if (flow.change == REGISTER_LOADED || flow.change == REGISTER_OFFSET_BY_MEMORY)
		is_traced = trace_load(finder, index, flow.source, &origin) ||
			    (flow.change == REGISTER_OFFSET_BY_MEMORY &&
			     trace_operand(finder, index, itself, &origin));
	if (is_traced && (!is_named || structure_size(&origin.type)))
		*ret = origin;
	return is_named || is_traced;
}

// Gives the place that an operand of the instruction at `index` names.
static bool trace_operand(struct type_finder *finder, size_t index, struct memory_operand operand,
			  struct typed_place *ret)
{
	if (operand.segment != SEGMENT_NONE)
		return false;
	if (find_in_memory(finder, insn_at(finder, index)->address, operand, ret))
		return true;
	if (operand.base == GPR_RSP ||
	    (!trace_register(finder, index, operand.base, ret) &&
	     !(operand.scale == 1 && trace_register(finder, index, operand.index, ret))))
		return false;
	ret->offset = (int64_t)((uint64_t)ret->offset + operand.displacement);
	return true;
}

static struct accessed_type find_type(struct type_finder *finder, uint64_t offset)
{
	struct typed_place place;
	size_t index;

	finder->steps_left = MAX_STEPS;
	if (!finder->source || !enter_function(finder, offset, &index) ||
	    insn_at(finder, index)->memory_count != 1 ||
	    insn_at(finder, index)->special == SPECIAL_REPEAT ||
	    !trace_operand(finder, index, insn_at(finder, index)->memory[0], &place) ||
	    !structure_size(&place.type) || place.offset != (int32_t)place.offset)
		return (struct accessed_type){ 0 };

	struct structure *structure = g_hash_table_lookup(finder->structures, place.type.addr);

	if (!structure) {
		structure = structure_read(&place.type, finder->module->strings);
		g_hash_table_insert(finder->structures, place.type.addr, structure);
	}
	return (struct accessed_type){ structure, place.offset };
}

static struct type_finder *type_finder_create(struct module *module)
{
	struct type_finder *finder = g_new(struct type_finder, 1);

	*finder = (struct type_finder){
		.module = module,
		.source = source_index_create(module, DEBUG_FOR_VARIABLES),
		.decoder = decoder_create(),
		.structures =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)structure_free),
		.answers = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.code = g_array_new(false, false, sizeof(struct insn)),
		.variables = g_array_new(false, false, sizeof(struct dwarf_variable)),
	};
	return finder;
}

void type_finder_destroy(struct type_finder *finder)
{
	if (!finder)
		return;
	g_array_unref(finder->variables);
	g_array_unref(finder->code);
	g_hash_table_unref(finder->answers);
	g_hash_table_unref(finder->structures);
	decoder_destroy(finder->decoder);
	source_index_destroy(finder->source);
	g_free(finder);
}

struct accessed_type module_accessed_type(struct module *module, uint64_t offset)
{
	G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&module->lock);

	if (!module->type_finder)
		module->type_finder = type_finder_create(module);

	GHashTable *answers = module->type_finder->answers;
	struct accessed_type *answer = g_hash_table_lookup(answers, GSIZE_TO_POINTER(offset));

	if (!answer) {
		answer = g_new(struct accessed_type, 1);
		*answer = find_type(module->type_finder, offset);
		g_hash_table_insert(answers, GSIZE_TO_POINTER(offset), answer);
	}
	return *answer;
}

// Decodes a module's functions from its file, each from its first byte to its last.
#include "tracer/supervisor/survey/code_graph.h"

#include "disasm/relocate.h"
#include "tracer/base/for_each.h"
#include "unwind/module_contents.h"
#include "unwind/unwind_rule.h"

enum { LARGEST_FUNCTION = 1 << 20, LOCK_PREFIX = 0xf0, EXCHANGE_OPCODE = 0x86 };

struct code_graph {
	struct module *module;
	struct decoder *decoder;
	GHashTable *slots; // See module_slots().
	GHashTable *symbols; // From an offset to its struct symbol.
	GHashTable *functions; // By start.
	GPtrArray *all;
};

static void destroy_function(void *pointer)
{
	struct function *function = pointer;
	g_ptr_array_unref(function->imports);
	g_array_unref(function->callees);
	g_ptr_array_unref(function->callers);
	map_clear(&function->variables);
	g_free(function);
}

static void add_symbol(const struct symbol *symbol, void *symbols)
{
	if (symbol->global || !g_hash_table_contains(symbols, GSIZE_TO_POINTER(symbol->offset)))
		g_hash_table_insert(symbols, GSIZE_TO_POINTER(symbol->offset),
				    g_memdup2(symbol, sizeof(*symbol)));
}

struct code_graph *code_graph_new(struct module *module)
{
	struct code_graph *graph = g_new(struct code_graph, 1);
	*graph = (struct code_graph){ module,
				      decoder_create(),
				      module_slots(module),
				      g_hash_table_new_full(NULL, NULL, NULL, g_free),
				      g_hash_table_new_full(NULL, NULL, NULL, destroy_function),
				      g_ptr_array_new() };
	module_each_function(module, true, add_symbol, graph->symbols);
	return graph;
}

void code_graph_free(struct code_graph *graph)
{
	decoder_destroy(graph->decoder);
	g_hash_table_unref(graph->slots);
	g_hash_table_unref(graph->symbols);
	g_hash_table_unref(graph->functions);
	g_ptr_array_unref(graph->all);
	g_free(graph);
}

static const struct symbol *slot_of(const struct code_graph *graph, const struct insn *insn)
{
	return insn->memory_count && insn->memory[0].base == GPR_RIP_RELATIVE
		       ? g_hash_table_lookup(graph->slots,
					     GSIZE_TO_POINTER(insn->memory[0].displacement))
		       : NULL;
}

// Returns the symbol that the code at `offset` jumps straight to, if that is a stub of the PLT.
static const struct symbol *stub_target(const struct code_graph *graph, uint64_t offset)
{
	uint8_t code[2 * INSN_MAX_LENGTH];
	struct insn insn;
	if (g_hash_table_contains(graph->symbols, GSIZE_TO_POINTER(offset)))
		return NULL;
	size_t size = module_read(graph->module, offset, code, sizeof(code));
	if (!decode(graph->decoder, code, size, offset, &insn))
		return NULL;
	if (insn.special == SPECIAL_NOP &&
	    !decode(graph->decoder, code + insn.length, size - insn.length, insn_end(&insn), &insn))
		return NULL;
	return insn.flow == FLOW_JUMP_INDIRECT ? slot_of(graph, &insn) : NULL;
}

static void add_address(const struct code_graph *graph, struct function *function, uint64_t offset)
{
	if (module_code_end(graph->module, offset))
		g_array_append_val(function->callees, offset);
	else if (module_is_writable(graph->module, offset))
		*map_insert(&function->variables, offset) |= USE_ADDRESS;
}

static void add_slot(const struct code_graph *graph, struct function *function,
		     const struct symbol *symbol)
{
	if (symbol->offset)
		add_address(graph, function, symbol->offset);
	else
		g_ptr_array_add(function->imports, (void *)symbol->name);
}

// Whoever takes the allocator's lock, such as a handler of fork, need not change its blocks.
static bool takes_lock(const struct insn *insn)
{
	return insn->memory[0].width < sizeof(uint64_t) &&
	       (insn->bytes[0] == LOCK_PREFIX || (insn->bytes[0] & ~1) == EXCHANGE_OPCODE);
}

static void add_operand(const struct code_graph *graph, struct function *function,
			const struct insn *insn, bool has_frame_pointer)
{
	const struct memory_operand *operand = &insn->memory[0];
	if (operand->base == GPR_RSP || (operand->base == GPR_RBP && has_frame_pointer) ||
	    insn->special == SPECIAL_NOP || (operand->store && takes_lock(insn)))
		return;
	function->writes_memory |= operand->store;
	uint64_t offset = operand->displacement;
	uint64_t use = (operand->load ? USE_LOAD : 0) | (operand->store ? USE_STORE : 0);
	// A program's own thread-local variables lie at fixed distances below the thread pointer.
	bool is_thread_local = operand->segment == SEGMENT_FS && operand->displacement < -1;
	bool is_static = operand->base == GPR_RIP_RELATIVE;
	if (is_static && insn->special == SPECIAL_LEA)
		add_address(graph, function, offset);
	else if (is_thread_local || (is_static && module_is_writable(graph->module, offset)))
		*map_insert(&function->variables, offset) |= use;
}

static void add_instruction(const struct code_graph *graph, struct function *function,
			    const struct insn *insn, bool has_frame_pointer)
{
	bool leaves = insn->flow >= FLOW_JUMP && insn->flow <= FLOW_CALL &&
		      (insn->target < function->start || insn->target >= function->end);
	const struct symbol *slot =
		leaves ? stub_target(graph, insn->target) : slot_of(graph, insn);
	if (slot)
		add_slot(graph, function, slot);
	else if (leaves)
		add_address(graph, function, insn->target);
	else if (insn->flow == FLOW_JUMP_INDIRECT || insn->flow == FLOW_CALL_INDIRECT)
		function->calls_pointer = true;
	else if (insn->memory_count)
		add_operand(graph, function, insn, has_frame_pointer);
}

static void decode_function(const struct code_graph *graph, struct function *function)
{
	static const uint8_t sets_frame_pointer[] = { 0x48, 0x89, 0xe5 }; // mov %rsp, %rbp
	size_t size = MIN(function->end - function->start, LARGEST_FUNCTION);
	g_autofree uint8_t *code = g_malloc(size);
	size = module_read(graph->module, function->start, code, size);
	bool has_frame_pointer = false;
	struct insn insn;
	for (size_t at = 0;
	     at < size && decode(graph->decoder, code + at, size - at, function->start + at, &insn);
	     at += insn.length) {
		has_frame_pointer |=
			!memcmp(insn.bytes, sets_frame_pointer, sizeof(sets_frame_pointer));
		add_instruction(graph, function, &insn, has_frame_pointer);
	}
}

struct function *code_graph_function(struct code_graph *graph, uint64_t offset)
{
	struct function_bounds bounds = module_function_bounds(graph->module, offset);
	struct function *function =
		g_hash_table_lookup(graph->functions, GSIZE_TO_POINTER(bounds.start));
	uint64_t code_end = module_code_end(graph->module, bounds.start);
	if (function || !bounds.start || offset >= code_end || !graph->decoder)
		return function;
	const struct symbol *symbol =
		g_hash_table_lookup(graph->symbols, GSIZE_TO_POINTER(bounds.start));
	function = g_new(struct function, 1);
	*function = (struct function){
		bounds.start,
		MIN(bounds.end, symbol && symbol->size ? bounds.start + symbol->size : code_end),
		symbol ? symbol->name : NULL,
		symbol && symbol->global,
		.imports = g_ptr_array_new(),
		.callees = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
		.callers = g_ptr_array_new(),
	};
	g_hash_table_insert(graph->functions, GSIZE_TO_POINTER(bounds.start), function);
	g_ptr_array_add(graph->all, function);
	decode_function(graph, function);
	return function;
}

const GPtrArray *code_graph_find_callers(struct code_graph *graph, uint64_t offset)
{
	uint64_t code_end = module_code_end(graph->module, offset);
	for (uint64_t at = 0, next;
	     (next = module_function_bounds(graph->module, at).end) > at && next < code_end;
	     at = next)
		code_graph_function(graph, next);
	FOR_EACH (struct function *, caller, graph->all) {
		for (guint j = 0; j < caller->callees->len; j++) {
			struct function *callee = code_graph_function(
				graph, g_array_index(caller->callees, uint64_t, j));
			if (callee && callee != caller)
				g_ptr_array_add(callee->callers, caller);
		}
	}
	return graph->all;
}

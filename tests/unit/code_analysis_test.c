// Compares the rules derived from machine code with those of the C library's own CFI.
// An argument names another library to check.
#include <capstone/capstone.h>

#include "tests/unit/scratch.h"
#include "unwind/code_analysis.h"
#include "unwind/module_private.h"

struct score {
	struct module *module;
	csh capstone;
	GHashTable *seen;
	size_t right;
	size_t wrong;
	size_t unknown;
};

// A frame pointer that the epilogue does not use gives another rule with the same effect.
static bool is_equivalent(struct unwind_rule derived, struct unwind_rule described)
{
	return derived.rbp_offset == described.rbp_offset &&
	       (derived.kind == described.kind
			? derived.cfa_offset == described.cfa_offset
			: derived.kind == UNWIND_RSP && described.kind == UNWIND_RBP);
}

static void check_call(struct score *score, uint64_t return_address)
{
	struct unwind_rule described = module_unwind_rule(score->module, return_address, false);
	struct unwind_rule derived = analyse_frame(score->module, return_address, false);

	if (described.kind != UNWIND_RSP && described.kind != UNWIND_RBP)
		return;
	if (derived.kind == UNWIND_GUESS)
		score->unknown++;
	else if (is_equivalent(derived, described))
		score->right++;
	else
		score->wrong++;
}

static void check_function(const struct symbol *symbol, void *context)
{
	struct score *score = context;
	g_autofree uint8_t *code = g_malloc(symbol->size);
	size_t size = elf_file_read(score->module->file, symbol->offset, symbol->size, code);
	cs_insn *insns = NULL;

	if (!g_hash_table_add(score->seen, GSIZE_TO_POINTER(symbol->offset)))
		return;

	size_t count = cs_disasm(score->capstone, code, size, symbol->offset, 0, &insns);

	for (size_t i = 0; i < count; i++) {
		if (insns[i].id == X86_INS_CALL)
			check_call(score, insns[i].address + insns[i].size);
	}
	cs_free(insns, count);
}

static void test_library(const void *path)
{
	struct score score = { .module = open_module(path), .seen = g_hash_table_new(NULL, NULL) };

	cs_open(CS_ARCH_X86, CS_MODE_64, &score.capstone);
	module_each_function(score.module, false, check_function, &score);
	g_test_message("%zu right, %zu wrong, %zu unknown", score.right, score.wrong,
		       score.unknown);
	g_assert_cmpuint(score.right, >, 1000);
	g_assert_cmpuint(score.wrong, <, score.right / 200);
	g_assert_cmpuint(score.unknown, <, score.right / 50);
	cs_close(&score.capstone);
	g_hash_table_unref(score.seen);
	module_unref(score.module);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_data_func("/code-analysis/library", argv[1] ?: library_path("libc.so.6"),
			     test_library);
	return run_tests_in_scratch();
}

// Compares the rules derived from machine code with those of the C library's own CFI.
#include <capstone/capstone.h>

#include "tests/unit/scratch.h"
#include "unwind/code_analysis.h"
#include "unwind/module_private.h"

struct tally {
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

static void check_call(struct tally *tally, uint64_t return_address)
{
	struct unwind_rule described = module_unwind_rule(tally->module, return_address, false);
	struct unwind_rule derived = analyse_frame(tally->module, return_address, false);

	if (described.kind != UNWIND_RSP && described.kind != UNWIND_RBP)
		return;
	if (derived.kind == UNWIND_GUESS)
		tally->unknown++;
	else if (is_equivalent(derived, described))
		tally->right++;
	else
		tally->wrong++;
}

static void check_function(const struct symbol *symbol, void *context)
{
	struct tally *tally = context;
	g_autofree uint8_t *code = g_malloc(symbol->size);
	size_t size = elf_file_read(tally->module->file, symbol->offset, symbol->size, code);
	cs_insn *insns = NULL;

	if (!g_hash_table_add(tally->seen, GSIZE_TO_POINTER(symbol->offset)))
		return;

	size_t count = cs_disasm(tally->capstone, code, size, symbol->offset, 0, &insns);

	for (size_t i = 0; i < count; i++) {
		if (insns[i].id == X86_INS_CALL)
			check_call(tally, insns[i].address + insns[i].size);
	}
	cs_free(insns, count);
}

static void test_libc(void)
{
	struct tally tally = { .module = open_module(library_path("libc.so.6")),
			       .seen = g_hash_table_new(NULL, NULL) };

	cs_open(CS_ARCH_X86, CS_MODE_64, &tally.capstone);
	module_each_function(tally.module, false, check_function, &tally);
	g_test_message("%zu right, %zu wrong, %zu unknown", tally.right, tally.wrong,
		       tally.unknown);
	g_assert_cmpuint(tally.right, >, 1000);
	g_assert_cmpuint(tally.wrong, <, tally.right / 200);
	g_assert_cmpuint(tally.unknown, <, tally.right / 50);
	cs_close(&tally.capstone);
	g_hash_table_unref(tally.seen);
	module_unref(tally.module);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/code-analysis/libc", test_libc);
	return run_tests_in_scratch();
}

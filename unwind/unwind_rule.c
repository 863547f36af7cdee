// Chooses a frame's unwind rule: from well-known code, call frame information or the machine code.
#include "unwind/unwind_rule.h"

#include <string.h>

#include "unwind/cfi.h"
#include "unwind/code_analysis.h"
#include "unwind/module_private.h"

// Landmarks are code of the C libraries whose call frame information is missing or misleading.
static const struct landmark {
	const char *code;
	size_t size;
	size_t pc_position;
	enum unwind_kind kind;
} landmarks[] = {
	// The signal trampoline is here at each instruction: mov $SYS_rt_sigreturn, %rax; syscall
	{ "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9, 0, UNWIND_SIGNAL },
	{ "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9, 7, UNWIND_SIGNAL },
	// The function given to makecontext returns to: [endbr64;] mov %rbx, %rsp
	{ "\x48\x89\xdc", 3, 0, UNWIND_OUTERMOST },
	{ "\xf3\x0f\x1e\xfa\x48\x89\xdc", 7, 0, UNWIND_OUTERMOST },
	// musl's clone starts a thread with: xor %ebp, %ebp; pop %rdi; call *%r9
	{ "\x31\xed\x5f\x41\xff\xd1", 6, 6, UNWIND_OUTERMOST },
};

static const struct landmark *landmark_at(const struct elf_file *file, uint64_t offset)
{
	for (size_t i = 0; i < G_N_ELEMENTS(landmarks); i++) {
		const struct landmark *landmark = &landmarks[i];
		uint8_t code[16];

		if (elf_file_read(file, offset - landmark->pc_position, landmark->size, code) ==
			    landmark->size &&
		    memcmp(code, landmark->code, landmark->size) == 0)
			return landmark;
	}
	return NULL;
}

static struct cfi *module_cfi(struct module *module)
{
	if (!module->cfi)
		module->cfi = cfi_create(module);
	return module->cfi;
}

static struct rule_and_fde derive_rule(struct module *module, uint64_t offset, bool exact)
{
	struct cfi *cfi = module_cfi(module);
	uint64_t instruction = exact ? offset : offset - 1;
	struct rule_and_fde found = { 0 };
	bool described = cfi_rule(cfi, instruction, &found.rule);

	// A return address that begins a function may have been put there by hand.
	if (!described || cfi_bounds_at(cfi, offset).start == offset) {
		const struct landmark *landmark = landmark_at(module->file, offset);

		if (landmark)
			return (struct rule_and_fde){ .rule.kind = landmark->kind };
	}
	if (described)
		found.fde = cfi_entry_at(cfi, instruction);
	else
		found.rule = analyse_frame(module, offset, exact);
	return found;
}

struct rule_and_fde module_rule_and_fde(struct module *module, uint64_t offset, bool exact)
{
	void *key = GSIZE_TO_POINTER(offset * 2 + exact);

	if (!module->unwind_rules)
		module->unwind_rules = g_hash_table_new_full(NULL, NULL, NULL, g_free);

	struct rule_and_fde *found = g_hash_table_lookup(module->unwind_rules, key);

	if (!found) {
		found = g_new(struct rule_and_fde, 1);
		*found = derive_rule(module, offset, exact);
		g_hash_table_insert(module->unwind_rules, key, found);
	}
	return *found;
}

struct unwind_rule module_unwind_rule(struct module *module, uint64_t offset, bool exact)
{
	return module_rule_and_fde(module, offset, exact).rule;
}

bool module_has_frame_pointer(struct module *module, uint64_t offset)
{
	struct unwind_rule rule;

	return !cfi_is_plain(module_cfi(module), offset) &&
	       cfi_rule(module_cfi(module), offset, &rule) &&
	       (rule.kind == UNWIND_RBP || rule.kind == UNWIND_RBP_INDIRECT);
}

bool module_has_cfi(struct module *module, uint64_t offset)
{
	struct unwind_rule rule;

	return cfi_is_plain(module_cfi(module), offset) ||
	       cfi_rule(module_cfi(module), offset, &rule);
}

struct function_bounds module_function_bounds(struct module *module, uint64_t offset)
{
	return cfi_bounds_at(module_cfi(module), offset);
}

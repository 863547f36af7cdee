// Shows the inside of a module to the files of this directory.
#pragma once

#include <glib.h>

#include "unwind/download.h"
#include "unwind/elf_file.h"
#include "unwind/module.h"
#include "unwind/symbol_table.h"
#include "unwind/unwind_rule.h"

enum downloaded_file { OWN_DEBUG_FILE, SHARED_DEBUG_FILE, DOWNLOADED_FILE_COUNT };

struct module {
	gatomicrefcount references;
	GRecMutex lock; // symbolize() and module_each_function() hold it.
	struct elf_file *file;
	char *path;
	char *build_id;
	int root_fd;
	GStringChunk *strings;

	// The rest is filled in on first use.
	struct symbol_table dynamic_symbols;
	struct elf_file *debug_file;
	struct elf_file *mini_debug_file;
	struct cfi *cfi;
	GHashTable *unwind_rules;
	struct stack_effects *stack_effects;
	struct symbolizer *symbolizer;
	struct type_finder *type_finder;
	struct download *downloads[DOWNLOADED_FILE_COUNT];
	struct download *awaited; // `symbolizer` was made without this download. It may be NULL.
	bool has_read_dynamic_symbols;
	bool has_sought_debug_file;
	bool has_sought_mini_debug_file;
};

const struct symbol_table *module_dynamic_symbols(struct module *module);

// Returns the separate debug file on a local disk, or NULL.
struct elf_file *module_debug_file(struct module *module);

// Visits what a thorough module_each_function() does, and also resolvers and assembler labels.
void module_each_code_symbol(struct module *module,
			     void (*visit)(const struct symbol *symbol, void *context),
			     void *context);

struct rule_and_fde {
	struct unwind_rule rule;
	uint64_t fde; // It is the offset of the rule's entry in .eh_frame, or 0.
};

// This is module_unwind_rule() for libunwind, which needs the rule's source.
struct rule_and_fde module_rule_and_fde(struct module *module, uint64_t offset, bool exact);

void symbolizer_destroy(struct symbolizer *symbolizer);
void type_finder_destroy(struct type_finder *finder);

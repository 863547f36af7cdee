// A module is one ELF file of a target. An `offset` is a run-time address in it, minus the bias.
//
// The file is not trusted: damage costs the answers that depend on it and nothing else. Everything
// is read on first use. Threads may share a module for symbolize() and module_each_function() only.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct module;

// Takes `fd`. `path` is the name that the target knows. Separate debug files are also sought
// below the directory `root_fd` (the target's root), which is duplicated; -1 for none.
// Returns NULL if this is no x86-64 ELF file.
struct module *module_open(int fd, const char *path, int root_fd);
struct module *module_ref(struct module *module);
void module_unref(struct module *module);

int module_fd(const struct module *module);
const char *module_path(const struct module *module);
const char *module_build_id(const struct module *module); // It is in hex, or "".
const char *module_soname(const struct module *module); // It may be "".
bool module_has_section(const struct module *module, const char *name);
// Returns whether `offset` lies in one of the sections of the PLT.
bool module_is_plt(const struct module *module, uint64_t offset);
// Returns whether `text` occurs in .rodata.
bool module_has_constant(const struct module *module, const char *text);

// Returns the offset at which the executable segment that holds `offset` ends, or 0.
uint64_t module_code_end(const struct module *module, uint64_t offset);
uint64_t module_code_start(const struct module *module, uint64_t offset);
// Copies up to `size` bytes at `offset` as the file has them, and returns their number.
size_t module_read(const struct module *module, uint64_t offset, void *buffer, size_t size);

struct symbol {
	const char *name; // The module owns this mangled name, which has no version.
	uint64_t offset;
	uint64_t size;
	bool global; // A weak symbol counts as global.
	bool is_resolver; // It is an IFUNC: it returns the version of the function to use.
	bool is_thread_local; // Its offset is within the module's block of thread-local storage.
};

// Visits every function that the module defines in its dynamic and static symbol tables, in no
// order, perhaps twice. With `thorough`, also those that only a local separate debug file or
// MiniDebugInfo names. Never reads DWARF or uses the network.
void module_each_function(struct module *module, bool thorough,
			  void (*visit)(const struct symbol *symbol, void *context), void *context);

// Visits the resolvers too.
void module_each_function_or_resolver(struct module *module, bool thorough,
				      void (*visit)(const struct symbol *symbol, void *context),
				      void *context);

// Visits the module's variables in the same way.
void module_each_variable(struct module *module, bool thorough,
			  void (*visit)(const struct symbol *symbol, void *context), void *context);
// Returns whether the module takes a symbol whose name `matches` from another.
bool module_imports_any(struct module *module, bool (*matches)(const char *name));
// Returns the size of the module's block of thread-local storage, with the padding that aligns it.
uint64_t module_thread_local_size(const struct module *module);

// Returns the offset of the function at `index` in .init_array, or 0 past the end or if only a
// relocation names it, as in the output of lld.
uint64_t module_constructor(const struct module *module, size_t index);

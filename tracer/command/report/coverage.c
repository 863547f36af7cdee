// The last section: which allocators were hooked, and what the tracer could not see.
#include "tracer/base/table.h"
#include "tracer/base/text.h"
#include "tracer/command/report/sections.h"

enum { NOTE_ROWS = 10, NAMES_LISTED = 4 };

// "malloc, free and 8 more".
static void append_names(GString *out, const GPtrArray *names)
{
	for (guint i = 0; i < MIN(names->len, NAMES_LISTED); i++) {
		g_string_append(out, i ? ", " : "");
		text_append_safe(out, names->pdata[i]);
	}
	if (names->len > NAMES_LISTED)
		g_string_append_printf(out, " and %u more", names->len - NAMES_LISTED);
}

static void describe_module(const struct catalog *catalog, const GArray *allocators,
			    const char *module, GString *out)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	for (guint i = 0; i < allocators->len; i++) {
		const struct allocator_info *allocator =
			catalog_allocator(catalog, g_array_index(allocators, uint32_t, i));
		if (g_str_equal(catalog_module_name(catalog, allocator->module), module))
			add_once(names, allocator->name);
	}
	append_names(out, names);
	g_string_append(out, " in ");
	text_append_safe(out, module);
}

static void add_allocator(GArray *allocators, bool *listed, uint32_t allocator)
{
	if (!listed[allocator])
		g_array_append_val(allocators, allocator);
	listed[allocator] = true;
}

// The best known come first, and then those that allocated.
static GArray *list_allocators(const struct profile *profile)
{
	static const char *const best_known[] = { "malloc", "free", NULL };
	GArray *allocators = g_array_new(false, false, sizeof(uint32_t));
	g_autofree bool *listed =
		table_alloc(catalog_allocator_count(profile->catalog), sizeof(bool));
	for (size_t i = 0; i < profile->process_count; i++) {
		const struct profile_process *process = &profile->processes[i];
		for (size_t j = 0; j < process->allocator_count; j++) {
			uint32_t id = process->allocators[j];
			if (g_strv_contains(best_known,
					    catalog_allocator(profile->catalog, id)->name))
				add_allocator(allocators, listed, id);
		}
		for (size_t j = 0; j < process->site_count; j++)
			add_allocator(allocators, listed, process->sites[j].allocator);
		for (size_t j = 0; j < process->allocator_count; j++)
			add_allocator(allocators, listed, process->allocators[j]);
	}
	return allocators;
}

static void print_hooks(struct printer *printer, const struct profile *profile)
{
	g_autoptr(GArray) allocators = list_allocators(profile);
	g_autoptr(GPtrArray) modules = g_ptr_array_new();
	for (guint i = 0; i < allocators->len; i++) {
		uint32_t module =
			catalog_allocator(profile->catalog, g_array_index(allocators, uint32_t, i))
				->module;
		add_once(modules, catalog_module_name(profile->catalog, module));
	}
	if (!modules->len)
		return;
	g_autoptr(GString) text = g_string_new("Hooked ");
	for (guint i = 0; i < modules->len; i++) {
		g_string_append(text, i ? "; " : "");
		describe_module(profile->catalog, allocators, modules->pdata[i], text);
	}
	begin_row(printer);
	print_paragraph(printer, STYLE_DIM, g_string_append_c(text, '.')->str);
}

static void print_nameless_modules(struct printer *printer)
{
	if (!printer->nameless_modules->len)
		return;
	g_autoptr(GString) text = g_string_new("Function names are missing in ");
	append_names(text, printer->nameless_modules);
	g_string_append(text, ": build with -g, install debug packages or set DEBUGINFOD_URLS.");
	begin_row(printer);
	print_paragraph(printer, STYLE_PLAIN, text->str);
}

struct shared_note {
	const char *text;
	pid_t first_pid;
	size_t count;
};

static void print_note(struct printer *printer, const struct shared_note *note, bool name_processes)
{
	g_autoptr(GString) text = g_string_new(NULL);
	text_append_safe(text, note->text);
	if (name_processes && note->count > 1)
		g_string_append_printf(text, " (pid %d and %zu more)", note->first_pid,
				       note->count - 1);
	else if (name_processes)
		g_string_append_printf(text, " (pid %d)", note->first_pid);
	begin_row(printer);
	print(printer, STYLE_WARNING, "Note: ");
	print_paragraph(printer, STYLE_PLAIN, text->str);
}

static void print_notes(struct printer *printer, const struct profile *profile)
{
	g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) by_text = g_hash_table_new(g_str_hash, g_str_equal);
	for (size_t i = 0; i < profile->process_count; i++) {
		const struct profile_process *process = &profile->processes[i];
		for (size_t j = 0; j < process->note_count; j++) {
			struct shared_note *note = g_hash_table_lookup(by_text, process->notes[j]);
			if (!note) {
				note = g_new(struct shared_note, 1);
				*note = (struct shared_note){ process->notes[j], process->pid, 0 };
				g_hash_table_insert(by_text, (void *)note->text, note);
				g_ptr_array_add(notes, note);
			}
			note->count++;
		}
	}
	guint shown = MIN(notes->len, MAX(printer->top, NOTE_ROWS));
	for (guint i = 0; i < shown; i++)
		print_note(printer, notes->pdata[i], profile->process_count > 1);
	print_omitted(printer, notes->len - shown);
}

static void print_count(struct printer *printer, uint64_t count, const char *noun, const char *rest)
{
	if (!count)
		return;
	begin_row(printer);
	print(printer, STYLE_PLAIN, "%s %s.\n", show_counted(printer, (int64_t)count, noun).text,
	      rest);
}

void print_coverage(struct printer *printer, const struct profile *profile)
{
	uint64_t truncated = 0;
	uint64_t unknown = 0;
	uint64_t failed = 0;
	for (size_t i = 0; i < profile->process_count; i++) {
		truncated += (uint64_t)profile->processes[i].truncated_stacks;
		unknown += (uint64_t)profile->processes[i].unknown_frees;
		failed += (uint64_t)profile->processes[i].failed_calls;
	}
	begin_section(printer, "Coverage");
	print_notes(printer, profile);
	print_count(printer, truncated, "allocation",
		    "with a stack that was cut short (see --depth)");
	print_count(printer, unknown, "free",
		    "of memory not seen allocated, such as blocks from before a fork or an attach");
	print_count(printer, failed, "request", "for memory that failed");
	print_nameless_modules(printer);
	print_hooks(printer, profile);
}

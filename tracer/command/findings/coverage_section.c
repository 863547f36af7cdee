// The last section: what the tracer could not see, and which allocators it hooked.
#include "tracer/base/table.h"
#include "tracer/base/text.h"
#include "tracer/command/findings/section.h"
#include "tracer/command/findings/worth.h"

enum { NOTE_ROWS = 10, NAMES_LISTED = 4, FEW_NAMES_LISTED = 2 };

// Appends "malloc, free and 8 more".
static void add_names(struct finding *row, const GPtrArray *names, guint listed)
{
	for (guint i = 0; i < MIN(names->len, listed); i++)
		finding_add_remark(row, "%s%s", i ? ", " : "", (const char *)names->pdata[i]);
	if (names->len > listed)
		finding_add_remark(row, " and %u more", names->len - listed);
}

static void describe_module(const struct catalog *catalog, const GArray *allocators,
			    const char *module, guint listed, struct finding *row)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	for (guint i = 0; i < allocators->len; i++) {
		const struct allocator_info *allocator =
			catalog_allocator(catalog, g_array_index(allocators, uint32_t, i));
		if (g_str_equal(catalog_module_name(catalog, allocator->module), module))
			add_once(names, allocator->name);
	}
	add_names(row, names, listed);
	finding_add_remark(row, " in %s", module);
}

static void add_allocator(GArray *allocators, bool *listed, uint32_t allocator)
{
	if (!listed[allocator])
		g_array_append_val(allocators, allocator);
	listed[allocator] = true;
}

// The best known come first, and then those that allocated.
static GArray *list_allocators(const struct catalog *catalog,
			       const struct profile_process *processes, size_t count)
{
	static const char *const best_known[] = { "malloc", "free", NULL };
	GArray *allocators = g_array_new(false, false, sizeof(uint32_t));
	g_autofree bool *listed = table_alloc(catalog_allocator_count(catalog), sizeof(bool));
	for (size_t i = 0; i < count; i++) {
		const struct profile_process *process = &processes[i];
		for (size_t j = 0; j < process->allocator_count; j++) {
			uint32_t id = process->allocators[j];
			if (g_strv_contains(best_known, catalog_allocator(catalog, id)->name))
				add_allocator(allocators, listed, id);
		}
		for (size_t j = 0; j < process->site_count; j++)
			add_allocator(allocators, listed, process->sites[j].allocator);
		for (size_t j = 0; j < process->allocator_count; j++)
			add_allocator(allocators, listed, process->allocators[j]);
	}
	return allocators;
}

static void add_hooks(struct section *section, size_t count)
{
	const struct catalog *catalog = section->finder->profile->catalog;
	g_autoptr(GArray) allocators = list_allocators(catalog, section->process, count);
	g_autoptr(GPtrArray) modules = g_ptr_array_new();
	for (guint i = 0; i < allocators->len; i++) {
		uint32_t module =
			catalog_allocator(catalog, g_array_index(allocators, uint32_t, i))->module;
		add_once(modules, catalog_module_name(catalog, module));
	}
	if (!modules->len)
		return;
	struct finding *row = section_add_row(section);
	for (guint i = 0; i < modules->len; i++) {
		finding_add_remark(row, i ? "; " : "Hooked ");
		describe_module(catalog, allocators, modules->pdata[i],
				modules->len > 1 ? FEW_NAMES_LISTED : NAMES_LISTED, row);
	}
	finding_add_remark(row, ".");
}

static void add_nameless_modules(struct section *section)
{
	GPtrArray *modules = section->finder->nameless_modules;
	if (!modules->len)
		return;
	struct finding *row = section_add_row(section);
	finding_add_remark(row, "Function names are missing in ");
	add_names(row, modules, NAMES_LISTED);
	finding_add_remark(row, ": build with -g, install debug packages or set DEBUGINFOD_URLS.");
	g_ptr_array_set_size(modules, 0);
}

struct shared_note {
	const char *text;
	pid_t first_pid;
	size_t count;
};

static void add_note(struct section *section, const struct shared_note *note, bool name_processes)
{
	struct finding *row = section_add_row(section);
	row->tone = TONE_UNSURE;
	finding_add_title(row, "Note: ");
	finding_add_remark(row, "%s", note->text);
	if (name_processes && note->count > 1)
		finding_add_remark(row, " (pid %d and %zu more)", note->first_pid, note->count - 1);
	else if (name_processes)
		finding_add_remark(row, " (pid %d)", note->first_pid);
}

static void add_notes(struct section *section, size_t count)
{
	g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) by_text = g_hash_table_new(g_str_hash, g_str_equal);
	for (size_t i = 0; i < count; i++) {
		const struct profile_process *process = &section->process[i];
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
	size_t shown = MIN(notes->len, MAX(section->limit, NOTE_ROWS));
	for (guint i = 0; i < shown; i++)
		add_note(section, notes->pdata[i], count > 1);
	section->omitted = notes->len - shown;
}

static void add_count(struct section *section, int64_t count, const char *noun, const char *rest)
{
	if (count)
		finding_add_remark(section_add_row(section), "%s %s.",
				   show_counted(section->finder->profile, count, noun).text, rest);
}

static void add_unused_suppressions(struct section *section)
{
	const struct profile *profile = section->finder->profile;
	size_t count = profile->unused_suppression_count;
	size_t listed = MIN(count, section->limit ?: NAMES_LISTED);
	if (!count)
		return;
	struct finding *row = section_add_row(section);
	finding_add_remark(row, "Unused suppressions: ");
	for (size_t i = 0; i < listed; i++) {
		const struct suppression_origin *entry = &profile->unused_suppressions[i];
		finding_add_remark(row, "%s%s (%s:%u)", i ? ", " : "", entry->name,
				   text_basename(entry->path), entry->line);
	}
	if (count > listed)
		finding_add_remark(row, " and %zu more", count - listed);
	finding_add_remark(row, ".");
}

// A free that is listed as misuse is no gap in what was seen.
static int64_t unexplained_frees(const struct profile *profile,
				 const struct profile_process *process)
{
	int64_t count = process->unknown_frees;
	for (size_t i = 0; !profile->base && i < process->misuse_count; i++) {
		const struct misuse *misuse = &process->misuses[i];
		if (misuse->kind == MISUSE_DOUBLE_FREE || misuse->kind == MISUSE_INTERIOR_FREE)
			count -= MIN(count, misuse->count);
	}
	return count;
}

struct section *find_coverage(struct finder *finder, const struct profile_process *processes,
			      size_t count)
{
	static const struct section_kind kind = {
		.id = "coverage", .title = "Coverage", .label = "Coverage", .layout = LAYOUT_NOTES
	};
	struct section *section = section_new(&kind, finder, processes);
	int64_t truncated = 0;
	int64_t unknown = 0;
	int64_t failed = 0;
	for (size_t i = 0; i < count; i++) {
		value_add(&truncated, processes[i].truncated_stacks, 1);
		value_add(&unknown, unexplained_frees(finder->profile, &processes[i]), 1);
		value_add(&failed, processes[i].failed_calls, 1);
	}
	add_notes(section, count);
	for (const char **glob = finder->profile->idle_focus; glob && *glob; glob++) {
		g_autofree char *text = g_strdup_printf("--focus '%s' matched no stack.", *glob);
		add_note(section, &(struct shared_note){ .text = text }, false);
	}
	add_count(section, truncated, "allocation",
		  "with a stack that was cut short (see --depth)");
	add_count(section, unknown, "free",
		  "of memory not seen allocated, such as blocks from before a fork or an attach");
	add_count(section, failed, "request", "for memory that failed");
	add_unused_suppressions(section);
	add_nameless_modules(section);
	add_hooks(section, count);
	section_appraise(section);
	return section;
}

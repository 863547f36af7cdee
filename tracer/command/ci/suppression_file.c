// Lists an entry for each site of a leak or a misuse. The entries are sorted, and hold no figures,
// so the file changes only when the faults do.
#include "tracer/command/ci/suppression_file.h"

#include "tracer/command/suppressions/compose.h"

static void add_entries(struct catalog *catalog, const struct profile_process *process,
			GHashTable *entries)
{
	for (size_t i = 0; i < process->site_count; i++) {
		const struct profile_site *site = &process->sites[i];
		struct site_info stack = { .allocator = site->allocator,
					   .frames = site->frames,
					   .depth = site->depth };
		if (leaks_lost(&site->leaks).blocks || site->leaks.kinds[LEAK_POSSIBLE].blocks)
			g_hash_table_add(entries, compose_leak_entry(catalog, &stack));
	}
	for (size_t i = 0; i < process->misuse_count; i++) {
		const struct misuse *misuse = &process->misuses[i];
		g_hash_table_add(entries, compose_misuse_entry(
						  catalog, misuse_kind_name(misuse->kind), misuse));
	}
}

void suppression_file_write(const struct profile *profile, FILE *out)
{
	g_autoptr(GHashTable) entries =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	bool is_partial = false;
	for (size_t i = 0; i < profile->process_count; i++) {
		add_entries(profile->catalog, &profile->processes[i], entries);
		is_partial |= process_lacks_check(&profile->processes[i]);
	}
	fputs("# Accepted leaks and misuse, for --suppressions of ptrace-mtrace or Valgrind.\n"
	      "# The first line of an entry is its name: say there why it is accepted.\n",
	      out);
	if (is_partial)
		fputs("# A process was not checked for leaks, so entries may be missing.\n", out);
	g_autoptr(GList) sorted =
		g_list_sort(g_hash_table_get_keys(entries), (GCompareFunc)g_strcmp0);
	for (const GList *entry = sorted; entry; entry = entry->next)
		fprintf(out, "\n%s", (const char *)entry->data);
}

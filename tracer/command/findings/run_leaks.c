// The leaks of several processes as one list, so that a line that leaks in every test is one row.
#include "tracer/command/findings/command_label.h"
#include "tracer/command/findings/library_code.h"
#include "tracer/command/findings/report_verdict.h"
#include "tracer/command/findings/section.h"
#include "tracer/command/findings/worth.h"

enum { COMMAND_WIDTH = 60, PEERS_COMPARED = 10 };

// This holds the leaking sites of some processes, as if one process had them all.
struct gathered_leaks {
	GArray *sites; // Of struct profile_site.
	GPtrArray *processes; // The one that each site came from.
	GArray *numbers; // The site_number() that each site had there.
	GPtrArray *hangers; // It owns the sites' lists of hangers.
	struct leaks leaks;
};

// Gives a gathered site its own hangers, which lead to other gathered sites.
static void renumber_hangers(struct gathered_leaks *gathered, struct site_structure *structure,
			     const uint32_t *indexes)
{
	const struct site_structure old = *structure;
	structure->hangers = g_new(struct profile_hanger, old.hanger_count);
	structure->hanger_count = 0;
	g_ptr_array_add(gathered->hangers, structure->hangers);
	for (size_t i = 0; i < old.hanger_count; i++) {
		struct profile_hanger hanger = old.hangers[i];
		hanger.site = indexes[hanger.site];
		if (hanger.site != NO_ID)
			structure->hangers[structure->hanger_count++] = hanger;
	}
}

static void gather_leaks(struct gathered_leaks *gathered, const struct profile_process *process)
{
	g_autofree uint32_t *indexes = g_new(uint32_t, process->site_count);
	guint first = gathered->sites->len;
	for (size_t i = 0; i < process->site_count; i++) {
		const struct profile_site *site = &process->sites[i];
		indexes[i] = leaks_weight(&site->leaks) ? gathered->sites->len : NO_ID;
		if (indexes[i] == NO_ID)
			continue;
		uint32_t number = site_number(process, i);
		g_array_append_vals(gathered->sites, site, 1);
		g_array_append_val(gathered->numbers, number);
		g_ptr_array_add(gathered->processes, (void *)process);
		leaks_add(&gathered->leaks, &site->leaks, 1);
	}
	for (guint i = first; i < gathered->sites->len; i++)
		renumber_hangers(gathered,
				 &g_array_index(gathered->sites, struct profile_site, i).structure,
				 indexes);
}

// Replaces the row's sites, which mean nothing to its readers, by a word on their processes.
static void name_processes(const struct gathered_leaks *gathered, struct finding *row)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) peers = g_ptr_array_new();
	for (guint i = 0; i < row->sites->len; i++) {
		void *process = gathered->processes->pdata[g_array_index(row->sites, uint32_t, i)];
		if (g_hash_table_add(seen, process) && peers->len < PEERS_COMPARED)
			g_ptr_array_add(peers, process);
	}
	const struct profile_process *worst = peers->pdata[0];
	g_autofree char *command = command_label(worst, peers, COMMAND_WIDTH);
	struct finding *detail = finding_add_detail(row);
	finding_add_title(detail, "in %s (pid %d)", command, worst->pid);
	guint others = g_hash_table_size(seen) - 1;
	if (others)
		finding_add_title(detail, " and %u more process%s", others,
				  others == 1 ? "" : "es");
	g_array_set_size(row->sites, 0);
	for (guint i = 0; i < row->callers->len; i++)
		g_array_set_size(((struct finding *)row->callers->pdata[i])->sites, 0);
}

static struct section *find_run_leaks(struct finder *finder, bool installed)
{
	const struct profile *profile = finder->profile;
	g_autoptr(GArray) sites = g_array_new(false, false, sizeof(struct profile_site));
	g_autoptr(GPtrArray) processes = g_ptr_array_new();
	g_autoptr(GArray) numbers = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GPtrArray) hangers = g_ptr_array_new_with_free_func(g_free);
	struct gathered_leaks gathered = { .sites = sites, processes, numbers, hangers };
	for (size_t i = 0; i < profile->process_count; i++) {
		const struct profile_process *process = &profile->processes[i];
		if (process->checked && process_is_installed(profile, process) == installed)
			gather_leaks(&gathered, process);
	}
	const struct profile_process together = { .checked = true,
						  .leaks = gathered.leaks,
						  .sites = (void *)sites->data,
						  .site_count = sites->len,
						  .site_numbers = (void *)numbers->data,
						  .structure.is_known = true };
	struct section *section = section_new(&leak_section, finder, &together);
	leak_section.find(section);
	section->process = NULL;
	for (guint i = 0; i < section->rows->len; i++)
		name_processes(&gathered, section->rows->pdata[i]);
	section_appraise(section);
	return section;
}

GPtrArray *find_run_sections(struct finder *finder)
{
	GPtrArray *sections = g_ptr_array_new_with_free_func((GDestroyNotify)section_free);
	if (finder->profile->process_count < 2)
		return sections;
	// A test suite's own leaks come before those of the shell or the perl that it runs.
	for (int installed = 0; installed < 2; installed++) {
		struct section *section = find_run_leaks(finder, installed);
		if (sections->len) {
			section_set_title(section, "Leaks in the system's programs");
			section_cap_worth(section, WORTH_ASIDE);
		}
		if (section->rows->len)
			g_ptr_array_add(sections, section);
		else
			section_free(section);
	}
	return sections;
}

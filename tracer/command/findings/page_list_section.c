// --pages: every accessed page in order of address, which with --focus is the heat of one block.
#include <inttypes.h>
#include <math.h>

#include "tracer/command/findings/sums.h"
#include "tracer/command/profile/patterns.h"

enum { BAR_WIDTH = 16 };

static double accesses_of(const struct profile_page *page)
{
	return (double)HEAT(page);
}

static void add_gap(struct section *section, uint64_t pages)
{
	struct finding *row = section_add_row(section);
	finding_add_accesses(section, row, 0, 0);
	finding_add_remark(row, "… %s",
			   show_counted(section->finder->profile, (int64_t)pages, "page").text);
}

static void add_listed_page(struct section *section, const struct profile_page *page,
			    double busiest)
{
	struct finding *row = section_add_row(section);
	finding_add_accesses(section, row, page->loads, page->stores);
	g_autoptr(GString) bar = g_string_new(NULL);
	for (int i = 0; i < BAR_WIDTH; i++)
		g_string_append(bar, i < ceil(BAR_WIDTH * accesses_of(page) / busiest) ? "█" : " ");
	finding_add_title(row, "0x%" PRIx64 "  %s", page->address, bar->str);
	finding_name_page(section, row, page);
}

static void list_pages(struct section *section)
{
	const struct profile_process *process = section->process;
	if (!section->finder->profile->lists_pages)
		return;
	const struct profile_page *end = process->pages + process->page_count;
	double busiest = 1;
	for (const struct profile_page *page = process->pages; page < end; page++)
		busiest = page_is_in_focus(process, page) ? fmax(busiest, accesses_of(page))
							  : busiest;
	const struct profile_page *previous = NULL;
	for (const struct profile_page *page = process->pages; page < end; page++) {
		if (!page_is_in_focus(process, page))
			continue;
		if (previous && page->address - previous->address > HEAP_PAGE_SIZE)
			add_gap(section, (page->address - previous->address) / HEAP_PAGE_SIZE - 1);
		add_listed_page(section, page, busiest);
		previous = page;
	}
}

const struct section_kind page_list_section = {
	.id = "page_list",
	.title = "Pages in order of address",
	.label = "Pages in order",
	.help = "Every accessed page of the sites that are listed.",
	.layout = LAYOUT_TABLE,
	.needs = METRIC_LOADS,
	.find = list_pages,
};

// The sections on loads and stores: the pages, blocks and source lines that have the most.
#include <inttypes.h>

#include "disasm/instruction_text.h"
#include "tracer/base/for_each.h"
#include "tracer/base/map.h"
#include "tracer/command/findings/ranking.h"
#include "tracer/command/findings/sums.h"
#include "tracer/command/heap/runtime.h"
#include "tracer/command/profile/patterns.h"

enum {
	// Lines are summed over this many of the busiest instructions for each row shown.
	INSTRUCTIONS_PER_ROW = 400,
	// The system's libraries get rows only if they make this many accesses in all.
	NOTABLE_ACCESSES = 10000,
};

// The share is of the heap's heat and `others`.
static void add_accesses(const struct section *section, struct finding *row, int64_t loads,
			 int64_t stores, uint64_t heat, int64_t others)
{
	const struct totals *totals = &section->process->totals;
	finding_add_accesses(section, row, loads, stores);
	finding_add_share(section, row, (int64_t)heat, (int64_t)(HEAT(totals) + others));
}

// An instruction has one counter for the heap and the program's own mappings.
static int64_t mapped_accesses(const struct profile_memory *memory)
{
	int64_t accesses = 0;
	for (size_t i = 0; i < memory->mapping_count; i++) {
		value_add(&accesses, memory->mappings[i].loads, 1);
		value_add(&accesses, memory->mappings[i].stores, 1);
	}
	return accesses;
}

static uint64_t page_weight(const void *item)
{
	const struct profile_page *page = item;
	return HEAT(page);
}

static void add_page(struct section *section, const struct profile_page *page)
{
	struct finding *row = section_add_row(section);
	add_accesses(section, row, page->loads, page->stores, HEAT(page), 0);
	finding_add_title(row, "0x%" PRIx64, page->address);
	finding_name_page(section, row, page);
}

static GArray *focus_pages(const struct profile_process *process)
{
	GArray *pages = g_array_new(false, false, sizeof(struct profile_page));
	for (size_t i = 0; i < process->page_count; i++) {
		if (page_is_in_focus(process, &process->pages[i]))
			g_array_append_val(pages, process->pages[i]);
	}
	return pages;
}

static void find_hot_pages(struct section *section)
{
	const struct profile_process *process = section->process;
	g_autoptr(GArray) focused = process->site_numbers ? focus_pages(process) : NULL;
	size_t total;
	g_autoptr(GPtrArray) ranked =
		rank_items(focused ? (void *)focused->data : process->pages,
			   focused ? focused->len : process->page_count, sizeof(*process->pages),
			   page_weight, section->limit, &total);
	for (guint i = 0; i < ranked->len; i++)
		add_page(section, ranked->pdata[i]);
	section->omitted = total - ranked->len;
}

const struct section_kind hot_page_section = {
	.id = "pages",
	.title = "Hottest pages",
	.label = "Hottest pages",
	.help = "Each page is named by the site that was accessed most on it.",
	.layout = LAYOUT_TABLE,
	.rows = 3,
	.needs = METRIC_LOADS,
	.essential = true,
	.find = find_hot_pages,
};

static uint64_t access_weight(const struct profile_site *site)
{
	return HEAT(&site->totals);
}

static void describe_accessed(const struct section *section, struct finding *row,
			      const struct profile_site *sum)
{
	add_accesses(section, row, sum->totals.loads, sum->totals.stores, HEAT(&sum->totals), 0);
}

const struct section_kind accessed_section = {
	.id = "accessed",
	.title = "Most accessed blocks, by allocation site",
	.label = "Most accessed",
	.help = "The loads and stores that hit the blocks of each line.",
	.layout = LAYOUT_TABLE,
	.rows = 3,
	.needs = METRIC_LOADS,
	.ranking = RANKING(.weigh = access_weight, .describe = describe_accessed),
};

// This holds the instructions of one line. Without line information, those of one function.
struct source_line {
	const struct profile_accessor *busiest;
	int64_t loads;
	int64_t stores;
	int64_t discount;
};

static bool is_in_system(const struct catalog *catalog, const struct profile_accessor *accessor)
{
	return runtime_is_system_module(catalog, catalog_frame(catalog, accessor->frame)->module);
}

static bool system_is_notable(const struct catalog *catalog, const struct profile_process *process)
{
	uint64_t accesses = 0;
	for (size_t i = 0; i < process->accessor_count && accesses < NOTABLE_ACCESSES; i++) {
		const struct profile_accessor *accessor = &process->accessors[i];
		if (is_in_system(catalog, accessor))
			accesses += magnitude(accessor->loads) + magnitude(accessor->stores);
	}
	return accesses >= NOTABLE_ACCESSES;
}

// Reading a module's debug information is slow, so only those with a busy instruction are read.
static GArray *sum_by_line(const struct section *section, bool show_system)
{
	const struct profile_process *process = section->process;
	const struct catalog *catalog = section->finder->profile->catalog;
	GArray *lines = g_array_new(false, false, sizeof(struct source_line));
	AUTO_MAP(indexes);
	AUTO_MAP(busy_modules);
	for (size_t i = 0; i < MIN(process->accessor_count, section->limit * INSTRUCTIONS_PER_ROW);
	     i++) {
		const struct profile_accessor *accessor = &process->accessors[i];
		if (!show_system && is_in_system(catalog, accessor))
			continue;
		uint32_t module = catalog_frame(catalog, accessor->frame)->module;
		if (lines->len < 2 * section->limit)
			map_insert(&busy_modules, module);
		else if (!map_find(&busy_modules, module))
			continue;
		uint32_t label = blame_begin(section->finder->blame, &accessor->frame, 1).label->id;
		struct source_line *sum = map_element(&indexes, label, lines,
						      &(struct source_line){ .busiest = accessor });
		value_add(&sum->loads, accessor->loads, 1);
		value_add(&sum->stores, accessor->stores, 1);
		value_add(&sum->discount, accessor->discount, 1);
	}
	return lines;
}

static uint64_t line_weight(const void *item)
{
	const struct source_line *line = item;
	return HEAT(line);
}

static bool has_line(const struct section *section, const struct finding *row)
{
	struct place place = g_array_index(row->path, struct place, 0);
	return catalog_frame(section->finder->profile->catalog, place.frame)
		->locations[place.location]
		.line;
}

// A row is a whole function where lines are unknown, and the title says so.
static void choose_title(struct section *section, bool show_system)
{
	const struct profile *profile = section->finder->profile;
	if (profile->base) {
		section_set_title(section, "Functions whose accesses to the heap changed most");
		return;
	}
	guint with_line = 0;
	for (guint i = 0; i < section->rows->len; i++)
		with_line += has_line(section, section->rows->pdata[i]);
	const char *reason = with_line ? " (functions, where there is no line information)"
				       : " (they have no line information)";
	section_set_title(section, "%s that access the heap%s most%s%s",
			  with_line ? "Source lines" : "Functions",
			  mapped_accesses(&section->process->memory) ? " and the mappings" : "",
			  show_system || !with_line ? "" : ", outside the runtime",
			  with_line < section->rows->len ? reason : "");
}

// Where debug information gives no line, the instruction tells which access is meant.
static void add_instruction(const struct section *section, struct finding *row,
			    const struct profile_accessor *accessor)
{
	const struct frame_info *frame =
		catalog_symbolize(section->finder->profile->catalog, accessor->frame);
	g_autofree char *text = instruction_text(&accessor->instruction);
	if (text && !frame->locations[0].line)
		finding_add_remark(row, "%s: %s", frame->locations[0].function ? ", most at" : "",
				   text);
}

static void find_accessors(struct section *section)
{
	// An instruction's accesses are not known by site, so --focus cannot narrow them.
	if (section->process->site_numbers)
		return;
	bool show_system = system_is_notable(section->finder->profile->catalog, section->process);
	g_autoptr(GArray) lines = sum_by_line(section, show_system);
	g_autoptr(GPtrArray) ranked =
		rank_items(lines->data, lines->len, sizeof(struct source_line), line_weight,
			   section->limit, NULL);
	FOR_EACH (const struct source_line *, line, ranked) {
		struct finding *row = section_add_row(section);
		add_accesses(section, row, line->loads, line->stores, HEAT(line),
			     mapped_accesses(&section->process->memory));
		finding_set_instruction(section, row, &line->busiest->frame);
		add_instruction(section, row, line->busiest);
	}
	choose_title(section, show_system);
}

const struct section_kind accessor_section = {
	.id = "accessors",
	.title = "Source lines that access the heap most",
	.label = "Accessing code",
	.help = "The code that makes the loads and stores.",
	.layout = LAYOUT_TABLE,
	.rows = 5,
	.needs = METRIC_LOADS,
	.find = find_accessors,
};

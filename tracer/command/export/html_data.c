// The page's data, which profile.js unpacks.
//
// It is far smaller than the JSON report: stacks share their callers in one tree of nodes, names
// are numbers in a table of strings, and counts of 0 are left out.
#include "tracer/command/export/html_data.h"

#include <string.h>

#include "tracer/base/map.h"
#include "tracer/base/short_name.h"
#include "tracer/command/export/html_heat.h"
#include "tracer/command/export/html_holders.h"
#include "tracer/command/export/string_table.h"
#include "tracer/command/findings/process_order.h"
#include "tracer/command/findings/sums.h"
#include "tracer/command/profile/patterns.h"
#include "tracer/command/report/json_findings.h"
#include "tracer/command/report/json_memory.h"

enum {
	LOCATION_NUMBERS = 6, // Name, short name, file, line, module, flags.
	INLINED_FLAG = 1,
	LIBRARY_FLAG = 2,
	NODE_NUMBERS = 2, // Parent, location.
	SECTION_ROWS = 100,
};

// Locations and nodes are numbered from 1. Node 0 is the root: the empty stack.
struct page_data {
	struct json_writer *json;
	const struct profile *profile;
	struct catalog *catalog;
	struct finder *finder;
	const struct profile_process *launched;
	struct string_table strings;
	GArray *locations;
	uint64_t location_count;
	struct map first_locations; // By frame id. Its other locations follow.
	GArray *nodes;
	struct map node_numbers; // By parent and location.
};

static uint64_t first_location(struct page_data *data, const struct frame_info *frame)
{
	uint64_t *first = map_insert(&data->first_locations, frame->id);
	if (*first)
		return *first;
	*first = data->location_count + 1;
	data->location_count += frame->location_count;

	struct string_table *strings = &data->strings;
	uint32_t module =
		string_table_add(strings, catalog_module_path(data->catalog, frame->module));
	for (uint32_t i = 0; i < frame->location_count; i++) {
		const struct location *location = &frame->locations[i];
		uint32_t name = string_table_add_name(strings, data->catalog, frame, location);
		g_autofree char *brief = location->function ? short_name(location->function) : NULL;
		uint32_t short_form = string_table_add(strings, brief);
		bool library = blame_is_library(
			data->finder->blame, (struct place){ .frame = frame->id, .location = i });
		uint32_t flags = location->inlined * INLINED_FLAG | library * LIBRARY_FLAG;
		const uint32_t numbers[LOCATION_NUMBERS] = {
			name,		short_form, string_table_add(strings, location->file),
			location->line, module,	    flags
		};
		g_array_append_vals(data->locations, numbers, LOCATION_NUMBERS);
	}
	return *first;
}

static uint64_t child_node(struct page_data *data, uint64_t parent, uint64_t location)
{
	uint64_t *node = map_insert(&data->node_numbers, parent << 32 | location);
	if (!*node) {
		*node = data->node_numbers.count;
		const uint32_t numbers[NODE_NUMBERS] = { (uint32_t)parent, (uint32_t)location };
		g_array_append_vals(data->nodes, numbers, NODE_NUMBERS);
	}
	return *node;
}

static uint64_t number_place(void *context, struct place place)
{
	struct page_data *data = context;
	return first_location(data, catalog_symbolize(data->catalog, place.frame)) + place.location;
}

static void put_count(struct page_data *data, const char *key, int64_t value)
{
	if (value)
		json_number(data->json, key, value);
}

static void put_text(struct page_data *data, const char *key, const char *text)
{
	json_number(data->json, key, string_table_add(&data->strings, text));
}

// Adds the stack's innermost node, and the node to blame, to the open object.
static void put_stack(void *context, const struct site_info *stack)
{
	struct page_data *data = context;
	struct blame_walk blamed = blame_begin(data->finder->blame, stack->frames, stack->depth);
	uint64_t node = 0;
	uint64_t blamed_node = 0;
	for (uint32_t i = stack->depth; i-- > 0;) {
		const struct frame_info *frame = catalog_symbolize(data->catalog, stack->frames[i]);
		uint64_t first = first_location(data, frame);
		for (uint32_t location = frame->location_count; location-- > 0;) {
			node = child_node(data, node, first + location);
			if (i == blamed.position && location == blamed.at.location)
				blamed_node = node;
		}
	}
	json_number(data->json, "node", (int64_t)node);
	json_number(data->json, "headlineNode", (int64_t)blamed_node);
	if (stack->allocator != NO_ID)
		put_text(data, "allocator",
			 catalog_allocator(data->catalog, stack->allocator)->name);
	put_count(data, "truncated", stack->truncated);
}

// Writes an array, each element of which `put` writes.
#define PUT_ARRAY(data, key, elements, count, put)      \
	do {                                            \
		json_open((data)->json, key, '[');      \
		for (size_t i_ = 0; i_ < (count); i_++) \
			put(data, &(elements)[i_]);     \
		json_close((data)->json, ']');          \
	} while (0)

static void put_index(struct page_data *data, const uint32_t *index)
{
	json_number(data->json, NULL, *index);
}

static void put_counts(struct page_data *data, const struct totals *totals,
		       const struct leaks *leaks)
{
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
		put_count(data, metrics[metric].measure.key, metric_of(metric, totals, leaks));
}

static void put_thread(struct page_data *data, const struct profile_thread *thread)
{
	json_open(data->json, NULL, '[');
	json_number(data->json, NULL, thread->tid);
	put_text(data, NULL, thread->name);
	json_number(data->json, NULL, thread->allocations);
	json_close(data->json, ']');
}

// A distribution that was not measured is left out.
static void put_distribution(struct page_data *data, const char *key, struct distribution values)
{
	if (!values.max)
		return;
	json_open(data->json, key, '[');
	json_number(data->json, NULL, (int64_t)values.min);
	json_number(data->json, NULL, (int64_t)values.median);
	json_number(data->json, NULL, (int64_t)values.max);
	json_close(data->json, ']');
}

static void put_site(struct page_data *data, const struct profile_site *site)
{
	struct site_info stack = stack_of_site(site);
	json_open(data->json, NULL, '{');
	put_stack(data, &stack);
	put_counts(data, &site->totals, &site->leaks);
	put_count(data, "watched", site->watched);
	put_distribution(data, "sizes", site->sizes);
	put_distribution(data, "lifetimes", site->lifetimes);
	PUT_ARRAY(data, "threads", site->threads, site->thread_count, put_thread);
	json_close(data->json, '}');
}

// A page goes by its number, since an address may not fit a JavaScript number. Its sites come last.
static void put_page(struct page_data *data, const struct profile_process *process,
		     const struct profile_page *page)
{
	json_open(data->json, NULL, '[');
	json_number(data->json, NULL, (int64_t)(page->address / HEAP_PAGE_SIZE));
	json_number(data->json, NULL, page->loads);
	json_number(data->json, NULL, page->stores);
	json_number(data->json, NULL, page->discount);
	json_put_page_sites(data->json, process, page);
	json_close(data->json, ']');
}

static void put_sites_and_pages(struct page_data *data, const struct profile_process *process)
{
	json_open(data->json, "sites", '[');
	for (size_t i = 0; i < process->site_count; i++) {
		if (site_number(process, i) != NO_ID)
			put_site(data, &process->sites[i]);
	}
	json_close(data->json, ']');
	json_open(data->json, "pages", '[');
	for (size_t i = 0; i < process->page_count; i++) {
		if (page_is_in_focus(process, &process->pages[i]))
			put_page(data, process, &process->pages[i]);
	}
	json_close(data->json, ']');
}

static void put_sample(struct page_data *data, const struct history_sample *sample)
{
	json_open(data->json, NULL, '[');
	json_number(data->json, NULL, (int64_t)sample->time);
	json_number(data->json, NULL, sample->live_bytes);
	json_number(data->json, NULL, sample->peak_bytes);
	json_close(data->json, ']');
}

static void put_argument(struct page_data *data, const char *const *argument)
{
	put_text(data, NULL, *argument);
}

static void put_life(struct page_data *data, const struct profile_process *process)
{
	static const char *const ends[] = {
		[END_RUNNING] = "running", [END_EXIT] = "exit",		[END_SIGNAL] = "signal",
		[END_EXEC] = "exec",	   [END_DETACHED] = "detached",
	};
	struct json_writer *json = data->json;
	size_t arguments = g_strv_length((char **)process->command);
	json_number(json, "pid", process->pid);
	json_number(json, "parentPid", process->parent_pid);
	PUT_ARRAY(data, "command", process->command, arguments, put_argument);
	json_string(json, "mode", trace_mode_name(process->mode));
	json_string(json, "origin", process_origin_name(process->origin));
	json_string(json, "end", ends[process->end.kind]);
	json_number(json, "endCode", process->end.code);
	json_string(json, "signal",
		    process->end.kind == END_SIGNAL ? sigabbrev_np(process->end.code) : NULL);
	json_number(json, "startTime", (int64_t)process->start_time);
	json_number(json, "peakTime", (int64_t)process->peak_time);
	json_number(json, "endTime", (int64_t)process->end.time);
}

// For each metric that the process lacks, this gives the reason.
static void put_unmeasured(struct page_data *data, const struct profile_process *process)
{
	json_open(data->json, "unmeasured", '{');
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		const char *reason = metric_why_unmeasured(metric, data->profile, process);
		if (reason)
			json_string(data->json, metrics[metric].measure.key, reason);
	}
	json_close(data->json, '}');
}

static void put_process(struct page_data *data, void *const *item)
{
	const struct profile_process *process = *item;
	json_open(data->json, NULL, '{');
	json_number(data->json, "index", process - data->profile->processes);
	put_count(data, "launched", process == data->launched);
	put_life(data, process);
	put_counts(data, &process->totals, &process->leaks);
	put_unmeasured(data, process);
	html_put_heat(data->json, process);
	json_bool(data->json, "selective", process->selective);
	json_put_rss(data->json, &process->memory);
	PUT_ARRAY(data, "timeline", process->timeline, process->sample_count, put_sample);
	put_sites_and_pages(data, process);
	html_put_holders(data->json, data->finder, process);
	json_put_findings(&(struct findings_writer){ data->json, data->finder, number_place,
						     put_stack, data },
			  process);
	json_close(data->json, '}');
}

static void put_metric(struct page_data *data, const struct metric_info *metric)
{
	json_open(data->json, NULL, '{');
	json_string(data->json, "key", metric->measure.key);
	json_string(data->json, "title", metric->measure.title);
	json_bool(data->json, "bytes", metric->measure.unit != UNIT_COUNT);
	json_bool(data->json, "graphed", metric->graphed);
	json_close(data->json, '}');
}

static void put_string(struct page_data *data, void *const *text)
{
	json_string(data->json, NULL, *text);
}

void html_write_data(const struct profile *profile, FILE *out)
{
	struct json_writer json = json_writer_begin(out, true);
	g_autoptr(GArray) locations = g_array_new(false, true, sizeof(uint32_t));
	g_autoptr(GArray) nodes = g_array_new(false, true, sizeof(uint32_t));
	struct page_data data = {
		.json = &json,
		.profile = profile,
		.launched = profile->process_count ? launched_process(profile) : NULL,
		.catalog = profile->catalog,
		.finder = finder_new(profile,
				     (struct finder_settings){ SECTION_ROWS, .exhaustive = true }),
		.locations = g_array_set_size(locations, LOCATION_NUMBERS),
		.nodes = g_array_set_size(nodes, NODE_NUMBERS),
	};
	string_table_init(&data.strings);
	g_autoptr(GPtrArray) ranked = rank_processes(profile);

	json_open(&json, NULL, '{');
	json_number(&json, "date", (int64_t)(profile->trace.wall_clock / 1000000));
	put_text(&data, "host", profile->trace.host);
	put_text(&data, "base", profile->base);
	json_put_run_findings(
		&(struct findings_writer){ &json, data.finder, number_place, put_stack, &data });
	PUT_ARRAY(&data, "metrics", metrics, METRIC_COUNT, put_metric);
	PUT_ARRAY(&data, "processes", ranked->pdata, ranked->len, put_process);
	PUT_ARRAY(&data, "locations", (uint32_t *)locations->data, locations->len, put_index);
	PUT_ARRAY(&data, "nodes", (uint32_t *)nodes->data, nodes->len, put_index);
	PUT_ARRAY(&data, "strings", data.strings.texts->pdata, data.strings.texts->len, put_string);
	json_close(&json, '}');
	json_writer_finish(&json);

	finder_free(data.finder);
	string_table_clear(&data.strings);
	map_clear(&data.first_locations);
	map_clear(&data.node_numbers);
}

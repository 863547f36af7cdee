#include "tracer/command/export/html_data.h"

#include <inttypes.h>
#include <string.h>

#include "tracer/base/map.h"
#include "tracer/base/short_name.h"
#include "tracer/base/text.h"
#include "tracer/command/export/string_table.h"
#include "tracer/command/report/headline.h"

// Locations and nodes are numbered from 1. Node 0 is the root: the empty stack.
struct writer {
	FILE *out;
	struct catalog *catalog;
	struct string_table strings;
	GString *locations; // Six numbers each: name, short name, file, line, module, inlined.
	uint64_t location_count;
	struct map first_locations; // By frame id. Its other locations follow.
	GString *nodes; // Two numbers each: parent, location.
	struct map node_numbers; // By parent and location.
};

static const char *comma(size_t index)
{
	return index ? "," : "";
}

static uint64_t first_location(struct writer *writer, const struct frame_info *frame)
{
	uint64_t *first = map_insert(&writer->first_locations, frame->id);
	if (*first)
		return *first;
	*first = writer->location_count + 1;
	writer->location_count += frame->location_count;

	struct string_table *strings = &writer->strings;
	uint32_t module =
		string_table_add(strings, catalog_module_path(writer->catalog, frame->module));
	for (uint32_t i = 0; i < frame->location_count; i++) {
		const struct location *location = &frame->locations[i];
		uint32_t name = string_table_add_name(strings, writer->catalog, frame, location);
		g_autofree char *brief = location->function ? short_name(location->function) : NULL;
		g_string_append_printf(writer->locations, ",%u,%u,%u,%u,%u,%d", name,
				       string_table_add(strings, brief),
				       string_table_add(strings, location->file), location->line,
				       module, location->inlined);
	}
	return *first;
}

static uint64_t child_node(struct writer *writer, uint64_t parent, uint64_t location)
{
	uint64_t *node = map_insert(&writer->node_numbers, parent << 32 | location);
	if (!*node) {
		*node = writer->node_numbers.count;
		g_string_append_printf(writer->nodes, ",%" PRIu64 ",%" PRIu64, parent, location);
	}
	return *node;
}

// The first two members of an object: its innermost node, and the node that names it.
static void put_stack(struct writer *writer, const uint32_t *frames, uint32_t depth)
{
	struct headline headline = { 0 };
	if (depth)
		headline = headline_find(writer->catalog, frames, depth);
	uint64_t node = 0;
	uint64_t headline_node = 0;
	for (uint32_t i = depth; i-- > 0;) {
		const struct frame_info *frame = catalog_symbolize(writer->catalog, frames[i]);
		uint64_t first = first_location(writer, frame);
		for (uint32_t location = frame->location_count; location-- > 0;) {
			node = child_node(writer, node, first + location);
			if (i == headline.frame && location == headline.location)
				headline_node = node;
		}
	}
	fprintf(writer->out, "\"node\":%" PRIu64 ",\"headlineNode\":%" PRIu64, node, headline_node);
}

// These add a member to an object that has one already.
static void put_number(struct writer *writer, const char *name, int64_t value)
{
	fprintf(writer->out, ",\"%s\":%" PRId64, name, value);
}

static void put_count(struct writer *writer, const char *name, int64_t value)
{
	if (value)
		put_number(writer, name, value);
}

static void put_text(struct writer *writer, const char *name, const char *text)
{
	put_number(writer, name, string_table_add(&writer->strings, text));
}

static void put_texts(struct writer *writer, const char *name, const char *const *texts,
		      size_t count)
{
	fprintf(writer->out, ",\"%s\":[", name);
	for (size_t i = 0; i < count; i++)
		fprintf(writer->out, "%s%u", comma(i),
			string_table_add(&writer->strings, texts[i]));
	fputc(']', writer->out);
}

// Adds an array whose elements `put` writes.
#define PUT_ARRAY(writer, name, elements, count, put)     \
	do {                                              \
		fputs(",\"" name "\":[", (writer)->out);  \
		for (size_t i_ = 0; i_ < (count); i_++) { \
			fputs(comma(i_), (writer)->out);  \
			put(writer, &(elements)[i_]);     \
		}                                         \
		fputc(']', (writer)->out);                \
	} while (0)

static void put_amount(struct writer *writer, const char *name, struct amount amount)
{
	put_count(writer, name, amount.bytes);
	if (amount.blocks)
		fprintf(writer->out, ",\"%sBlocks\":%" PRId64, name, amount.blocks);
}

static void put_counts(struct writer *writer, const struct totals *totals,
		       const struct leaks *leaks)
{
	put_count(writer, "allocations", totals->allocations);
	put_count(writer, "frees", totals->frees);
	put_count(writer, "allocated", totals->bytes_allocated);
	put_count(writer, "peak", totals->peak_bytes);
	put_amount(writer, "live", (struct amount){ totals->live_blocks, totals->live_bytes });
	put_count(writer, "loads", totals->loads);
	put_count(writer, "stores", totals->stores);
	put_count(writer, "bytesLoaded", totals->bytes_loaded);
	put_count(writer, "bytesStored", totals->bytes_stored);
	for (enum leak_kind kind = 0; kind < LEAK_KIND_COUNT; kind++)
		put_amount(writer, leak_kind_name(kind), leaks->kinds[kind]);
	put_amount(writer, "suppressed", leaks->suppressed);
}

static void put_call(struct writer *writer, uint32_t allocator, const uint32_t *frames,
		     uint32_t depth, bool truncated)
{
	put_stack(writer, frames, depth);
	put_text(writer, "allocator", catalog_allocator(writer->catalog, allocator)->name);
	put_count(writer, "truncated", truncated);
}

static void put_thread(struct writer *writer, const struct profile_thread *thread)
{
	fprintf(writer->out, "[%d,%u,%" PRId64 ",%" PRId64 ",%" PRId64 "]", thread->tid,
		string_table_add(&writer->strings, thread->name), thread->allocations,
		thread->live.bytes, thread->leaked.blocks);
}

static void put_site(struct writer *writer, const struct profile_site *site)
{
	fputs("\n{", writer->out);
	put_call(writer, site->allocator, site->frames, site->depth, site->truncated);
	put_counts(writer, &site->totals, &site->leaks);
	put_count(writer, "watched", site->watched);
	put_count(writer, "growth", site->growth);
	put_count(writer, "pinnedPages", site->pinned_pages);
	PUT_ARRAY(writer, "threads", site->threads, site->thread_count, put_thread);
	fputc('}', writer->out);
}

// By its number, since an address may not fit a JavaScript number. Its sites come last.
static void put_page(struct writer *writer, const struct profile_page *page)
{
	fprintf(writer->out, "[%" PRIu64 ",%" PRId64 ",%" PRId64, page->address / HEAP_PAGE_SIZE,
		page->loads, page->stores);
	for (size_t i = 0; i < page->site_count; i++)
		fprintf(writer->out, ",%u", page->sites[i]);
	fputc(']', writer->out);
}

static void put_accessor(struct writer *writer, const struct profile_accessor *accessor)
{
	fputc('{', writer->out);
	put_stack(writer, &accessor->frame, 1);
	put_number(writer, "loads", accessor->loads);
	put_number(writer, "stores", accessor->stores);
	fputc('}', writer->out);
}

static void put_sample(struct writer *writer, const struct history_sample *sample)
{
	fprintf(writer->out, "[%" PRIu64 ",%" PRId64 ",%" PRId64 "]", sample->time,
		sample->live_bytes, sample->peak_bytes);
}

static void put_misuse_call(struct writer *writer, const char *name, const struct site_info *site)
{
	if (!site)
		return;
	fprintf(writer->out, ",\"%s\":{", name);
	put_call(writer, site->allocator, site->frames, site->depth, site->truncated);
	fputc('}', writer->out);
}

static void put_misuse(struct writer *writer, const struct misuse *misuse)
{
	fprintf(writer->out, "{\"pointer\":\"0x%" PRIx64 "\"", misuse->pointer);
	put_number(writer, "kind", misuse->kind);
	put_number(writer, "count", misuse->count);
	put_number(writer, "offset", (int64_t)(misuse->pointer - misuse->block_address));
	put_number(writer, "size", (int64_t)misuse->block_size);
	put_number(writer, "fatal", misuse->fatal);
	put_number(writer, "tid", misuse->thread->tid);
	put_text(writer, "thread", misuse->thread->name);
	put_misuse_call(writer, "call", misuse->call);
	put_misuse_call(writer, "firstFree", misuse->first_free);
	put_misuse_call(writer, "allocation", misuse->allocation);
	fputc('}', writer->out);
}

static void put_allocator(struct writer *writer, const uint32_t *id)
{
	const struct allocator_info *allocator = catalog_allocator(writer->catalog, *id);
	const char *module = catalog_module_path(writer->catalog, allocator->module);
	uint32_t name = string_table_add(&writer->strings, allocator->name);
	fprintf(writer->out, "[%u,%u]", string_table_add(&writer->strings, module), name);
}

static void put_life(struct writer *writer, const struct profile_process *process)
{
	static const char *const ends[] = {
		[END_RUNNING] = "running", [END_EXIT] = "exit",		[END_SIGNAL] = "signal",
		[END_EXEC] = "exec",	   [END_DETACHED] = "detached",
	};
	put_texts(writer, "command", process->command, g_strv_length((char **)process->command));
	put_text(writer, "mode", trace_mode_name(process->mode));
	put_text(writer, "origin", process_origin_name(process->origin));
	put_text(writer, "end", ends[process->end.kind]);
	put_number(writer, "endCode", process->end.code);
	put_text(writer, "signal",
		 process->end.kind == END_SIGNAL ? sigabbrev_np(process->end.code) : NULL);
	put_number(writer, "startTime", (int64_t)process->start_time);
	put_number(writer, "peakTime", (int64_t)process->peak_time);
	put_number(writer, "endTime", (int64_t)process->end.time);
}

static void put_process(struct writer *writer, const struct profile_process *process)
{
	fprintf(writer->out, "\n{\"pid\":%d", process->pid);
	put_life(writer, process);
	put_counts(writer, &process->totals, &process->leaks);
	put_number(writer, "blind", process->blind);
	put_number(writer, "counted", process_has_accesses(process));
	put_number(writer, "checked", process->checked);
	put_number(writer, "lacksCheck", process_lacks_check(process));
	put_number(writer, "resident", process->resident_bytes);
	put_number(writer, "truncatedStacks", process->truncated_stacks);
	put_number(writer, "unknownFrees", process->unknown_frees);
	put_number(writer, "failedCalls", process->failed_calls);
	put_texts(writer, "notes", process->notes, process->note_count);
	PUT_ARRAY(writer, "allocators", process->allocators, process->allocator_count,
		  put_allocator);
	PUT_ARRAY(writer, "timeline", process->timeline, process->sample_count, put_sample);
	PUT_ARRAY(writer, "misuses", process->misuses, process->misuse_count, put_misuse);
	PUT_ARRAY(writer, "sites", process->sites, process->site_count, put_site);
	PUT_ARRAY(writer, "pages", process->pages, process->page_count, put_page);
	PUT_ARRAY(writer, "accessors", process->accessors, process->accessor_count, put_accessor);
	fputc('}', writer->out);
}

// The only place where text from the target is written. With no "<", it cannot end the element.
static void put_string(struct writer *writer, void *const *text)
{
	g_autoptr(GString) json = g_string_new("\n");
	text_append_json(json, *text);
	for (const char *at = json->str; *at; at++) {
		if (*at == '<')
			fputs("\\u003c", writer->out);
		else
			fputc(*at, writer->out);
	}
}

void html_write_data(const struct profile *profile, FILE *out)
{
	g_autoptr(GString) locations = g_string_new("0,0,0,0,0,0");
	g_autoptr(GString) nodes = g_string_new("0,0");
	struct writer writer = { out, profile->catalog, .locations = locations, .nodes = nodes };
	string_table_init(&writer.strings);

	fprintf(out, "{\"date\":%" PRIu64, profile->trace.wall_clock / 1000000);
	put_text(&writer, "host", profile->trace.host);
	put_text(&writer, "base", profile->base);
	PUT_ARRAY(&writer, "processes", profile->processes, profile->process_count, put_process);
	fprintf(out, ",\n\"locations\":[%s],\n\"nodes\":[%s]", locations->str, nodes->str);
	PUT_ARRAY(&writer, "strings", writer.strings.texts->pdata, writer.strings.texts->len,
		  put_string);
	fputc('}', out);

	string_table_clear(&writer.strings);
	map_clear(&writer.first_locations);
	map_clear(&writer.node_numbers);
}

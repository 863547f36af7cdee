// Writes each allocation and free as a line of heaptrack's data file.
//
// The format has no addresses, threads or processes: a block is one of a kind, which is a size and
// a stack, and stacks are nodes of a tree. Strings, frames, nodes and kinds are numbered in the
// order of their lines, and each line is written just before its first use.
#include "tracer/command/export/heaptrack.h"

#include <inttypes.h>
#include <string.h>

#include "tracer/base/digits.h"
#include "tracer/base/map.h"
#include "tracer/base/text.h"
#include "tracer/command/export/string_table.h"

enum { NANOSECONDS_PER_TICK = 1000000 };

// Each map gives the number of a line. Numbers start at 1, so 0 means not yet written.
struct heaptrack_sink {
	struct sink sink;
	struct model *model;
	FILE *out;
	struct string_table strings;
	guint strings_written;
	struct map frames; // The key is a frame id.
	struct map nodes; // The key is a parent and a frame.
	struct map sites; // It maps a process and a site to the innermost node.
	struct map kinds; // The key is a node and a size key.
	struct map huge_sizes; // It gives keys to the sizes that need more than 31 bits.
	uint64_t tick;
};

static void write_number(FILE *out, char tag, uint64_t number)
{
	char line[sizeof("+ \n") + MAX_HEX_DIGITS] = { tag, ' ' };
	char *end = put_hex(line + 2, number);
	*end++ = '\n';
	fwrite_unlocked(line, 1, end - line, out);
}

static void write_new_strings(struct heaptrack_sink *heaptrack)
{
	const GPtrArray *texts = heaptrack->strings.texts;
	while (heaptrack->strings_written < texts->len) {
		const char *text = texts->pdata[heaptrack->strings_written++];
		fprintf(heaptrack->out, "s %zx %s\n", strlen(text), text);
	}
}

static void write_frame(struct heaptrack_sink *heaptrack, uint32_t id)
{
	struct catalog *catalog = model_catalog(heaptrack->model);
	struct string_table *strings = &heaptrack->strings;
	const struct frame_info *frame = catalog_symbolize(catalog, id);
	g_autoptr(GString) line = g_string_new(NULL);
	g_string_printf(line, "i %" PRIx64 " %x", frame->offset,
			string_table_add(strings, catalog_module_path(catalog, frame->module)));
	for (uint32_t i = 0; i < frame->location_count; i++) {
		const struct location *location = &frame->locations[i];
		uint32_t name = string_table_add_name(strings, catalog, frame, location);
		g_string_append_printf(line, " %x %x %x", name,
				       string_table_add(strings, location->file), location->line);
	}
	write_new_strings(heaptrack);
	fprintf(heaptrack->out, "%s\n", line->str);
}

static uint64_t frame_number(struct heaptrack_sink *heaptrack, uint32_t id)
{
	uint64_t *number = map_insert(&heaptrack->frames, id);
	if (!*number) {
		*number = heaptrack->frames.count;
		write_frame(heaptrack, id);
	}
	return *number;
}

static uint64_t node_number(struct heaptrack_sink *heaptrack, uint64_t parent, uint32_t frame)
{
	uint64_t *number = map_insert(&heaptrack->nodes, parent << 32 | frame);
	if (!*number) {
		*number = heaptrack->nodes.count;
		fprintf(heaptrack->out, "t %" PRIx64 " %" PRIx64 "\n",
			frame_number(heaptrack, frame), parent);
	}
	return *number;
}

static uint64_t site_node(struct heaptrack_sink *heaptrack, uint32_t process, uint32_t id)
{
	uint64_t *node = map_insert(&heaptrack->sites, (uint64_t)process << 32 | id);
	if (!*node) {
		const struct site_info *site = model_site(heaptrack->model, process, id);
		for (uint32_t i = site->depth; i-- > 0;)
			*node = node_number(heaptrack, *node, site->frames[i]);
	}
	return *node;
}

// Returns 32 bits that tell sizes apart.
static uint64_t size_key(struct heaptrack_sink *heaptrack, uint64_t size)
{
	if (size <= INT32_MAX)
		return size;
	uint64_t *key = map_insert(&heaptrack->huge_sizes, size - 1);
	if (!*key)
		*key = INT32_MAX + heaptrack->huge_sizes.count;
	return *key;
}

static void write_block(struct heaptrack_sink *heaptrack, char tag, uint32_t process, uint32_t site,
			uint64_t size)
{
	uint64_t node = site_node(heaptrack, process, site);
	uint64_t *kind = map_insert(&heaptrack->kinds, node << 32 | size_key(heaptrack, size));
	if (!*kind) {
		*kind = heaptrack->kinds.count;
		fprintf(heaptrack->out, "a %" PRIx64 " %" PRIx64 "\n", size, node);
	}
	write_number(heaptrack->out, tag, *kind);
}

static void advance_clock(struct heaptrack_sink *heaptrack, uint64_t time)
{
	if (time / NANOSECONDS_PER_TICK > heaptrack->tick) {
		heaptrack->tick = time / NANOSECONDS_PER_TICK;
		write_number(heaptrack->out, 'c', heaptrack->tick);
	}
}

static void dropped(void *context, uint32_t process, const struct call *call G_GNUC_UNUSED,
		    const struct block *block)
{
	write_block(context, '-', process, block->site, block->size);
}

static void called(void *context, uint32_t process, const struct call *call,
		   const struct call_effect *effect)
{
	advance_clock(context, call->time);
	if (effect->release == RELEASE_BLOCK)
		dropped(context, process, call, &effect->freed);
	if (effect->allocated)
		write_block(context, '+', process, call->site, call->size);
}

static void write_command(FILE *out, const struct process_info *process)
{
	g_autoptr(GString) line = g_string_new("X");
	for (size_t at = 0; at < process->command_size; at += strlen(process->command + at) + 1) {
		g_string_append_c(line, ' ');
		text_append_safe(line, process->command + at);
	}
	fprintf(out, "%s\n", line->str);
}

static void consume(struct sink *sink, const struct event *event)
{
	struct heaptrack_sink *heaptrack = (struct heaptrack_sink *)sink;
	if (event->type == EVENT_TRACE)
		// The version is that of heaptrack 1.4.0. Its readers overcount the temporary
		// blocks of kind 0, so that kind is never used.
		fputs("v 10400 3\na 0 0\n", heaptrack->out);
	else if (event->type == EVENT_PROCESS && event->started.id == 0)
		write_command(heaptrack->out, model_process(heaptrack->model, 0));
	else if (event->type == EVENT_END)
		advance_clock(heaptrack, event->end.time);
}

static void destroy(struct sink *sink)
{
	struct heaptrack_sink *heaptrack = (struct heaptrack_sink *)sink;
	string_table_clear(&heaptrack->strings);
	map_clear(&heaptrack->frames);
	map_clear(&heaptrack->nodes);
	map_clear(&heaptrack->sites);
	map_clear(&heaptrack->kinds);
	map_clear(&heaptrack->huge_sizes);
	g_free(heaptrack);
}

struct sink *heaptrack_sink_new(struct model *model, FILE *out)
{
	struct heaptrack_sink *heaptrack = g_new(struct heaptrack_sink, 1);
	*heaptrack = (struct heaptrack_sink){
		.sink = { .consume = consume, .destroy = destroy },
		.model = model,
		.out = out,
		.strings_written = 1, // The empty string is implied.
	};
	string_table_init(&heaptrack->strings);
	model_observe(model, &(struct model_observer){ called, dropped, heaptrack });
	return &heaptrack->sink;
}

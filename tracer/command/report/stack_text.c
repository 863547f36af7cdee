#include "tracer/command/report/stack_text.h"

#include <inttypes.h>
#include <string.h>

#include "tracer/base/short_name.h"
#include "tracer/base/text.h"
#include "tracer/command/heap/runtime.h"
#include "tracer/command/report/headline.h"

enum { STACK_LINES = 8, STACK_INDENT = 7, NAME_WIDTH = 60, SHORTEST_CUT_NAME = 16 };

// Steps through the locations of a stack, outwards.
struct stack_walk {
	struct catalog *catalog;
	const uint32_t *frames;
	uint32_t depth;
	struct headline at;
};

// Every stack ends in the C library's start-up code, which tells the reader nothing.
static struct stack_walk walk_from_headline(struct catalog *catalog, const uint32_t *frames,
					    uint32_t depth)
{
	struct stack_walk walk = { catalog, frames, depth, headline_find(catalog, frames, depth) };
	while (walk.depth > walk.at.frame + 1 &&
	       runtime_is_system_module(catalog,
					catalog_frame(catalog, frames[walk.depth - 1])->module))
		walk.depth--;
	return walk;
}

static const struct frame_info *walk_frame(const struct stack_walk *walk)
{
	return catalog_symbolize(walk->catalog, walk->frames[walk->at.frame]);
}

static bool walk_is_in(const struct stack_walk *walk, const char *const *functions)
{
	const char *function = walk_frame(walk)->locations[walk->at.location].function;
	return function && g_strv_contains(functions, function);
}

static bool walk_next(struct stack_walk *walk)
{
	static const char *const last[] = { "main", NULL };
	static const char *const start_up[] = { "__libc_start_call_main", "__libc_start_main",
						"start_thread", "_start", NULL };
	if (walk_is_in(walk, last))
		return false;
	if (++walk->at.location == walk_frame(walk)->location_count)
		walk->at = (struct headline){ walk->at.frame + 1, 0 };
	return walk->at.frame < walk->depth && !walk_is_in(walk, start_up);
}

static char *name_of(const struct catalog *catalog, const struct frame_info *frame, uint32_t index)
{
	const struct location *location = &frame->locations[index];
	if (location->function)
		return short_name(location->function);
	GString *name = g_string_new(NULL);
	catalog_append_name(catalog, frame, location, name);
	return g_string_free(name, false);
}

// Without a source file, only a full stack is worth the room for an offset.
static void print_styled_location(struct printer *printer, enum style style,
				  const struct frame_info *frame, uint32_t index, bool with_offset)
{
	const struct location *location = &frame->locations[index];
	g_autofree char *name = name_of(printer->catalog, frame, index);
	print_untrusted(printer, style, name, NAME_WIDTH);
	if (style == STYLE_NAME && !location->function && frame->module != NO_ID)
		add_once(printer->nameless_modules,
			 catalog_module_name(printer->catalog, frame->module));
	if (!location->file && !location->function)
		return;
	print(printer, STYLE_PLAIN, " ");
	const char *place = location->file ? text_basename(location->file)
					   : catalog_module_name(printer->catalog, frame->module);
	print_untrusted(printer, STYLE_DIM, place, NAME_WIDTH);
	if (location->file && location->line)
		print(printer, STYLE_DIM, ":%u", location->line);
	else if (!location->file && with_offset)
		print(printer, STYLE_DIM, "+0x%" PRIx64, frame->offset);
}

void print_location(struct printer *printer, const struct frame_info *frame, uint32_t location)
{
	print_styled_location(printer, STYLE_NAME, frame, location, false);
}

// Those with a name, or those without. False if it printed none.
static bool print_callers(struct printer *printer, struct stack_walk walk, bool named)
{
	bool printed = false;
	g_autofree char *previous = name_of(printer->catalog, walk_frame(&walk), walk.at.location);
	while (walk_next(&walk)) {
		const struct frame_info *frame = walk_frame(&walk);
		const struct location *location = &frame->locations[walk.at.location];
		g_autofree char *name = name_of(printer->catalog, frame, walk.at.location);
		if ((location->function != NULL) != named || strcmp(name, previous) == 0 ||
		    headline_is_wrapper(location))
			continue;
		long room = REPORT_WIDTH - printer_column(printer) - 3;
		if (room < (long)strlen(name) && (printed || !named || room < SHORTEST_CUT_NAME))
			break;
		print(printer, STYLE_DIM, " ← ");
		print_untrusted(printer, STYLE_PLAIN, name, room);
		printed = true;
		g_free(previous);
		previous = g_steal_pointer(&name);
	}
	return printed;
}

static uint32_t shared_depth(const struct profile_site *a, const struct profile_site *b)
{
	uint32_t depth = 0;
	while (depth < MIN(a->depth, b->depth) && a->frames[depth] == b->frames[depth])
		depth++;
	return depth;
}

// The headline with its offset, and the caller at `position` if that lies further out.
static void print_parting(struct printer *printer, struct stack_walk walk, uint32_t position)
{
	bool further = position > walk.at.frame;
	print_styled_location(printer, STYLE_NAME, walk_frame(&walk), walk.at.location, !further);
	if (!further)
		return;
	print(printer, STYLE_DIM, position == walk.at.frame + 1 ? " ← " : " ← … ← ");
	print_styled_location(printer, STYLE_PLAIN,
			      catalog_symbolize(walk.catalog, walk.frames[position]), 0, true);
}

GHashTable *stack_lines_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

void print_stack_line(struct printer *printer, const struct profile_site *site, GHashTable *lines)
{
	GString *out = printer->out;
	if (!site->depth) {
		print(printer, STYLE_DIM, "(no stack)");
		end_line(printer);
		return;
	}
	struct stack_walk walk = walk_from_headline(printer->catalog, site->frames, site->depth);
	size_t start = out->len;
	print_location(printer, walk_frame(&walk), walk.at.location);
	if (!print_callers(printer, walk, true))
		print_callers(printer, walk, false);

	uint32_t unshown = walk.at.frame;
	for (const struct profile_site *twin;
	     (twin = g_hash_table_lookup(lines, out->str + start));) {
		uint32_t parting = shared_depth(site, twin);
		if (parting < unshown || parting >= walk.depth)
			break;
		g_string_truncate(out, start);
		print_parting(printer, walk, parting);
		unshown = parting + 1;
	}
	g_hash_table_insert(lines, g_strdup(out->str + start), (void *)site);
	end_line(printer);
}

static void print_frame_line(struct printer *printer, enum style style,
			     const struct frame_info *frame, uint32_t location)
{
	print(printer, STYLE_PLAIN, "%*s", STACK_INDENT, "");
	print_styled_location(printer, style, frame, location, true);
	if (frame->locations[location].inlined)
		print(printer, STYLE_DIM, " (inlined)");
	end_line(printer);
}

static void print_called_wrapper(struct printer *printer, const struct stack_walk *walk)
{
	if (walk->at.location) {
		print_frame_line(printer, STYLE_DIM, walk_frame(walk), walk->at.location - 1);
	} else if (walk->at.frame) {
		const struct frame_info *frame =
			catalog_symbolize(walk->catalog, walk->frames[walk->at.frame - 1]);
		print_frame_line(printer, STYLE_DIM, frame, frame->location_count - 1);
	}
}

void print_stack(struct printer *printer, const uint32_t *frames, uint32_t depth, bool truncated)
{
	if (!depth) {
		print(printer, STYLE_DIM, "%*s(no stack)", STACK_INDENT, "");
		end_line(printer);
		return;
	}
	struct stack_walk walk = walk_from_headline(printer->catalog, frames, depth);
	print_called_wrapper(printer, &walk);
	unsigned lines = 0;
	bool more = true;
	for (; more && lines < MAX(STACK_LINES, printer->top); lines++) {
		print_frame_line(printer, lines ? STYLE_PLAIN : STYLE_NAME, walk_frame(&walk),
				 walk.at.location);
		more = walk_next(&walk);
	}
	if (more || (truncated && walk.at.frame == depth)) {
		print(printer, STYLE_DIM, "%*s%s", STACK_INDENT, "",
		      more ? "…" : "… (the stack was cut short)");
		end_line(printer);
	}
}

// Finds the frame of a pc in a module or in generated code, and matches it against --watch.
#include "tracer/supervisor/process/frames.h"

#include "tracer/supervisor/process/registry.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/uplink.h"
#include "unwind/location_glob.h"
#include "unwind/perf_map.h"

// A frame's entry in a map is 1 + its id, above these flags.
enum { FRAME_IS_KNOWN = 1, FRAME_IS_WATCHED = 2, FRAME_NEEDS_LIBUNWIND = 4, FRAME_ID_SHIFT = 3 };

// The frames of one process that lie outside modules, as those of a JIT compiler do.
struct generated_code {
	struct perf_map *names;
	// Each address that was seen is here. Its entry is 0 until it is used.
	struct map by_address;
	// A function is one frame, wherever and however often it is compiled.
	struct map by_function;
	GArray *nameless; // These struct frame_info were announced without a name.
};

struct frame_table {
	GArray *by_module; // This holds a struct map for each module.
	uint32_t count;
	int64_t download_wait; // In microseconds, so far.
};

struct frame_table *frame_table_create(void)
{
	struct frame_table *table = g_new0(struct frame_table, 1);
	table->by_module = g_array_new(false, true, sizeof(struct map));
	return table;
}

// The thread waits meanwhile, so an attached one is not kept for a debuginfod server.
static size_t find_names(struct space *space, struct module *module, uint64_t offset,
			 struct location ret[MAX_INLINE_DEPTH])
{
	if (!space->supervisor->options->attach)
		return symbolize(module, offset, ret);
	struct frame_table *table = space->supervisor->frames;
	struct download_budget budget = { DOWNLOAD_PATIENCE - table->download_wait, false };
	size_t count = symbolize_within(module, offset, &budget, ret);
	table->download_wait = DOWNLOAD_PATIENCE - budget.microseconds;
	if (budget.fell_short)
		space_note(space, false,
			   "The debug information of %s had not come from debuginfod in time for "
			   "--watch, which may have missed blocks.",
			   module_path(module));
	return count;
}

static bool is_watched(const GPtrArray *patterns, const struct location *locations, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		FOR_EACH (const char *, pattern, patterns) {
			if (location_matches(&locations[i], pattern))
				return true;
		}
	}
	return false;
}

static uint32_t id_of(uint64_t entry)
{
	return (entry >> FRAME_ID_SHIFT) - 1;
}

static uint64_t key_of(const struct frame_info *frame)
{
	return frame->offset << 2 >> 1 | frame->exact;
}

static void announce_frame(struct space *space, struct frame_info frame)
{
	uplink_send_event(space->supervisor->uplink, (struct event){ EVENT_FRAME, .frame = frame });
}

// Numbers and announces `frame`, unless `entry` shows that this has been done. Returns `entry`.
static uint64_t *define_frame(struct space *space, uint64_t *entry, struct frame_info frame)
{
	if (*entry)
		return entry;
	frame.id = space->supervisor->frames->count++;
	*entry = (uint64_t)(frame.id + 1) << FRAME_ID_SHIFT;
	announce_frame(space, frame);
	if (frame.module == NO_ID && !frame.location_count)
		g_array_append_val(space->generated_code->nameless, frame);
	return entry;
}

static struct generated_code *generated_code_of(struct space *space)
{
	if (!space->generated_code) {
		space->generated_code = g_new0(struct generated_code, 1);
		space->generated_code->names = perf_map_create();
		space->generated_code->nameless =
			g_array_new(false, false, sizeof(struct frame_info));
	}
	return space->generated_code;
}

void generated_code_destroy(struct generated_code *code)
{
	if (!code)
		return;
	perf_map_destroy(code->names);
	map_clear(&code->by_address);
	map_clear(&code->by_function);
	g_array_unref(code->nameless);
	g_free(code);
}

static uint64_t *entry_by_address(struct space *space, struct frame_info frame)
{
	GArray *by_module = space->supervisor->frames->by_module;
	if (frame.module != NO_ID && frame.module >= by_module->len)
		g_array_set_size(by_module, frame.module + 1);
	struct map *frames = frame.module == NO_ID
				     ? &generated_code_of(space)->by_address
				     : &g_array_index(by_module, struct map, frame.module);
	return define_frame(space, map_insert(frames, key_of(&frame)), frame);
}

void prefetch_frame_of_instruction(const struct space *space, uint32_t module, uint64_t offset)
{
	const GArray *by_module = space->supervisor->frames->by_module;
	if (module < by_module->len)
		map_prefetch(&g_array_index(by_module, struct map, module),
			     key_of(&(struct frame_info){ .offset = offset, .exact = true }));
}

uint32_t frame_of_instruction(struct space *space, uint32_t module, uint64_t offset)
{
	return id_of(*entry_by_address(
		space, (struct frame_info){ .module = module, .offset = offset, .exact = true }));
}

// Gives `frame` the location that the perf map has for it now. Returns false if there is none.
static bool find_name(const struct generated_code *code, struct frame_info *frame)
{
	frame->locations = perf_map_find(code->names, frame_instruction(frame));
	frame->location_count = frame->locations != NULL;
	return frame->locations != NULL;
}

void name_generated_frames(struct space *space)
{
	struct generated_code *code = space->generated_code;
	if (!code || !code->nameless->len)
		return;
	perf_map_update(code->names, space_live_tid(space));
	for (size_t i = code->nameless->len; i--;) {
		struct frame_info frame = g_array_index(code->nameless, struct frame_info, i);
		if (find_name(code, &frame)) {
			announce_frame(space, frame);
			g_array_remove_index_fast(code->nameless, i);
		}
	}
}

static uint64_t *generated_entry(struct space *space, uint64_t pc, bool exact)
{
	struct generated_code *code = generated_code_of(space);
	struct frame_info frame = { .module = NO_ID, .offset = pc, .exact = exact };
	if (!map_find(&code->by_address, key_of(&frame))) {
		map_insert(&code->by_address, key_of(&frame));
		perf_map_update(code->names, space_live_tid(space));
	}
	if (!find_name(code, &frame))
		return entry_by_address(space, frame);
	uint64_t *entry = map_insert(&code->by_function, (uintptr_t)frame.locations);
	if (!*entry && is_watched(space->supervisor->options->watch_patterns, frame.locations, 1))
		*define_frame(space, entry, frame) |= FRAME_IS_WATCHED;
	return define_frame(space, entry, frame);
}

static uint64_t *frame_entry(struct space *space, uint64_t pc, bool exact)
{
	const struct image *image = maps_image_at(space->maps, pc - !exact);
	if (!image)
		return generated_entry(space, pc, exact);
	const GPtrArray *patterns = space->supervisor->options->watch_patterns;
	struct frame_info frame = { .module = registry_module(space, image->module)->id,
				    .offset = pc - image->bias,
				    .exact = exact };
	uint64_t *entry = entry_by_address(space, frame);
	struct location locations[MAX_INLINE_DEPTH];
	if (!(*entry & FRAME_IS_KNOWN) && patterns->len &&
	    is_watched(patterns, locations,
		       find_names(space, image->module, frame_instruction(&frame), locations)))
		*entry |= FRAME_IS_WATCHED;
	*entry |= FRAME_IS_KNOWN;
	return entry;
}

struct known_frame frame_at(struct space *space, uint64_t pc, bool exact)
{
	uint64_t entry = *frame_entry(space, pc, exact);
	return (struct known_frame){ id_of(entry), entry & FRAME_IS_WATCHED,
				     entry & FRAME_NEEDS_LIBUNWIND };
}

void frame_distrust_rule(struct space *space, uint64_t pc, bool exact)
{
	*frame_entry(space, pc, exact) |= FRAME_NEEDS_LIBUNWIND;
}

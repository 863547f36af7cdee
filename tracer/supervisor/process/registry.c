// Numbers modules, allocators and frames, and defines each to the command when it is first met.
#include "tracer/supervisor/process/registry.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/uplink.h"
#include "unwind/location_glob.h"
#include "unwind/perf_map.h"
#include "unwind/remote.h"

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

struct registry {
	GHashTable *modules; // From a struct module to its struct known_module.
	GArray *frames; // This holds a struct map for each module.
	uint32_t allocator_count;
	uint32_t frame_count;
	struct map custom_allocators;
	int64_t download_wait; // In microseconds, so far.
	struct remote_frame unwound[MAX_DEPTH];
	uint32_t stack[MAX_DEPTH];
};

struct registry *registry_create(void)
{
	struct registry *registry = g_new0(struct registry, 1);
	registry->modules = g_hash_table_new(NULL, NULL);
	registry->frames = g_array_new(false, true, sizeof(struct map));
	return registry;
}

static void announce_module(struct space *space, struct module *module, uint32_t id)
{
	int root = proc_open(space_live_tid(space), "root", O_PATH | O_DIRECTORY);
	struct module_info info = { id, module_path(module), .build_id = module_build_id(module) };
	uplink_send(space->supervisor->uplink,
		    (struct message){ MESSAGE_EVENT, .event = { EVENT_MODULE, .module = info },
				      .fds = { module_fd(module), root },
				      .fd_count = root >= 0 ? 2 : 1 });
	if (root >= 0)
		close(root);
}

static void announce_allocator(struct supervisor *supervisor, struct hook_site *site,
			       uint32_t module)
{
	struct registry *registry = supervisor->registry;
	site->hook.allocator = registry->allocator_count++;
	if (site->custom != NO_ID)
		map_insert(&registry->custom_allocators, site->custom);
	struct allocator_info info = { site->hook.allocator,
				       module,
				       site->name,
				       site->symbol,
				       .kind = site->hook.kind,
				       .family = site->hook.family };
	uplink_send_event(supervisor->uplink, (struct event){ EVENT_ALLOCATOR, .allocator = info });
}

static void announce_mapping_allocator(struct supervisor *supervisor)
{
	struct allocator_info info = { MAPPING_ALLOCATOR, NO_ID,     "mmap", "mmap",
				       KIND_MALLOC,	  FAMILY_ANY };
	supervisor->registry->allocator_count++;
	uplink_send_event(supervisor->uplink, (struct event){ EVENT_ALLOCATOR, .allocator = info });
}

struct known_module *registry_module(struct space *space, struct module *module)
{
	if (space->supervisor->registry->allocator_count == MAPPING_ALLOCATOR)
		announce_mapping_allocator(space->supervisor);
	struct supervisor *supervisor = space->supervisor;
	struct registry *registry = supervisor->registry;
	struct known_module *known = g_hash_table_lookup(registry->modules, module);
	if (known)
		return known;
	known = g_new(struct known_module, 1);
	known->id = g_hash_table_size(registry->modules);
	g_hash_table_insert(registry->modules, module_ref(module), known);
	g_array_set_size(registry->frames, known->id + 1);
	announce_module(space, module, known->id);
	survey_module(module, supervisor->options->allocators, &known->survey);
	FOR_EACH_ELEMENT (struct hook_site, site, known->survey.sites) {
		if (site->hook.role == ROLE_ALLOCATOR)
			announce_allocator(supervisor, site, known->id);
	}
	return known;
}

bool registry_has_custom_allocator(const struct registry *registry, size_t index)
{
	return map_find(&registry->custom_allocators, index);
}

// The thread waits meanwhile, so an attached one is not kept for a debuginfod server.
static size_t find_names(struct space *space, struct module *module, uint64_t offset,
			 struct location ret[MAX_INLINE_DEPTH])
{
	if (!space->supervisor->options->attach)
		return symbolize(module, offset, ret);
	struct registry *registry = space->supervisor->registry;
	struct download_budget budget = { DOWNLOAD_PATIENCE - registry->download_wait, false };
	size_t count = symbolize_within(module, offset, &budget, ret);
	registry->download_wait = DOWNLOAD_PATIENCE - budget.microseconds;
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
	frame.id = space->supervisor->registry->frame_count++;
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
	struct map *frames = frame.module == NO_ID
				     ? &generated_code_of(space)->by_address
				     : &g_array_index(space->supervisor->registry->frames,
						      struct map, frame.module);
	return define_frame(space, map_insert(frames, key_of(&frame)), frame);
}

uint32_t registry_instruction(struct space *space, uint32_t module, uint64_t offset)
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

void registry_name_generated_code(struct space *space)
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

struct known_frame registry_frame(struct space *space, uint64_t pc, bool exact)
{
	uint64_t entry = *frame_entry(space, pc, exact);
	return (struct known_frame){ id_of(entry), entry & FRAME_IS_WATCHED,
				     entry & FRAME_NEEDS_LIBUNWIND };
}

void registry_unwind(struct space *space, const struct caller *caller, struct stack *ret)
{
	struct remote_frame first = { .pc = caller->pc };
	memcpy(first.registers, caller->registers, sizeof(first.registers));
	first.registers[GPR_RSP] = caller->stack_pointer;
	registry_unwind_from(space, &first, ret);
}

void registry_unwind_from(struct space *space, const struct remote_frame *first, struct stack *ret)
{
	struct registry *registry = space->supervisor->registry;
	bool complete;
	*ret = (struct stack){ .frames = registry->stack };
	ret->depth = unwind_remote(space->unwinder, first, space->supervisor->options->depth,
				   registry->unwound, &complete);
	ret->truncated = !complete;
	for (uint32_t i = 0; i < ret->depth; i++) {
		struct known_frame frame =
			registry_frame(space, registry->unwound[i].pc, registry->unwound[i].exact);
		ret->frames[i] = frame.id;
		ret->watched |= frame.watched;
		ret->hash = stack_hash_step(ret->hash + 1, frame.id);
	}
}

static bool is_module_code(const struct space *space, uint64_t address)
{
	const struct mapping *mapping = maps_mapping_at(space->maps, address);
	return mapping && mapping->protection & PROT_EXEC && maps_image_at(space->maps, address);
}

const struct remote_frame *registry_compare_stack(struct space *space, const struct stack *unwound,
						  const uint32_t *walked)
{
	const struct remote_frame *frames = space->supervisor->registry->unwound;
	uint32_t depth = space->supervisor->options->depth;
	for (uint32_t i = 0; i < depth; i++) {
		// Both follow the same guesses through generated code, whose names may change.
		if (i < unwound->depth && !is_module_code(space, frames[i].pc - !frames[i].exact))
			break;
		if (walked[i] == (i < unwound->depth ? unwound->frames[i] : NO_ID)) {
			if (walked[i] == NO_ID)
				break;
			continue;
		}
		if (i == 0)
			break;
		*frame_entry(space, frames[i - 1].pc, frames[i - 1].exact) |= FRAME_NEEDS_LIBUNWIND;
		return &frames[i - 1];
	}
	return NULL;
}

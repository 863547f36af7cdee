// Numbers modules, allocators and frames, and defines each to the command when it is first met.
#include "tracer/supervisor/process/registry.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/uplink.h"
#include "unwind/location_glob.h"
#include "unwind/remote.h"

enum { FRAME_IS_KNOWN = 1, FRAME_IS_WATCHED = 2, FRAME_ID_SHIFT = 2 };

struct registry {
	GHashTable *modules; // From a struct module to its struct known_module.
	GArray *frames; // A struct map for the code outside modules, then one for each module.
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
	g_array_set_size(registry->frames, 1);
	return registry;
}

static void announce_module(struct space *space, struct module *module, uint32_t id)
{
	int root = proc_open(space_witness(space), "root", O_PATH | O_DIRECTORY);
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
	g_array_set_size(registry->frames, known->id + 2);
	announce_module(space, module, known->id);
	survey_module(module, supervisor->options->allocators, &known->survey);
	for (size_t i = 0; i < known->survey.sites->len; i++) {
		struct hook_site *site = &g_array_index(known->survey.sites, struct hook_site, i);
		if (site->hook.role == ROLE_ALLOCATOR)
			announce_allocator(supervisor, site, known->id);
	}
	return known;
}

bool registry_has_custom_allocator(const struct registry *registry, size_t index)
{
	return map_find(&registry->custom_allocators, index);
}

// A pattern may leave out a C++ function's parameters.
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

static bool is_watched(struct space *space, struct module *module, uint64_t offset)
{
	const GPtrArray *patterns = space->supervisor->options->watch_patterns;
	struct location locations[MAX_INLINE_DEPTH];
	size_t count = module && patterns->len ? find_names(space, module, offset, locations) : 0;
	for (size_t i = 0; i < count; i++) {
		FOR_EACH(const char *, pattern, patterns)
		{
			if (location_matches(&locations[i], pattern))
				return true;
		}
	}
	return false;
}

static uint64_t *frame_entry(struct supervisor *supervisor, uint32_t module, uint64_t offset,
			     bool exact)
{
	struct registry *registry = supervisor->registry;
	uint64_t *entry = map_insert(&g_array_index(registry->frames, struct map, module + 1),
				     offset << 2 >> 1 | exact);
	if (!*entry) {
		struct frame_info info = {
			registry->frame_count++, module, offset, exact, NULL, 0
		};
		uplink_send_event(supervisor->uplink, (struct event){ EVENT_FRAME, .frame = info });
		*entry = (uint64_t)registry->frame_count << FRAME_ID_SHIFT;
	}
	return entry;
}

uint32_t registry_instruction(struct supervisor *supervisor, uint32_t module, uint64_t offset)
{
	return (*frame_entry(supervisor, module, offset, true) >> FRAME_ID_SHIFT) - 1;
}

struct known_frame registry_frame(struct space *space, uint64_t pc, bool exact)
{
	const struct image *image = layout_image_at(space->layout, pc - !exact);
	struct module *module = image ? image->module : NULL;
	uint64_t offset = image ? pc - image->bias : pc;
	uint64_t *entry =
		frame_entry(space->supervisor, image ? registry_module(space, module)->id : NO_ID,
			    offset, exact);
	if (!(*entry & FRAME_IS_KNOWN) && is_watched(space, module, offset - !exact))
		*entry |= FRAME_IS_WATCHED;
	*entry |= FRAME_IS_KNOWN;
	return (struct known_frame){ (*entry >> FRAME_ID_SHIFT) - 1, *entry & FRAME_IS_WATCHED };
}

void registry_unwind(struct space *space, const struct caller *caller, struct stack *ret)
{
	struct registry *registry = space->supervisor->registry;
	struct remote_frame first = { .pc = caller->pc };
	memcpy(first.registers, caller->registers, sizeof(first.registers));
	first.registers[GPR_RSP] = caller->stack_pointer;
	bool complete;
	*ret = (struct stack){ .frames = registry->stack };
	ret->depth = unwind_remote(space->unwinder, &first, space->supervisor->options->depth,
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

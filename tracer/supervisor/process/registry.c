// Numbers modules and allocators, and defines each to the command when it is first met.
#include "tracer/supervisor/process/registry.h"

#include <fcntl.h>
#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/uplink.h"

struct registry {
	GHashTable *modules; // From a struct module to its struct known_module.
	uint32_t allocator_count;
	struct map custom_allocators;
};

struct registry *registry_create(void)
{
	struct registry *registry = g_new0(struct registry, 1);
	registry->modules = g_hash_table_new(NULL, NULL);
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
	known = g_new0(struct known_module, 1);
	known->id = g_hash_table_size(registry->modules);
	g_hash_table_insert(registry->modules, module_ref(module), known);
	announce_module(space, module, known->id);
	survey_module(module, supervisor->options->allocators, &known->survey);
	known->checks = supervisor->options->mode == MODE_CHECK_ACCESSES
				? survey_for_checks(module, &known->survey, supervisor->decoder)
				: NULL;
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

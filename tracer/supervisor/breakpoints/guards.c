// Prepares an allocator for padded blocks, or says why its blocks go unchecked.
#include "tracer/supervisor/breakpoints/guards.h"

#include "tracer/base/for_each.h"
#include "tracer/base/text.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/registry.h"
#include "tracer/supervisor/process/space.h"

// A padded block may be freed after the tracer has gone. So each free that is told a size becomes
// a jump to the one that finds it out, and stays one for the life of the process.
static bool disarm_sized_frees(struct space *space, const struct image *image,
			       const GArray *functions)
{
	FOR_EACH_ELEMENT (const struct guarded_function, function, functions) {
		if (!function->is_sized_free || function->offset == function->guard.free)
			continue;
		uint8_t jump[JUMP_SIZE];
		emit_jump(&(struct code){ jump, .bias = function->offset - (uintptr_t)jump },
			  ALWAYS, function->guard.free);
		if (!space_write(space, image->bias + function->offset, jump, sizeof(jump)))
			return false;
	}
	return true;
}

static void add_guard(struct space *space, const struct image *image,
		      const struct guarded_function *function)
{
	uint64_t address = image->bias + function->offset;
	struct breakpoint *breakpoint = breakpoint_at(space, address);
	if (!breakpoint && function->needs_hook) {
		breakpoint = breakpoint_add(space, address);
		breakpoint->is_entry = true;
		breakpoint->hook = (struct hook){ address, NO_ID, .role = ROLE_INTERNAL };
	}
	if (!breakpoint)
		return;
	breakpoint->guard = function->guard;
	breakpoint->guard.malloc += image->bias;
	breakpoint->guard.free += image->bias;
}

void guards_add_image(struct space *space, const struct image *image)
{
	const struct check_survey *survey = registry_module(space, image->module)->checks;
	if (!survey)
		return;
	const char *obstacle = disarm_sized_frees(space, image, survey->functions)
				       ? survey->obstacle
				       : "its code could not be written";
	if (obstacle) {
		space_note_unchecked(
			space,
			g_strdup_printf("Accesses to the blocks of %s were not checked: %s.",
					text_basename(module_path(image->module)), obstacle));
		return;
	}
	FOR_EACH_ELEMENT (const struct guarded_function, function, survey->functions)
		add_guard(space, image, function);
}

void guards_remove_image(struct space *space, const struct image *image)
{
	const struct check_survey *survey = registry_module(space, image->module)->checks;
	if (survey && survey->functions->len && space->agent)
		agent_set(space, checks.unloads, ++space->agent->unloads);
}

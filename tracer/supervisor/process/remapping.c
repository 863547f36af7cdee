// Refreshes parts of a process's maps, and tells the agent where code now lies.
#include "tracer/supervisor/process/remapping.h"

#include <sys/mman.h>

#include "tracer/supervisor/process/regions.h"
#include "tracer/supervisor/process/space.h"

// Returns false if it had to read everything.
static bool refresh_part(struct space *space, struct range range)
{
	if (!maps_refresh_part(space->maps, space_live_tid(space), space->memory_fd, &range.start,
			       &range.end, &space->observer)) {
		space_refresh(space);
		return false;
	}
	if (space->engine->copies_all_code)
		regions_publish_code_within(space, range);
	return true;
}

void space_refresh_part(struct space *space, struct range range)
{
	refresh_part(space, range);
}

void space_follow_protection(struct space *space, struct range range, int protection)
{
	if (!maps_assume(space->maps, range.start, range.end, protection))
		refresh_part(space, range);
	else if (space->engine->copies_all_code)
		regions_publish_code_within(space, range);
}

// The cache engine has seen the call that made the code, and needs its true protection.
void space_note_code(struct space *space, uint64_t pc)
{
	uint64_t page = pc & -HEAP_PAGE_SIZE;
	if (!space->engine->copies_all_code && !maps_allow(space->maps, pc, PROT_EXEC))
		maps_assume(space->maps, page, page + HEAP_PAGE_SIZE,
			    PROT_READ | PROT_WRITE | PROT_EXEC);
}

static bool lacks_image(const struct space *space, uint64_t pc)
{
	const struct mapping *mapping = maps_mapping_at(space->maps, pc);
	return mapping && maps_may_lack_image(space->maps, mapping);
}

void space_find_code(struct space *space, uint64_t pc)
{
	if (maps_allow(space->maps, pc, PROT_EXEC) && !lacks_image(space, pc))
		return;
	// A module's segments may lie apart, and only the whole listing shows those.
	if (refresh_part(space, (struct range){ pc, pc + 1 }) && lacks_image(space, pc))
		space_refresh(space);
}

void space_follow_loader(struct space *space)
{
	if (space->engine->copies_all_code ||
	    !maps_follow_loader(space->maps, space_live_tid(space), space->memory_fd,
				&space->observer))
		space_refresh(space);
}

// Puts each engine together from the breakpoints, the agent and the recorder.
#include "tracer/supervisor/control/engines.h"

#include "tracer/supervisor/breakpoints/patches.h"
#include "tracer/supervisor/breakpoints/trap_mask.h"
#include "tracer/supervisor/breakpoints/trap_recorder.h"
#include "tracer/supervisor/breakpoints/traps.h"
#include "tracer/supervisor/control/thread_area.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/regions.h"
#include "tracer/supervisor/process/space.h"

static void leave_alone(G_GNUC_UNUSED struct thread *thread)
{
}

static bool takes_no_signal(G_GNUC_UNUSED struct thread *thread, G_GNUC_UNUSED siginfo_t *info)
{
	return false;
}

static bool is_settled(G_GNUC_UNUSED struct thread *thread)
{
	return true;
}

#define WITHOUT_TRAPS                                                                          \
	.takes_signal = takes_no_signal, .settle = is_settled, .before_own_code = leave_alone, \
	.before_kernel = leave_alone

static bool restore_code(struct space *space)
{
	bool restored = breakpoints_restore(space);
	if (!restored)
		space_note(space, false, "Some breakpoints could not be removed from it.");
	return restored;
}

static void remove_traps(struct space *space, struct thread *worker)
{
	restore_code(space);
	if (worker)
		trap_mask_restore_action(worker);
}

static bool takes_trap(struct thread *thread, siginfo_t *info)
{
	return info->si_signo == SIGTRAP &&
	       (handle_trap(thread, info) || trap_mask_holds_back(thread, info));
}

static bool settle_traps(struct thread *thread)
{
	trap_mask_send_owed(thread);
	return !thread->space->freezing || !trap_is_pending(thread);
}

// Whatever a thread may still need stays mapped. The agent then only sends it on its way. With
// --check-accesses, a call of realloc may be due to return into the agent.
static void remove_agent(struct space *space, struct thread *worker)
{
	if (restore_code(space) && !space->has_lost_threads && !space->agent->checks_accesses) {
		breakpoints_unmap_islands(worker);
		agent_remove(worker);
	} else {
		agent_set(space, supervised, false);
	}
}

static void prepare_agent(struct space *space)
{
	struct range loader = find_loader(space);
	agent_make_room(space);
	agent_set(space, loader, loader.start, loader.end);
}

static void arm_patches(struct space *space)
{
	prepare_agent(space);
	if (!space->gave_up && !patch_from_loader_hook(space))
		space_request(space, JOB_PATCH);
}

static void compile_in(struct space *space, struct breakpoint *breakpoint)
{
	if (breakpoint->hook.role != ROLE_LOADER)
		*map_insert(&space->breakpoints->cached_hooks, breakpoint->address) =
			cache_add_data(space->agent->cache,
				       &(struct cached_hook){ .hook = breakpoint->hook,
							      .guard = breakpoint->guard },
				       sizeof(struct cached_hook));
}

static void arm_cache(struct space *space)
{
	prepare_agent(space);
	breakpoints_arm_each(space, compile_in);
}

static void arm_traps(struct space *space)
{
	breakpoints_arm_each(space, trap_plant);
}

const struct engine no_engine = { WITHOUT_TRAPS };

const struct engine trap_engine = {
	.plants_traps = true,
	.add_thread = trap_recorder_attach,
	.arm = arm_traps,
	.inherit = traps_inherit,
	.remove = remove_traps,
	.takes_signal = takes_trap,
	.settle = settle_traps,
	.follow_syscall = follow_trapped_syscall,
	.before_own_code = trap_mask_lift,
	.before_kernel = trap_mask_impose,
};

const struct engine patch_engine = {
	.add_thread = agent_add_thread,
	.arm = arm_patches,
	.inherit = agent_inherit,
	.remove = remove_agent,
	WITHOUT_TRAPS,
};

const struct engine cache_engine = {
	.copies_all_code = true,
	.add_thread = agent_add_thread,
	.arm = arm_cache,
	.inherit = agent_inherit,
	.remove = remove_agent,
	WITHOUT_TRAPS,
};

void switch_to_cache_engine(struct space *space)
{
	space->engine = &cache_engine;
	agent_set(space, owns_gs, true);
	regions_drop_all(space);
	regions_publish_code(space);
}

void patch_or_switch(struct thread *worker)
{
	struct space *space = worker->space;
	if (space->engine != &patch_engine || patch_breakpoints(worker))
		return;
	if (!breakpoints_restore(space) || space->has_lost_threads) {
		space_give_up(space, "its code could not be written");
		return;
	}
	breakpoints_unmap_islands(worker);
	if (would_copy_rseq(space, true)) {
		space_give_up(space, "its allocator has no room for jumps, and its restartable "
				     "sequences cannot be copied (use --no-agent)");
		return;
	}
	switch_to_cache_engine(space);
	arm_cache(space);
}

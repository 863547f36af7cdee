// Keeps the list of breakpoints in step with the modules, and writes and restores their bytes.
#include "tracer/supervisor/breakpoints/breakpoints.h"

#include <sys/syscall.h>

#include "tracer/allocators/libraries.h"
#include "tracer/supervisor/breakpoints/guards.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/inject.h"
#include "tracer/supervisor/process/registry.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/uplink.h"

static void destroy_breakpoint(void *pointer)
{
	struct breakpoint *breakpoint = pointer;
	g_clear_pointer(&breakpoint->stub_recoveries, g_array_unref);
	g_free(breakpoint);
}

static void copy_breakpoint(void *address, void *value, void *table)
{
	struct breakpoint *copy = g_memdup2(value, sizeof(*copy));
	if (copy->stub_recoveries)
		g_array_ref(copy->stub_recoveries);
	g_hash_table_insert(table, address, copy);
}

static void copy_map(struct map *to, const struct map *from)
{
	for (struct map_cursor entry = { 0 }; map_next(from, &entry);)
		*map_insert(to, entry.key) = entry.value;
}

struct breakpoints *breakpoints_create(const struct breakpoints *parent)
{
	struct breakpoints *breakpoints = g_new0(struct breakpoints, 1);
	breakpoints->by_address = g_hash_table_new_full(NULL, NULL, NULL, destroy_breakpoint);
	breakpoints->exits = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	breakpoints->islands = parent ? g_array_copy(parent->islands)
				      : g_array_new(false, false, sizeof(struct range));
	if (parent) {
		g_hash_table_foreach(parent->by_address, copy_breakpoint, breakpoints->by_address);
		copy_map(&breakpoints->cached_hooks, &parent->cached_hooks);
		copy_map(&breakpoints->slack_used, &parent->slack_used);
		breakpoints->program_break = parent->program_break;
	}
	return breakpoints;
}

void breakpoints_destroy(struct breakpoints *breakpoints)
{
	g_hash_table_unref(breakpoints->by_address);
	g_hash_table_unref(breakpoints->exits);
	g_array_unref(breakpoints->islands);
	map_clear(&breakpoints->cached_hooks);
	map_clear(&breakpoints->slack_used);
	map_clear(&breakpoints->sites);
	g_free(breakpoints);
}

struct breakpoint *breakpoint_at(const struct space *space, uint64_t address)
{
	return g_hash_table_lookup(space->breakpoints->by_address, GSIZE_TO_POINTER(address));
}

struct breakpoint *breakpoint_add(struct space *space, uint64_t address)
{
	struct breakpoint *breakpoint = g_new0(struct breakpoint, 1);
	breakpoint->address = address;
	breakpoints_read_original(space, address, breakpoint->original,
				  sizeof(breakpoint->original));
	g_hash_table_insert(space->breakpoints->by_address, GSIZE_TO_POINTER(address), breakpoint);
	return breakpoint;
}

bool breakpoint_write(struct space *space, struct breakpoint *breakpoint, const uint8_t *bytes,
		      size_t length)
{
	if (!space_write(space, breakpoint->address, length ? bytes : breakpoint->original,
			 length ? length : breakpoint->length))
		return false;
	if (length)
		memmove(breakpoint->replacement, bytes, length);
	breakpoint->length = length;
	return true;
}

struct output breakpoint_open_stub(struct breakpoint *breakpoint, uint64_t address)
{
	g_clear_pointer(&breakpoint->stub_recoveries, g_array_unref);
	breakpoint->stub_recoveries = g_array_new(false, false, sizeof(struct recovery));
	return (struct output){ .code = { breakpoint->stub_code,
					  .bias = address - (uintptr_t)breakpoint->stub_code },
				.base = address,
				.recoveries = breakpoint->stub_recoveries };
}

bool breakpoint_fill_stub(struct space *space, struct breakpoint *breakpoint,
			  const struct output *out)
{
	size_t size = output_offset(out);
	// The stub of a trap borrows the program's own bytes.
	if ((space->engine->plants_traps &&
	     space_read(space, out->base, breakpoint->stub_original, size) != size) ||
	    !space_write(space, out->base, breakpoint->stub_code, size))
		return false;
	breakpoint->stub = out->base;
	breakpoint->stub_size = size;
	return true;
}

static void announce(struct space *space, const struct breakpoint *breakpoint)
{
	if (space->id != NO_ID && space_is_traced(space) && breakpoint->is_entry &&
	    breakpoint->hook.role == ROLE_ALLOCATOR)
		uplink_send_event(space->supervisor->uplink,
				  (struct event){ EVENT_HOOKED, space->id,
						  .hooked = breakpoint->hook.allocator });
}

void breakpoints_announce(struct space *space)
{
	FOR_EACH_BREAKPOINT (breakpoint, space) {
		announce(space, breakpoint);
	}
}

void breakpoints_add_image(struct space *space, const struct image *image)
{
	const struct survey *survey = &registry_module(space, image->module)->survey;
	if (survey->has_sanitizer) {
		space_give_up(space, "it is built with a sanitizer, which brings its own allocator "
				     "and cannot run under ptrace; build it without -fsanitize");
		return;
	}
	if (survey->has_unknown_tables)
		space_note(space, false,
			   "Its allocator is linked in, and has tables that cannot be told from "
			   "the program's data. They may hide some leaks; link it as a shared "
			   "library to see all.");
	if (survey->is_go)
		space_note(space, true,
			   "It is a Go program. Go's own heap does not come from malloc and is not "
			   "traced; use Go's pprof for that.");
	FOR_EACH_ELEMENT (const struct hook_site, site, survey->sites) {
		if (!module_code_end(image->module, site->hook.address))
			continue;
		struct breakpoint *breakpoint =
			breakpoint_add(space, image->bias + site->hook.address);
		breakpoint->is_entry = true;
		breakpoint->hook = site->hook;
		breakpoint->hook.address = breakpoint->address;
		breakpoint->function_size = site->size;
		breakpoint->room = site->room;
		breakpoint->in_runtime = survey->is_runtime;
		announce(space, breakpoint);
	}
	guards_add_image(space, image);
	if (survey->has_rseq && space->agent && !space->hides_rseq &&
	    (space->engine->copies_all_code || survey->defines_malloc))
		space_give_up(space, "it loaded code with restartable sequences, which the agent "
				     "cannot copy (use --no-agent)");
	if (survey->sites->len && space_is_traced(space))
		space->engine->arm(space);
}

static bool image_holds(const struct image *image, uint64_t address)
{
	return address >= image->start &&
	       address < (image->end + HEAP_PAGE_SIZE - 1) / HEAP_PAGE_SIZE * HEAP_PAGE_SIZE;
}

static void forget_slack(struct map *slack_used, const struct image *image)
{
	for (struct map_cursor entry = { 0 }; map_next(slack_used, &entry);) {
		if (image_holds(image, entry.key))
			*map_find(slack_used, entry.key) = 0;
	}
}

void breakpoints_remove_image(struct space *space, const struct image *image)
{
	struct breakpoints *breakpoints = space->breakpoints;
	FOR_EACH_BREAKPOINT (breakpoint, space) {
		if (image_holds(image, breakpoint->stub))
			breakpoint->stub = breakpoint->stub_size = 0;
		if (image_holds(image, breakpoint->address)) {
			map_remove(&breakpoints->cached_hooks, breakpoint->address);
			g_hash_table_iter_remove(&breakpoint_iterator);
		}
	}
	g_hash_table_remove_all(breakpoints->exits);
	forget_slack(&breakpoints->slack_used, image);
	guards_remove_image(space, image);
}

bool would_copy_rseq(struct space *space, bool copies_all)
{
	size_t count;
	const struct image *const *images = maps_images(space->maps, &count);
	for (size_t i = 0; i < count; i++) {
		const struct survey *survey = &registry_module(space, images[i]->module)->survey;
		if (survey->has_rseq && (copies_all || survey->defines_malloc))
			return true;
	}
	return false;
}

struct range find_loader(const struct space *space)
{
	size_t count;
	const struct image *const *images = maps_images(space->maps, &count);
	while (count--) {
		if (is_loader_library(module_soname(images[count]->module)))
			return (struct range){ images[count]->start, images[count]->end };
	}
	return (struct range){ 0 };
}

void breakpoints_arm_each(struct space *space, void (*arm)(struct space *, struct breakpoint *))
{
	if (space->gave_up)
		return;
	FOR_EACH_BREAKPOINT (breakpoint, space) {
		if (breakpoint->armed || !breakpoint->is_entry ||
		    breakpoint->hook.role == ROLE_RESTRICTS)
			continue;
		breakpoint->armed = true;
		arm(space, breakpoint);
	}
}

// The program may have patched over a breakpoint, or replaced the code unseen.
static bool is_intact(const struct space *space, const struct breakpoint *breakpoint)
{
	uint8_t now[JUMP_SIZE];
	return space_read(space, breakpoint->address, now, breakpoint->length) ==
		       breakpoint->length &&
	       !memcmp(now, breakpoint->replacement, breakpoint->length);
}

bool breakpoints_restore(struct space *space)
{
	bool restored = true;
	FOR_EACH_BREAKPOINT (breakpoint, space) {
		if (breakpoint->length && is_intact(space, breakpoint) &&
		    !breakpoint_write(space, breakpoint, NULL, 0)) {
			restored = false;
			continue;
		}
		if (breakpoint->stub && space->engine->plants_traps && !space->has_lost_threads)
			space_write(space, breakpoint->stub, breakpoint->stub_original,
				    breakpoint->stub_size);
		breakpoint->stub = breakpoint->stub_size = 0;
		breakpoint->armed = false;
	}
	map_clear(&space->breakpoints->cached_hooks);
	return restored;
}

void breakpoints_unmap_islands(struct thread *worker)
{
	GArray *islands = worker->space->breakpoints->islands;
	INJECTION(injection, worker);
	for (size_t i = 0; i < islands->len; i++)
		inject(&injection, SYS_munmap, g_array_index(islands, struct range, i).start,
		       HEAP_PAGE_SIZE);
	g_array_set_size(islands, 0);
}

size_t breakpoints_read_original(const struct space *space, uint64_t address, void *buffer,
				 size_t size)
{
	size = space_read(space, address, buffer, size);
	FOR_EACH_BREAKPOINT (breakpoint, space) {
		for (size_t i = 0; i < breakpoint->length; i++) {
			if (breakpoint->address + i - address < size)
				((uint8_t *)buffer)[breakpoint->address + i - address] =
					breakpoint->original[i];
		}
	}
	return size;
}

bool decode_original(const struct space *space, uint64_t address, struct insn *ret)
{
	uint8_t bytes[INSN_MAX_LENGTH];
	return decode(space->supervisor->decoder, bytes,
		      breakpoints_read_original(space, address, bytes, sizeof(bytes)), address,
		      ret);
}

bool breakpoints_recovery_at(const struct space *space, uint64_t pc, struct recovery *ret)
{
	FOR_EACH_BREAKPOINT (breakpoint, space) {
		if (pc - breakpoint->stub < breakpoint->stub_size) {
			*ret = recovery_at(breakpoint->stub_recoveries, pc - breakpoint->stub);
			return true;
		}
	}
	return false;
}

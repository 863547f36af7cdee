// Creates and ends an address space, and tells the command of it and of its modules.
#include "tracer/supervisor/control/space_life.h"

#include <fcntl.h>
#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/protocol/channel_file.h"
#include "tracer/protocol/page_heat.h"
#include "tracer/protocol/snapshot.h"
#include "tracer/supervisor/breakpoints/breakpoints.h"
#include "tracer/supervisor/control/engines.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/frames.h"
#include "tracer/supervisor/process/regions.h"
#include "tracer/supervisor/process/registry.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"
#include "tracer/supervisor/process/uplink.h"
#include "unwind/remote.h"

static void announce_image(const struct image *image, void *context)
{
	struct space *space = context;
	struct image_info info = { registry_module(space, image->module)->id, image->bias,
				   image->start, image->end };
	if (space->id != NO_ID)
		uplink_send_event(space->supervisor->uplink,
				  (struct event){ EVENT_IMAGE, space->id, .image = info });
}

static void on_loaded(const struct image *image, void *context)
{
	struct space *space = context;
	announce_image(image, space);
	breakpoints_add_image(space, image);
	if (space->agent)
		agent_forget(space->agent, image->start, image->end);
}

static void on_unloaded(const struct image *image, void *context)
{
	struct space *space = context;
	breakpoints_remove_image(space, image);
	unwinder_flush(space->unwinder);
	if (space->agent) {
		regions_unload(space, image->start, image->end);
		agent_forget(space->agent, image->start, image->end);
	}
}

struct space *space_create(struct supervisor *supervisor, pid_t pid, enum process_origin origin,
			   const struct space *parent)
{
	struct space *space = g_new(struct space, 1);
	*space = (struct space){
		.supervisor = supervisor,
		.id = NO_ID,
		.pid = pid,
		.origin = origin,
		.engine = &no_engine,
		.memory_fd = -1,
		.maps = parent ? maps_copy(parent->maps) : maps_create(supervisor->modules),
		.observer = { on_unloaded, on_loaded, space },
		.threads = g_ptr_array_new(),
		.past_threads = g_array_new(false, false, sizeof(struct thread_snapshot)),
		.past_registers = g_array_new(false, false, sizeof(uint64_t)),
		.breakpoints = breakpoints_create(parent ? parent->breakpoints : NULL),
		.notes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	g_ptr_array_add(supervisor->spaces, space);
	return space;
}

bool space_open(struct space *space)
{
	pid_t tid = space_live_tid(space);
	space->memory_fd = space_open_memory(space);
	if (space->memory_fd >= 0)
		space->unwinder = unwinder_create(space->maps, tid, space->memory_fd);
	return space->memory_fd >= 0;
}

void space_end(struct space *space, enum end_kind kind, int code)
{
	struct supervisor *supervisor = space->supervisor;
	while (space->threads->len) {
		thread_close_channel(space->threads->pdata[0]);
		thread_destroy(supervisor, space->threads->pdata[0]);
	}
	if (space->id != NO_ID) {
		uplink_send_event(supervisor->uplink,
				  (struct event){ EVENT_END, space->id, .end = { 0, kind, code } });
		uplink_push(supervisor->uplink);
	}
	g_ptr_array_remove(supervisor->spaces, space);
	agent_link_destroy(space);
	page_heat_free(space->heat);
	breakpoints_destroy(space->breakpoints);
	g_clear_pointer(&space->channel_file, channel_file_unref);
	g_clear_pointer(&space->unwinder, unwinder_destroy);
	generated_code_destroy(space->generated_code);
	maps_destroy(space->maps);
	if (space->memory_fd >= 0)
		close(space->memory_fd);
	g_ptr_array_unref(space->threads);
	g_array_unref(space->past_threads);
	g_array_unref(space->past_registers);
	g_hash_table_unref(space->notes);
	g_free(space);
}

// The parent is still stopped in its fork.
static bool is_forked_alone(const struct space *space)
{
	const struct thread *leader = space->origin == ORIGIN_FORK
					      ? thread_find(space->supervisor, space->parent_pid)
					      : NULL;
	if (!leader || !leader->space)
		return false;
	unsigned count = 0;
	FOR_EACH_THREAD (thread, leader->space) {
		count += thread->state != THREAD_EXITING;
	}
	return count == 1;
}

void space_announce(struct space *space)
{
	struct supervisor *supervisor = space->supervisor;
	const struct tracing_options *options = supervisor->options;
	size_t size = 0, count;
	g_autofree char *command = proc_read(space_live_tid(space), "cmdline", &size);
	space->id = supervisor->process_count++;
	struct process_info info = {
		.id = space->id,
		.pid = space->pid,
		.parent_pid = space->parent_pid,
		.forked_alone = is_forked_alone(space),
		.origin = space->origin,
		.mode = space->engine->plants_traps ? MODE_NO_AGENT : options->mode,
		.selective = options->watch_patterns->len || options->min_size,
		.rss = space->rss_at_start,
		.skips_leak_check = options->skips_leak_check,
		.command = command,
		// A program that sets its title may leave out the last NUL.
		.command_size = size + (size && command[size - 1]),
	};
	struct message message = { MESSAGE_EVENT, .event = { EVENT_PROCESS, .started = info } };
	if (space->channel_file)
		message.fds[message.fd_count++] = space->channel_file->fd;
	uplink_send(supervisor->uplink, message);
	const struct image *const *images = maps_images(space->maps, &count);
	for (size_t i = 0; i < count; i++)
		announce_image(images[i], space);
	breakpoints_announce(space);
	space_send_notes(space);
	// Until the command knows of the process, it cannot hear that a ring is filling.
	uplink_push(supervisor->uplink);
}

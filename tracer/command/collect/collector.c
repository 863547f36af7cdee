// Puts each of the supervisor's messages in its place among the records of the rings.
#include "tracer/command/collect/collector.h"

#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/base/text.h"
#include "tracer/command/collect/rings.h"

#define FOR_EACH_PROCESS(process, id, collector)                   \
	GHashTableIter iterator;                                   \
	g_hash_table_iter_init(&iterator, (collector)->processes); \
	for (struct collected_process * (process);                 \
	     g_hash_table_iter_next(&iterator, id, (void **)&(process));)

static void destroy_process(void *pointer)
{
	struct collected_process *process = pointer;
	rings_destroy(process->rings);
	g_free(process->program);
	g_free(process);
}

// Spills double, so they take at most twice this: the records of five million calls.
enum { SPILL_BUDGET_WORDS = 16 << 20 };
// A check takes longer on a larger heap, so the budget has a word more for so many of its bytes.
enum { HEAP_BYTES_PER_SPILLED_WORD = 32 };

static void spill(void *context)
{
	struct collector *collector = context;
	int64_t budget = SPILL_BUDGET_WORDS +
			 (int64_t)(collector->checked_bytes / HEAP_BYTES_PER_SPILLED_WORD);
	inbox_spill(collector->inbox);
	FOR_EACH_PROCESS (process, NULL, collector) {
		rings_spill(process->rings, &budget);
	}
}

void collector_start(struct collector *collector, struct analysis *analysis,
		     struct tick_clock clock, struct inbox *inbox, int wake_fd)
{
	*collector = (struct collector){ analysis, clock, inbox, wake_fd,
					 .processes = g_hash_table_new_full(NULL, NULL, NULL,
									    destroy_process) };
	channel_views_init(&collector->views, wake_fd);
	standby_init(&collector->standby, spill, collector);
	analysis_consume(analysis,
			 &(struct event){ EVENT_TRACE, .trace = { read_clock(CLOCK_REALTIME),
								  g_get_host_name() } });
}

static void add_blind_note(struct collector *collector, uint32_t process, const char *text)
{
	analysis_consume(collector->analysis,
			 &(struct event){ EVENT_NOTE, process, .note = { text, .blind = true } });
}

void collector_finish(struct collector *collector)
{
	uint64_t now = clock_calibrate(&collector->clock);
	void *id;
	FOR_EACH_PROCESS (process, &id, collector) {
		rings_drain(process->rings, now);
		add_blind_note(collector, GPOINTER_TO_UINT(id),
			       "The supervisor was killed, and tracing ended there.");
		analysis_consume(collector->analysis,
				 &(struct event){ EVENT_END, GPOINTER_TO_UINT(id),
						  .end = { rings_time(process->rings, now),
							   END_DETACHED, 0 } });
	}
	standby_clear(&collector->standby);
	g_hash_table_unref(collector->processes);
	channel_views_clear(&collector->views);
}

uint64_t collector_drain(struct collector *collector, uint64_t ticks, bool refresh_names)
{
	uint64_t words = 0;
	FOR_EACH_PROCESS (process, NULL, collector) {
		if (refresh_names)
			rings_refresh_names(process->rings);
		words += rings_drain(process->rings, ticks);
	}
	return words;
}

void collector_set_polling(struct collector *collector, bool polling)
{
	channel_views_set_polling(&collector->views, polling);
}

// Returns NULL if no process has that pid.
static const struct collected_process *process_of_pid(struct collector *collector, pid_t pid)
{
	FOR_EACH_PROCESS (process, NULL, collector) {
		if (process->pid == pid)
			return process;
	}
	return NULL;
}

static void start_process(struct collector *collector, struct message *message)
{
	struct process_info *info = &message->event.started;
	info->time = clock_time(&collector->clock, message->ticks);
	struct collected_process process = {
		info->pid,
		g_strndup(info->command, info->command_size),
		rings_create(collector->analysis, &collector->clock, info->id,
			     channel_view_open(&collector->views, g_steal_fd(&message->fds[0]))),
	};
	rings_time(process.rings, message->ticks);
	const struct collected_process *parent =
		info->origin == ORIGIN_FORK ? process_of_pid(collector, info->parent_pid) : NULL;
	// The child inherits the parent's blocks as they are now.
	if (parent)
		rings_drain(parent->rings, message->ticks);
	if (parent && info->forked_alone)
		rings_inherit(process.rings, parent->rings);
	g_hash_table_insert(collector->processes, GUINT_TO_POINTER(info->id),
			    g_memdup2(&process, sizeof(process)));
}

// Gives the event what only the command has: its time, and its module's file. A definition goes
// out at once, and any other event of a process after the calls that came before it.
static void take_event(struct collector *collector, struct message *message,
		       struct collected_process *process)
{
	struct event *event = &message->event;
	switch (event->type) {
	case EVENT_MODULE:
		if (message->fds[0] >= 0)
			event->module.file = module_open(g_steal_fd(&message->fds[0]),
							 event->module.path, message->fds[1]);
		break;
	case EVENT_PROCESS:
		start_process(collector, message);
		break;
	case EVENT_REPORT:
		collector_drain(collector, message->ticks, false);
		event->time = clock_time(&collector->clock, message->ticks);
		standby_begin(&collector->standby);
		analysis_consume(collector->analysis, event);
		standby_end(&collector->standby);
		return;
	case EVENT_LAYOUT:
		rings_drain(process->rings, message->ticks);
		standby_begin(&collector->standby);
		analysis_consume_layout(collector->analysis, *event);
		standby_end(&collector->standby);
		return;
	case EVENT_HEAT:
		rings_drain(process->rings, message->ticks);
		event->heat.time = clock_time(&collector->clock, message->ticks);
		break;
	case EVENT_END:
		rings_drain(process->rings, message->ticks);
		event->end.time = rings_time(process->rings, message->ticks);
		g_hash_table_remove(collector->processes, GUINT_TO_POINTER(event->process));
		break;
	case EVENT_ALLOCATOR:
	case EVENT_FRAME:
	case EVENT_IMAGE:
	case EVENT_HOOKED:
	case EVENT_THREAD:
	case EVENT_NOTE:
		break;
	default:
		rings_drain(process->rings, message->ticks);
	}
	analysis_consume(collector->analysis, event);
	if (event->type == EVENT_MODULE && event->module.file)
		module_unref(event->module.file);
}

struct pause {
	struct message_queue *queue; // NULL if the process does not wait.
	uint64_t ticks;
};

static bool release_process(void *context)
{
	const struct pause *pause = context;
	return !pause->queue || end_pause(pause->queue, pause->ticks);
}

static void take_snapshot(struct collector *collector, struct message *message,
			  const struct rings *rings)
{
	g_autoptr(GArray) allocator_memory = rings_allocator_memory(rings);
	g_autoptr(GArray) own_memory = own_mappings_ranges(rings_own_mappings(rings));
	struct snapshot *snapshot = &message->snapshot;
	snapshot->memory_fd = message->fds[0];
	snapshot->pagemap_fd = message->fds[1];
	snapshot->allocator_memory = (const struct range *)(void *)allocator_memory->data;
	snapshot->allocator_memory_count = allocator_memory->len;
	snapshot->own_memory = (const struct range *)(void *)own_memory->data;
	snapshot->own_count = own_memory->len;
	int uses = message->number;
	uint32_t process = message->event.process;
	struct pause pause = { uses & SNAPSHOT_HELD ? collector->inbox->queue : NULL,
			       message->ticks };
	if (uses & SNAPSHOT_OF_COPY) {
		g_autofree char *status = proc_read(snapshot->tid, "status", NULL);
		collector->checked_bytes = text_labelled_number(status, "RssAnon:") * 1024;
	}
	if (!pause.queue)
		standby_begin(&collector->standby);
	if (snapshot->memory_fd >= 0 && uses & SNAPSHOT_MEASURED)
		analysis_measure_rss(collector->analysis, process, snapshot,
				     rings_own_mappings(rings), uses & SNAPSHOT_AT_START);
	if (snapshot->memory_fd >= 0 && uses & SNAPSHOT_CHECKED)
		analysis_check_leaks(collector->analysis, process, snapshot, release_process,
				     &pause);
	else
		release_process(&pause);
	standby_end(&collector->standby);
	if (uses & SNAPSHOT_HELD)
		inbox_send_order(collector->inbox, ORDER_GO_ON);
	if (uses & SNAPSHOT_OF_COPY)
		inbox_send_order(collector->inbox, ORDER_DROP_COPY);
}

void collector_take(struct collector *collector, struct message *message)
{
	struct collected_process *process =
		g_hash_table_lookup(collector->processes, GUINT_TO_POINTER(message->event.process));
	if (message->ticks > collector->clock.latest_ticks)
		clock_calibrate(&collector->clock);
	if (message->type == MESSAGE_EVENT || message->type == MESSAGE_CHANNEL)
		take_event(collector, message, process);
	else
		rings_drain(process->rings, message->ticks);
	if (message->type == MESSAGE_CHANNEL &&
	    !rings_open(process->rings, &message->event.thread, message->channel.offset,
			message->channel.words))
		collector->failed = true;
	if (message->type == MESSAGE_CHANNEL_END)
		rings_close(process->rings, message->event.thread.id);
	if (message->type == MESSAGE_FATAL_CALL)
		rings_add_fatal_call(process->rings, &message->fatal, message->ticks);
	if (message->type == MESSAGE_SNAPSHOT)
		take_snapshot(collector, message, process->rings);
	for (size_t i = 0; i < MAX_MESSAGE_FDS; i++) {
		if (message->fds[i] >= 0)
			close(message->fds[i]);
	}
}

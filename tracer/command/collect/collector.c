#include "tracer/command/collect/collector.h"

#include <unistd.h>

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

void collector_start(struct collector *collector, struct analysis *analysis,
		     struct tick_clock clock, int wake_fd)
{
	*collector = (struct collector){ analysis, clock, wake_fd,
					 g_hash_table_new_full(NULL, NULL, NULL, destroy_process),
					 false };
	analysis_consume(analysis,
			 &(struct event){ EVENT_TRACE, .trace = { read_clock(CLOCK_REALTIME),
								  g_get_host_name() } });
}

static void add_blind_note(struct collector *collector, uint32_t process, const char *text)
{
	analysis_consume(collector->analysis,
			 &(struct event){ EVENT_NOTE, process, .note = { text, true } });
}

void collector_finish(struct collector *collector)
{
	uint64_t now = clock_calibrate(&collector->clock);
	void *id;
	FOR_EACH_PROCESS(process, &id, collector)
	{
		rings_drain(process->rings, now);
		add_blind_note(collector, GPOINTER_TO_UINT(id),
			       "The supervisor was killed, and tracing ended there.");
		analysis_consume(collector->analysis,
				 &(struct event){ EVENT_END, GPOINTER_TO_UINT(id),
						  .end = { rings_time(process->rings, now),
							   END_DETACHED, 0 } });
	}
	g_hash_table_unref(collector->processes);
}

uint64_t collector_drain(struct collector *collector, uint64_t ticks, bool refresh_names)
{
	uint64_t words = 0;
	FOR_EACH_PROCESS(process, NULL, collector)
	{
		if (refresh_names)
			rings_refresh_names(process->rings);
		words += rings_drain(process->rings, ticks);
	}
	return words;
}

void collector_set_polling(struct collector *collector, bool polling)
{
	FOR_EACH_PROCESS(process, NULL, collector)
	{
		rings_set_polling(process->rings, polling);
	}
}

static void start_process(struct collector *collector, struct letter *letter,
			  struct process_info *info)
{
	info->time = clock_time(&collector->clock, letter->message.ticks);
	info->command = letter->blobs[0];
	info->command_size = letter->message.blob_sizes[0];
	struct collected_process process = {
		info->pid,
		g_strndup(info->command, info->command_size),
		rings_create(collector->analysis, &collector->clock, info->id, letter->fds[0],
			     collector->wake_fd),
	};
	letter->fds[0] = -1;
	rings_time(process.rings, letter->message.ticks);
	g_hash_table_insert(collector->processes, GUINT_TO_POINTER(info->id),
			    g_memdup2(&process, sizeof(process)));
}

// Gives the event back its strings, arrays and times, which could not travel inside it.
static void take_event(struct collector *collector, struct letter *letter,
		       struct collected_process *process)
{
	struct event *event = &letter->message.event;
	uint64_t ticks = letter->message.ticks;
	switch (event->type) {
	case EVENT_MODULE:
		event->module.path = letter->blobs[0];
		event->module.build_id = letter->blobs[1];
		event->module.file =
			letter->fds[0] < 0
				? NULL
				: module_open(letter->fds[0], event->module.path, letter->fds[1]);
		letter->fds[0] = -1;
		break;
	case EVENT_ALLOCATOR:
		event->allocator.name = letter->blobs[0];
		event->allocator.symbol = letter->blobs[1];
		break;
	case EVENT_PROCESS:
		start_process(collector, letter, &event->started);
		break;
	case EVENT_REPORT:
		collector_drain(collector, ticks, false);
		event->time = clock_time(&collector->clock, ticks);
		break;
	case EVENT_THREAD:
		event->thread.name = letter->blobs[0];
		break;
	case EVENT_ACCESSES:
		rings_drain(process->rings, ticks);
		event->accesses.pages.bytes = letter->blobs[0];
		event->accesses.accessors = letter->blobs[1];
		break;
	case EVENT_NOTE:
		event->note.text = letter->blobs[0];
		break;
	case EVENT_END:
		rings_drain(process->rings, ticks);
		event->end.time = rings_time(process->rings, ticks);
		g_hash_table_remove(collector->processes, GUINT_TO_POINTER(event->process));
		break;
	default:
		break;
	}
	analysis_consume(collector->analysis, event);
	if (event->type == EVENT_MODULE && event->module.file)
		module_unref(event->module.file);
}

static void check_leaks(struct collector *collector, const struct letter *letter,
			const struct rings *rings)
{
	const uint64_t *sizes = letter->message.blob_sizes;
	struct mapping *mappings = letter->blobs[BLOB_MAPPINGS];
	g_autoptr(GArray) allocator_memory = rings_allocator_memory(rings);
	struct snapshot snapshot = {
		.tid = letter->message.number,
		.memory_fd = letter->fds[0],
		.pagemap_fd = letter->fds[1],
		.mappings = mappings,
		.mapping_count = sizes[BLOB_MAPPINGS] / sizeof(*mappings),
		.allocator_memory = (const struct range *)(void *)allocator_memory->data,
		.allocator_memory_count = allocator_memory->len,
		.threads = letter->blobs[BLOB_THREADS],
		.thread_count = sizes[BLOB_THREADS] / sizeof(struct thread_snapshot),
		.root_words = letter->blobs[BLOB_ROOT_WORDS],
		.root_word_count = sizes[BLOB_ROOT_WORDS] / sizeof(uint64_t),
	};
	const char *name = letter->blobs[BLOB_MAPPING_NAMES];
	for (size_t i = 0; i < snapshot.mapping_count; i++, name += strlen(name) + 1)
		mappings[i].name = name;
	if (snapshot.memory_fd >= 0)
		analysis_check_leaks(collector->analysis, letter->message.event.process, &snapshot);
}

void collector_take(struct collector *collector, struct letter *letter)
{
	const struct message *message = &letter->message;
	struct collected_process *process =
		g_hash_table_lookup(collector->processes, GUINT_TO_POINTER(message->event.process));
	if (message->ticks > collector->clock.latest_ticks)
		clock_calibrate(&collector->clock);
	if (message->type == MESSAGE_EVENT || message->type == MESSAGE_CHANNEL)
		take_event(collector, letter, process);
	else
		rings_drain(process->rings, message->ticks);
	if (message->type == MESSAGE_CHANNEL &&
	    !rings_open(process->rings, &message->event.thread, message->channel.offset,
			message->channel.words))
		collector->failed = true;
	if (message->type == MESSAGE_CHANNEL_END)
		rings_close(process->rings, message->event.thread.id);
	if (message->type == MESSAGE_FATAL_CALL)
		rings_add_fatal_call(process->rings, message, letter->blobs[0]);
	if (message->type == MESSAGE_SNAPSHOT)
		check_leaks(collector, letter, process->rings);
	for (size_t i = 0; i < MAX_MESSAGE_FDS; i++) {
		if (letter->fds[i] >= 0)
			close(letter->fds[i]);
	}
}

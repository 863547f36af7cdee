// Joins trace files into one event stream, and adds the interim reports and notes that are due.
#include "tracer/command/trace/replay.h"

#include <errno.h>
#include <string.h>

#include "tracer/base/error.h"
#include "tracer/command/trace/reader.h"
#include "tracer/command/trace/record.h"

enum { EVENTS_PER_PAUSE = 256 };

struct replayer {
	const struct replay_request *request;
	uint32_t first[ID_SPACE_COUNT]; // Where the ids of the current file begin.
	uint32_t count[ID_SPACE_COUNT];
	GByteArray *ended; // A flag for each process of the current file.
	uint64_t next_report;
	// With an interval, the records from a measurement on, until an event tells its time.
	GByteArray *held;
	bool described; // An EVENT_TRACE has been passed on.
	bool stopped;
};

static void count_id(struct replayer *replayer, enum id_space space, uint32_t id)
{
	replayer->count[space] += id == replayer->count[space];
}

static void count_definition(struct replayer *replayer, const struct event *event)
{
	if (event->type == EVENT_MODULE)
		count_id(replayer, ID_MODULE, event->module.id);
	else if (event->type == EVENT_ALLOCATOR)
		count_id(replayer, ID_ALLOCATOR, event->allocator.id);
	else if (event->type == EVENT_FRAME)
		count_id(replayer, ID_FRAME, event->frame.id);
	else if (event->type == EVENT_PROCESS)
		count_id(replayer, ID_PROCESS, event->started.id);
	else if (event->type == EVENT_THREAD)
		count_id(replayer, ID_THREAD, event->thread.id);
}

static bool emit(const struct replayer *replayer, const struct event *event, GError **error)
{
	if (replayer->request->consume(replayer->request->context, event, error))
		return true;
	g_prefix_error(error, "it is damaged: ");
	return false;
}

// A stretch of several intervals without a call gets one report, not a row of equal ones.
static bool report_if_due(struct replayer *replayer, uint64_t time, GError **error)
{
	uint64_t interval = replayer->request->interval;
	if (interval == 0 || time < replayer->next_report)
		return true;
	struct event report = { .type = EVENT_REPORT, .time = replayer->next_report };
	if (!g_uint64_checked_add(&replayer->next_report, time - time % interval, interval))
		replayer->next_report = UINT64_MAX;
	return emit(replayer, &report, error);
}

// Access counts, a leak check and their like have no time of their own. They were taken just before
// the next event that has one, and no report on an earlier moment may show them.
static bool is_measurement(const struct event *event)
{
	return event->type == EVENT_ACCESSES || event->type == EVENT_VERDICT ||
	       event->type > EVENT_END;
}

static bool release_held(struct replayer *replayer, GError **error)
{
	if (!replayer->held->len)
		return true;
	struct wire wire;
	wire_init_reading(&wire);
	wire.on_link = true;
	wire.next = replayer->held->data;
	wire.left = replayer->held->len;
	bool emitted = true;
	while (emitted && wire.left && !wire.stopped) {
		struct event event;
		memset(&event, 0, sizeof(event));
		record_code(&wire, RECORD_EVENT, &event);
		emitted = emit(replayer, &event, error);
		wire_release(&wire);
	}
	wire_deinit_reading(&wire);
	g_byte_array_set_size(replayer->held, 0);
	return emitted;
}

static bool advance_to(struct replayer *replayer, uint64_t time, GError **error)
{
	return report_if_due(replayer, time, error) && release_held(replayer, error);
}

// If the recorded run reported just after a report fell due, that moment has fresh measurements.
static bool take_recorded_report(struct replayer *replayer, const struct event *event,
				 GError **error)
{
	uint64_t interval = replayer->request->interval;
	if (event->time < replayer->next_report || event->time % interval > interval / 4)
		return advance_to(replayer, event->time, error);
	replayer->next_report = event->time;
	return release_held(replayer, error) && report_if_due(replayer, event->time, error);
}

static bool emit_calls(struct replayer *replayer, const struct event *event, GError **error)
{
	if (replayer->request->interval == 0)
		return emit(replayer, event, error);
	const struct call *end = event->calls.calls + event->calls.count;
	for (struct event part = *event; part.calls.calls < end;
	     part.calls.calls += part.calls.count) {
		if (!advance_to(replayer, part.calls.calls->time, error))
			return false;
		const struct call *call = part.calls.calls + 1;
		while (call < end && call->time < replayer->next_report)
			call++;
		part.calls.count = call - part.calls.calls;
		if (!emit(replayer, &part, error))
			return false;
	}
	return true;
}

static bool emit_end(struct replayer *replayer, const struct event *event, GError **error)
{
	if (!advance_to(replayer, event->end.time, error) || !emit(replayer, event, error))
		return false;
	uint32_t index = event->process - replayer->first[ID_PROCESS];
	if (index < replayer->ended->len)
		replayer->ended->data[index] = true;
	return true;
}

static void cut_stack(struct site_info *stack, uint32_t depth)
{
	stack->truncated |= stack->depth > depth;
	stack->depth = MIN(stack->depth, depth);
}

static bool pass_on(struct replayer *replayer, struct event *event, GError **error)
{
	const struct replay_request *request = replayer->request;
	count_definition(replayer, event);
	switch (event->type) {
	case EVENT_TRACE:
		if (replayer->described)
			return true;
		replayer->described = true;
		break;
	case EVENT_REPORT:
		if (request->interval)
			return take_recorded_report(replayer, event, error);
		if (request->path_count > 1)
			return true;
		break;
	case EVENT_PROCESS:
		g_byte_array_append(replayer->ended, &(uint8_t){ false }, 1);
		break;
	case EVENT_SITE:
		cut_stack(&event->site, request->depth);
		break;
	case EVENT_CRASH:
		cut_stack(&event->crash.stack, request->depth);
		break;
	case EVENT_CALLS:
		return emit_calls(replayer, event, error);
	case EVENT_END:
		return emit_end(replayer, event, error);
	default:
		break;
	}
	if (!request->interval || (!replayer->held->len && !is_measurement(event)))
		return emit(replayer, event, error);
	record_code(&(struct wire){ .out = replayer->held, .on_link = true }, RECORD_EVENT, event);
	return true;
}

// The last process gets the note even if it ended: those that came after it may be missing.
static bool note_cut(const struct replayer *replayer, GError **error)
{
	struct event event = {
		.type = EVENT_NOTE,
		.note = { "The trace file is truncated: what happened after the cut is missing.",
			  .blind = true },
	};
	const GByteArray *ended = replayer->ended;
	for (guint i = 0; i < ended->len; i++) {
		event.process = replayer->first[ID_PROCESS] + i;
		if ((!ended->data[i] || i == ended->len - 1) && !emit(replayer, &event, error))
			return false;
	}
	return true;
}

static bool replay_events(struct replayer *replayer, struct trace_reader *reader, GError **error)
{
	const struct replay_request *request = replayer->request;
	struct event event;
	enum read_result result;
	trace_reader_start_ids_at(reader, replayer->first);
	for (size_t count = 1; (result = trace_reader_next(reader, &event, error)) == READ_EVENT;
	     count++) {
		if (!pass_on(replayer, &event, error))
			return false;
		if (count % EVENTS_PER_PAUSE == 0 && request->keep_going &&
		    !request->keep_going(request->context)) {
			replayer->stopped = true;
			return true;
		}
	}
	if (result == READ_FAILED || !release_held(replayer, error))
		return false;
	if (replayer->ended->len == 0)
		return fail(error, "it is truncated before its first process");
	return result == READ_FINISHED || note_cut(replayer, error);
}

static bool replay_file(struct replayer *replayer, const char *path, GError **error)
{
	FILE *in = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
	if (!in)
		return fail(error, "%s", g_strerror(errno));
	memcpy(replayer->first, replayer->count, sizeof(replayer->first));
	g_byte_array_set_size(replayer->ended, 0);
	replayer->next_report = replayer->request->interval;

	struct trace_reader *reader = trace_reader_new(in, error);
	bool replayed = reader && replay_events(replayer, reader, error);
	trace_reader_destroy(reader);
	if (in != stdin)
		fclose(in);
	return replayed;
}

bool replay(const struct replay_request *request, GError **error)
{
	g_autoptr(GByteArray) ended = g_byte_array_new();
	g_autoptr(GByteArray) held = g_byte_array_new();
	struct replayer replayer = { .request = request, .ended = ended, .held = held };
	for (size_t i = 0; i < request->path_count && !replayer.stopped; i++) {
		if (!replay_file(&replayer, request->paths[i], error)) {
			g_prefix_error(error, "cannot read the trace %s: ", request->paths[i]);
			return false;
		}
	}
	return true;
}

// Joins trace files into one event stream, and adds the interim reports and notes that are due.
#include "tracer/command/trace/replay.h"

#include <errno.h>
#include <string.h>

#include "tracer/base/error.h"
#include "tracer/command/trace/reader.h"

enum { EVENTS_PER_PAUSE = 256 };

struct replayer {
	const struct replay_request *request;
	uint32_t first[ID_SPACE_COUNT]; // Where the ids of the current file begin.
	uint32_t count[ID_SPACE_COUNT];
	GByteArray *ended; // A flag for each process of the current file.
	uint64_t next_report;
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

static bool emit_calls(struct replayer *replayer, const struct event *event, GError **error)
{
	if (replayer->request->interval == 0)
		return emit(replayer, event, error);
	const struct call *end = event->calls.calls + event->calls.count;
	for (struct event part = *event; part.calls.calls < end;
	     part.calls.calls += part.calls.count) {
		if (!report_if_due(replayer, part.calls.calls->time, error))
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
	if (!report_if_due(replayer, event->end.time, error) || !emit(replayer, event, error))
		return false;
	uint32_t index = event->process - replayer->first[ID_PROCESS];
	if (index < replayer->ended->len)
		replayer->ended->data[index] = true;
	return true;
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
		if (request->interval || request->path_count > 1)
			return true;
		break;
	case EVENT_PROCESS:
		g_byte_array_append(replayer->ended, &(uint8_t){ false }, 1);
		break;
	case EVENT_SITE:
		event->site.truncated |= event->site.depth > request->depth;
		event->site.depth = MIN(event->site.depth, request->depth);
		break;
	case EVENT_CALLS:
		return emit_calls(replayer, event, error);
	case EVENT_END:
		return emit_end(replayer, event, error);
	default:
		break;
	}
	return emit(replayer, event, error);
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
	if (result == READ_FAILED)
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
	struct replayer replayer = { .request = request, .ended = ended };
	for (size_t i = 0; i < request->path_count && !replayer.stopped; i++) {
		if (!replay_file(&replayer, request->paths[i], error)) {
			g_prefix_error(error, "cannot read the trace %s: ", request->paths[i]);
			return false;
		}
	}
	return true;
}

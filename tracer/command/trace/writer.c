// Gathers events into segments of a trace file, and hands each to the spool.
#include "tracer/command/trace/writer.h"

#include "tracer/base/error.h"
#include "tracer/command/trace/call_columns.h"
#include "tracer/command/trace/record.h"
#include "tracer/command/trace/spool.h"

enum {
	// Segments start small and double, so that even a short trace has parts that survive a cut.
	FIRST_SEGMENT_CALLS = 64,
	MAX_SEGMENT_RECORDS_SIZE = 256 * 1024,
	MAX_SEGMENT_FRAMES = 4096,
	MAX_SEGMENT_AGE = 100 * G_TIME_SPAN_MILLISECOND,
	ROUNDING_BATCH = 256,
};

struct trace_writer {
	struct sink sink;
	struct catalog *catalog;
	FILE *out;
	struct spool *spool; // From the first process on.
	struct call_coder *coder;

	struct trace_segment *segment; // Being filled.
	struct wire records; // Those that will follow its columns.
	struct event run; // Calls that are in the columns and have no record yet.
	size_t segment_calls; // How many it may hold.
	gint64 submitted_at;
	bool oversized;
};

static void end_run(struct trace_writer *writer)
{
	if (writer->run.calls.count > 0)
		record_code(&writer->records, RECORD_EVENT, &writer->run);
	writer->run.calls.count = 0;
}

static void submit_segment(struct trace_writer *writer)
{
	end_run(writer);
	struct trace_segment *segment = writer->segment;
	GByteArray *records = writer->records.out;
	if (!writer->spool || (records->len == 0 && segment->frames->len == 0))
		return;
	if (call_coder_pending(writer->coder) > 0) {
		struct wire body = { .out = segment->body };
		record_code(&body, RECORD_COLUMNS, NULL);
		call_coder_write(writer->coder, &body, segment->breaks);
	}
	g_byte_array_append(segment->body, records->data, records->len);
	g_byte_array_set_size(records, 0);
	spool_submit(writer->spool, segment);
	writer->segment = segment_new();
	writer->submitted_at = g_get_monotonic_time();
}

static void add_calls(struct trace_writer *writer, uint32_t process, struct call_batch batch)
{
	if (writer->run.process != process)
		end_run(writer);
	writer->run.process = process;
	while (batch.count > 0) {
		size_t room = writer->segment_calls - call_coder_pending(writer->coder);
		size_t count = MIN(batch.count, room);
		call_coder_encode(writer->coder, process, batch.calls, count);
		writer->run.calls.count += count;
		batch.calls += count;
		batch.count -= count;
		if (count == room) {
			submit_segment(writer);
			writer->segment_calls = MIN(2 * writer->segment_calls, MAX_COLUMN_LENGTH);
		}
	}
}

static void add_frame(struct trace_writer *writer, uint32_t id)
{
	struct pending_frame pending = { .frame = *catalog_frame(writer->catalog, id) };
	if (pending.frame.module != NO_ID)
		pending.file = catalog_module(writer->catalog, pending.frame.module)->file;
	g_array_append_val(writer->segment->frames, pending);
}

// A record that no reader would accept is taken back.
static void add_record(struct trace_writer *writer, GByteArray *out, const struct event *event)
{
	struct wire wire = { .out = out };
	guint start = out->len;
	record_code(&wire, RECORD_EVENT, (struct event *)event);
	writer->oversized = wire.over_limit;
	if (wire.over_limit)
		g_byte_array_set_size(out, start);
}

static void add_module(struct trace_writer *writer, struct event event)
{
	event.module.suppressions = catalog_module_suppressions(writer->catalog, event.module.id);
	add_record(writer, writer->segment->preamble, &event);
}

static void add_event(struct trace_writer *writer, const struct event *event)
{
	switch (event->type) {
	case EVENT_CALLS:
		add_calls(writer, event->process, event->calls);
		break;
	case EVENT_FRAME:
		add_frame(writer, event->frame.id);
		break;
	case EVENT_MODULE:
		add_module(writer, *event);
		break;
	case EVENT_TRACE:
		add_record(writer, writer->segment->preamble, event);
		break;
	default:
		end_run(writer);
		add_record(writer, writer->records.out, event);
	}
}

static void writer_consume(struct sink *sink, const struct event *event)
{
	struct trace_writer *writer = (struct trace_writer *)sink;
	if (writer->oversized)
		return;
	add_event(writer, event);
	bool first = event->type == EVENT_PROCESS && !writer->spool;
	if (first)
		writer->spool = spool_new(writer->out);
	if (first || writer->records.out->len > MAX_SEGMENT_RECORDS_SIZE ||
	    writer->segment->frames->len >= MAX_SEGMENT_FRAMES)
		submit_segment(writer);
}

static bool check_size(const struct trace_writer *writer, GError **error)
{
	return !writer->oversized ||
	       fail(error, "cannot record a table of over %d rows; narrow the run with --watch",
		    MAX_TABLE_ROWS);
}

static bool writer_flush(struct sink *sink, GError **error)
{
	struct trace_writer *writer = (struct trace_writer *)sink;
	if (g_get_monotonic_time() - writer->submitted_at >= MAX_SEGMENT_AGE)
		submit_segment(writer);
	return check_size(writer, error);
}

static bool writer_finish(struct sink *sink, GError **error)
{
	struct trace_writer *writer = (struct trace_writer *)sink;
	submit_segment(writer);
	// The end has a chunk of its own, so that a file that lacks only its last bytes loses no
	// event.
	if (!writer->oversized)
		record_code(&writer->records, RECORD_FINISH, NULL);
	submit_segment(writer);
	g_clear_pointer(&writer->spool, spool_destroy);
	return check_size(writer, error);
}

static void writer_destroy(struct sink *sink)
{
	struct trace_writer *writer = (struct trace_writer *)sink;
	spool_destroy(writer->spool);
	segment_free(writer->segment);
	g_byte_array_unref(writer->records.out);
	g_free(writer->coder);
	g_free(writer);
}

struct sink *trace_sink_new(struct catalog *catalog, FILE *out)
{
	struct trace_writer *writer = g_new(struct trace_writer, 1);
	*writer = (struct trace_writer){
		.sink = { writer_consume, writer_flush, writer_finish, writer_destroy },
		.catalog = catalog,
		.out = out,
		.coder = call_coder_new(),
		.segment = segment_new(),
		.records.out = g_byte_array_new(),
		.run.type = EVENT_CALLS,
		.segment_calls = FIRST_SEGMENT_CALLS,
	};
	return &writer->sink;
}

static uint64_t round_time(uint64_t time)
{
	return time - time % NANOSECONDS_PER_TICK;
}

static bool round_calls(const struct event *event, event_consumer *consume, void *context,
			GError **error)
{
	struct call calls[ROUNDING_BATCH];
	struct event part = { .type = EVENT_CALLS,
			      .process = event->process,
			      .calls.calls = calls };
	for (size_t done = 0; done < event->calls.count; done += part.calls.count) {
		part.calls.count = MIN(event->calls.count - done, ROUNDING_BATCH);
		for (size_t i = 0; i < part.calls.count; i++) {
			calls[i] = event->calls.calls[done + i];
			calls[i].time = round_time(calls[i].time);
		}
		if (!consume(context, &part, error))
			return false;
	}
	return true;
}

bool trace_round_times(const struct event *event, event_consumer *consume, void *context,
		       GError **error)
{
	if (event->type == EVENT_CALLS)
		return round_calls(event, consume, context, error);
	struct event rounded = *event;
	if (event->type == EVENT_PROCESS)
		rounded.started.time = round_time(event->started.time);
	return consume(context, &rounded, error);
}

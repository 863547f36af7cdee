// Decodes the records of one trace file, and hands out its calls in batches.
#include "tracer/command/trace/reader.h"

#include <string.h>

#include "tracer/command/trace/call_columns.h"
#include "tracer/command/trace/chunk.h"
#include "tracer/command/trace/record.h"

enum { BATCH_SIZE = 512 }; // Small enough to stay in the processor's cache.

struct trace_reader {
	struct wire wire;
	struct call_coder *coder;
	uint32_t run_process;
	size_t run_left; // Calls of the last EVENT_CALLS record that are still to be given.
	struct call calls[BATCH_SIZE];
};

static bool read_chunk(void *chunks, const uint8_t **ret_data, size_t *ret_size, GError **error)
{
	return chunk_read(chunks, ret_data, ret_size, error);
}

struct trace_reader *trace_reader_new(FILE *in, GError **error)
{
	struct chunk_reader *chunks = chunk_reader_new(in, error);
	if (!chunks)
		return NULL;
	struct trace_reader *reader = g_new0(struct trace_reader, 1);
	wire_init_reading(&reader->wire);
	reader->wire.source = read_chunk;
	reader->wire.file = chunks;
	reader->wire.version = chunk_reader_version(chunks);
	reader->coder = call_coder_new();
	return reader;
}

void trace_reader_destroy(struct trace_reader *reader)
{
	if (!reader)
		return;
	chunk_reader_destroy(reader->wire.file);
	wire_deinit_reading(&reader->wire);
	g_free(reader->coder);
	g_free(reader);
}

void trace_reader_start_ids_at(struct trace_reader *reader, const uint32_t first[ID_SPACE_COUNT])
{
	memcpy(reader->wire.first_ids, first, sizeof(reader->wire.first_ids));
}

static void decode_batch(struct trace_reader *reader, struct event *ret)
{
	size_t count = MIN(reader->run_left, BATCH_SIZE);
	*ret = (struct event){ EVENT_CALLS, reader->run_process,
			       .calls = { reader->calls, count } };
	reader->run_left -= count;
	struct wire *wire = &reader->wire;
	uint32_t process_in_file = ret->process - wire->first_ids[ID_PROCESS];
	if (!call_coder_decode(reader->coder, process_in_file, reader->calls, count))
		wire_reject(wire, "calls that its columns lack");
	for (size_t i = 0; wire->first_ids[ID_THREAD] && i < count; i++)
		reader->calls[i].thread = wire_merged_id(wire, ID_THREAD, reader->calls[i].thread);
}

// Two traces that were joined with cat must not pass for the first of them.
static enum read_result check_end(struct trace_reader *reader)
{
	if (reader->wire.left == 0 && chunk_reader_at_end(reader->wire.file))
		return READ_FINISHED;
	wire_reject(&reader->wire, "more data after its end");
	return READ_FAILED;
}

// The result holds unless the wire has stopped.
static enum read_result read_event(struct trace_reader *reader, struct event *ret)
{
	struct wire *wire = &reader->wire;
	while (reader->run_left == 0) {
		wire_release(wire);
		memset(ret, 0, sizeof(*ret));
		enum record_kind kind = record_code(wire, RECORD_FINISH, ret);
		if (wire->stopped)
			return READ_CUT;
		if (kind == RECORD_FINISH)
			return check_end(reader);
		if (kind == RECORD_COLUMNS) {
			call_coder_read(reader->coder, wire);
			continue;
		}
		if (ret->type != EVENT_CALLS)
			return READ_EVENT;
		reader->run_process = ret->process;
		reader->run_left = ret->calls.count;
	}
	decode_batch(reader, ret);
	return READ_EVENT;
}

enum read_result trace_reader_next(struct trace_reader *reader, struct event *ret, GError **error)
{
	enum read_result result = read_event(reader, ret);
	if (!reader->wire.error)
		return result;
	g_propagate_error(error, g_error_copy(reader->wire.error));
	return READ_FAILED;
}

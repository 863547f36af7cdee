// The thread that symbolizes frames, compresses segments and writes them to the trace file.
#include "tracer/command/trace/spool.h"

#include <signal.h>

#include "tracer/command/trace/chunk.h"
#include "tracer/command/trace/record.h"

enum { MAX_BACKLOG = 16 << 20 }; // Bytes: some three million calls.

struct spool {
	FILE *out;
	struct chunk_writer *chunks;
	GThread *thread;
	GMutex lock;
	GCond changed;
	GQueue segments; // The head stays until it has been written.
	size_t backlog;
	bool closing;
};

struct trace_segment *segment_new(void)
{
	struct trace_segment *segment = g_new(struct trace_segment, 1);
	segment->preamble = g_byte_array_new();
	segment->frames = g_array_new(false, false, sizeof(struct pending_frame));
	segment->body = g_byte_array_new();
	segment->breaks = g_array_new(false, false, sizeof(guint));
	return segment;
}

void segment_free(struct trace_segment *segment)
{
	g_byte_array_unref(segment->preamble);
	g_array_unref(segment->frames);
	g_byte_array_unref(segment->body);
	g_array_unref(segment->breaks);
	g_free(segment);
}

static size_t segment_size(const struct trace_segment *segment)
{
	return segment->body->len + segment->frames->len * sizeof(struct pending_frame);
}

static void write_frame(struct wire *wire, const struct pending_frame *pending)
{
	struct event event = { .type = EVENT_FRAME, .frame = pending->frame };
	struct location locations[MAX_INLINE_DEPTH];
	if (pending->file) {
		event.frame.location_count =
			symbolize(pending->file, frame_instruction(&event.frame), locations);
		event.frame.locations = locations;
	}
	record_code(wire, RECORD_EVENT, &event);
}

static void write_definitions(struct chunk_writer *chunks, const struct trace_segment *segment)
{
	struct wire wire = { .out = segment->preamble };
	for (guint i = 0; i < segment->frames->len; i++) {
		write_frame(&wire, &g_array_index(segment->frames, struct pending_frame, i));
		if (wire.out->len >= MAX_CHUNK_SIZE) {
			chunk_write(chunks, wire.out->data, wire.out->len);
			g_byte_array_set_size(wire.out, 0);
		}
	}
	chunk_write(chunks, wire.out->data, wire.out->len);
}

static void write_segment(struct spool *spool, const struct trace_segment *segment)
{
	write_definitions(spool->chunks, segment);
	guint start = 0;
	for (guint i = 0; start < segment->body->len; i++) {
		guint end = i < segment->breaks->len ? g_array_index(segment->breaks, guint, i)
						     : segment->body->len;
		chunk_write(spool->chunks, segment->body->data + start, end - start);
		start = end;
	}
	chunk_end(spool->chunks);
	fflush(spool->out);
}

// Returns NULL once the spool is closing and nothing is left.
static struct trace_segment *await_segment(struct spool *spool)
{
	g_mutex_lock(&spool->lock);
	while (g_queue_is_empty(&spool->segments) && !spool->closing)
		g_cond_wait(&spool->changed, &spool->lock);
	struct trace_segment *segment = g_queue_peek_head(&spool->segments);
	g_mutex_unlock(&spool->lock);
	return segment;
}

static void *run_spool(void *context)
{
	struct spool *spool = context;
	for (struct trace_segment *segment; (segment = await_segment(spool));) {
		write_segment(spool, segment);
		g_mutex_lock(&spool->lock);
		g_queue_pop_head(&spool->segments);
		spool->backlog -= segment_size(segment);
		g_cond_broadcast(&spool->changed);
		g_mutex_unlock(&spool->lock);
		segment_free(segment);
	}
	return NULL;
}

struct spool *spool_new(FILE *out)
{
	struct spool *spool = g_new0(struct spool, 1);
	spool->out = out;
	spool->chunks = chunk_writer_new(out);
	g_mutex_init(&spool->lock);
	g_cond_init(&spool->changed);

	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	spool->thread = g_thread_new("trace-spool", run_spool, spool);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return spool;
}

void spool_destroy(struct spool *spool)
{
	if (!spool)
		return;
	g_mutex_lock(&spool->lock);
	spool->closing = true;
	g_cond_broadcast(&spool->changed);
	g_mutex_unlock(&spool->lock);
	g_thread_join(spool->thread);

	g_mutex_clear(&spool->lock);
	g_cond_clear(&spool->changed);
	chunk_writer_destroy(spool->chunks);
	g_free(spool);
}

void spool_submit(struct spool *spool, struct trace_segment *segment)
{
	g_mutex_lock(&spool->lock);
	while (spool->backlog > MAX_BACKLOG)
		g_cond_wait(&spool->changed, &spool->lock);
	spool->backlog += segment_size(segment);
	g_queue_push_tail(&spool->segments, segment);
	g_cond_broadcast(&spool->changed);
	g_mutex_unlock(&spool->lock);
}

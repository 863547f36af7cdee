// Random event streams survive the trace file, and a cut or damaged file never passes for whole.
#include <string.h>

#include "tracer/command/heap/catalog.h"
#include "tracer/command/trace/chunk.h"
#include "tracer/command/trace/reader.h"
#include "tracer/command/trace/writer.h"
#include "tracer/protocol/page_rows.h"

enum { SEEDS = 12, LIVE_SLOTS = 300, MAX_BATCH = 3000 };

// The stream as a list of its fields, made without the code under test. Frames are
// kept apart, because the file may move them forward.
struct transcript {
	GString *frames;
	GString *events;
};

static void put_words(GString *out, const uint64_t *words, size_t count)
{
	g_string_append_len(out, (const char *)words, (gssize)(count * sizeof(*words)));
}

#define PUT(out, ...)                                     \
	put_words(out, (const uint64_t[]){ __VA_ARGS__ }, \
		  sizeof((const uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t))

static uint64_t digest(const char *text)
{
	return text ? g_str_hash(text) + (strlen(text) << 32) : 0;
}

static void transcribe_frame(GString *out, const struct frame_info *frame)
{
	PUT(out, frame->id, frame->module, frame->offset, frame->exact, frame->location_count);
	for (uint32_t i = 0; i < frame->location_count; i++) {
		const struct location *at = &frame->locations[i];
		PUT(out, digest(at->function), digest(at->linkage_name), digest(at->file), at->line,
		    at->inlined);
	}
}

static void transcribe_tables(GString *out, const struct event *event)
{
	if (event->type == EVENT_VERDICT) {
		PUT(out, event->verdict.resident_heap_bytes);
		for (size_t i = 0; i < event->verdict.group_count; i++) {
			const struct leak_group *group = &event->verdict.groups[i];
			PUT(out, group->site, group->thread, group->kind, group->blocks,
			    group->bytes);
		}
		return;
	}
	for (struct page_cursor rows = { .rest = event->accesses.pages }; page_rows_next(&rows);) {
		const struct page_accesses *page = &rows.row;
		PUT(out, page->page, page->site, page->counts.loads, page->counts.stores,
		    page->counts.bytes_loaded, page->counts.bytes_stored);
	}
	for (size_t i = 0; i < event->accesses.accessor_count; i++) {
		const struct accessor *accessor = &event->accesses.accessors[i];
		PUT(out, accessor->frame, accessor->loads, accessor->stores,
		    accessor->instruction.length,
		    accessor->instruction.length ? accessor->instruction.bytes[0] : 0);
	}
}

static void transcribe(struct transcript *transcript, const struct event *event)
{
	GString *out = transcript->events;
	if (event->type != EVENT_CALLS && event->type != EVENT_FRAME)
		PUT(out, event->type, event->process);
	switch (event->type) {
	case EVENT_FRAME:
		transcribe_frame(transcript->frames, &event->frame);
		break;
	case EVENT_PROCESS:
		PUT(out, event->started.id, event->started.pid, event->started.time,
		    event->started.origin, event->started.mode, event->started.selective);
		g_string_append_len(out, event->started.command, event->started.command_size);
		break;
	case EVENT_THREAD:
		PUT(out, event->thread.id, event->thread.tid, digest(event->thread.name));
		break;
	case EVENT_SITE:
		PUT(out, event->site.id, event->site.allocator, event->site.truncated);
		for (uint32_t i = 0; i < event->site.depth; i++)
			PUT(out, event->site.frames[i]);
		break;
	case EVENT_CALLS:
		for (size_t i = 0; i < event->calls.count; i++) {
			const struct call *call = &event->calls.calls[i];
			PUT(out, event->process, call->time / 1000, call->pointer, call->result,
			    call->size, call->detail, call->site, call->thread, call->type);
		}
		break;
	case EVENT_ACCESSES:
	case EVENT_VERDICT:
		transcribe_tables(out, event);
		break;
	case EVENT_END:
		PUT(out, event->end.time, event->end.kind, event->end.code);
		break;
	default:
		PUT(out, digest(event->note.text), event->note.blind);
	}
}

struct recording {
	GRand *random;
	struct catalog *catalog;
	struct sink *sink;
	struct transcript expected;
	uint64_t time;
	uint64_t live[LIVE_SLOTS];
	char *file;
	size_t size;
};

static uint32_t below(struct recording *recording, uint32_t limit)
{
	return g_rand_int(recording->random) % limit;
}

// Every width is as likely, from 0 to 64 bits.
static uint64_t any_number(struct recording *recording)
{
	uint64_t bits =
		(uint64_t)g_rand_int(recording->random) << 32 | g_rand_int(recording->random);
	return below(recording, 20) == 0 ? 0 : bits >> below(recording, 64);
}

static char *any_text(struct recording *recording)
{
	size_t length = below(recording, 40);
	char *text = g_malloc0(length + 1);
	for (size_t i = 0; i < length; i++)
		text[i] = (char)(1 + below(recording, 255));
	return text;
}

static void emit(struct recording *recording, struct event event)
{
	transcribe(&recording->expected, &event);
	recording->sink->consume(recording->sink, &event);
}

// Mostly what allocators do, so that the predictions hit, and now and then anything at all.
static struct call any_call(struct recording *recording)
{
	uint64_t *slot = &recording->live[below(recording, LIVE_SLOTS)];
	recording->time += below(recording, 700);
	struct call call = { .time = recording->time, .site = below(recording, 5) };
	if (below(recording, 10) == 0)
		return (struct call){ any_number(recording), any_number(recording),
				      any_number(recording), any_number(recording),
				      any_number(recording), any_number(recording),
				      any_number(recording), below(recording, CALL_TYPE_COUNT) };
	if (below(recording, 2))
		call.pointer = *slot;
	if (below(recording, 2)) {
		call.size = UINT64_C(8) * below(recording, 8);
		call.result = *slot =
			UINT64_C(0x55d000000000) + UINT64_C(16) * below(recording, 40);
	}
	return call;
}

static void emit_calls(struct recording *recording, uint32_t most)
{
	size_t count = below(recording, most);
	struct call *calls = g_new(struct call, count);
	for (size_t i = 0; i < count; i++)
		calls[i] = any_call(recording);
	emit(recording,
	     (struct event){ EVENT_CALLS, below(recording, 3), .calls = { calls, count } });
	g_free(calls);
}

static void emit_frame(struct recording *recording)
{
	char *text = any_text(recording);
	struct location locations[] = { { text, NULL, "", any_number(recording), true },
					{ NULL, text, text, 0, false } };
	struct frame_info frame = { catalog_frame_count(recording->catalog),
				    NO_ID,
				    any_number(recording),
				    below(recording, 2),
				    locations,
				    1 + below(recording, 2) };
	g_assert_true(catalog_add_frame(recording->catalog, &frame, NULL));
	emit(recording, (struct event){ EVENT_FRAME, .frame = frame });
	g_free(text);
}

static void emit_tables(struct recording *recording, size_t count)
{
	g_autoptr(GString) bytes = g_string_new(NULL);
	struct page_packer pages = { .bytes = bytes };
	struct accessor *accessors = g_new(struct accessor, count);
	struct leak_group *groups = g_new(struct leak_group, count);
	for (size_t i = 0; i < count; i++) {
		uint64_t a = any_number(recording), b = any_number(recording);
		page_rows_add(&pages,
			      (struct page_accesses){ a * HEAP_PAGE_SIZE, b, { a, b, ~a, a ^ b } });
		accessors[i] = (struct accessor){ a, b, a + 1, { i % 16, { b } }, a };
		groups[i] = (struct leak_group){ a, b, a % LEAK_KIND_COUNT, b + 1, .bytes = a + 1 };
	}
	emit(recording, (struct event){ EVENT_ACCESSES, 1,
					.accesses = { page_rows_of(&pages), accessors,
						      .accessor_count = count / 2 } });
	emit(recording,
	     (struct event){ EVENT_VERDICT, 2,
			     .verdict = { groups, count, .resident_heap_bytes = count } });
	g_free(accessors);
	g_free(groups);
}

static void emit_any(struct recording *recording, uint32_t batch)
{
	char *text = any_text(recording);
	uint32_t ids[] = { any_number(recording), any_number(recording), NO_ID };
	switch (below(recording, 8)) {
	case 0:
		emit_frame(recording);
		break;
	case 1:
		emit(recording,
		     (struct event){ EVENT_THREAD, ids[0], .thread = { ids[1], 7, text } });
		break;
	case 2:
		emit(recording,
		     (struct event){ EVENT_SITE, 0,
				     .site = { ids[0], ids[1], ids, ids[0] % 4, ids[1] & 1 } });
		break;
	case 3:
		emit(recording,
		     (struct event){ EVENT_NOTE, 1, .note = { text, .blind = ids[0] & 1 } });
		break;
	case 4:
		emit_tables(recording, below(recording, 5));
		break;
	default:
		emit_calls(recording, batch);
	}
	g_free(text);
}

static struct transcript transcript_new(void)
{
	return (struct transcript){ g_string_new(NULL), g_string_new(NULL) };
}

static void transcript_clear(struct transcript *transcript)
{
	g_string_free(transcript->frames, true);
	g_string_free(transcript->events, true);
}

static void record(struct recording *recording, uint32_t seed, int steps, uint32_t batch,
		   size_t table_rows)
{
	*recording = (struct recording){ .random = g_rand_new_with_seed(seed),
					 .catalog = catalog_new(),
					 .expected = transcript_new() };
	FILE *out = open_memstream(&recording->file, &recording->size);
	recording->sink = trace_sink_new(recording->catalog, out);
	struct process_info process = { .pid = 42,
					.time = seed,
					.origin = ORIGIN_FORK,
					.mode = MODE_NO_AGENT,
					.selective = true,
					.command = "a\0\xff",
					.command_size = 4 };
	emit(recording, (struct event){ EVENT_PROCESS, .started = process });
	for (int i = 0; i < steps; i++)
		emit_any(recording, batch);
	emit_tables(recording, table_rows);
	emit(recording, (struct event){ EVENT_END, 0, .end = { recording->time, END_SIGNAL, 9 } });
	g_assert_true(recording->sink->finish(recording->sink, NULL));
	recording->sink->destroy(recording->sink);
	fclose(out);
}

static void recording_clear(struct recording *recording)
{
	g_rand_free(recording->random);
	catalog_free(recording->catalog);
	transcript_clear(&recording->expected);
	free(recording->file);
}

static void assert_prefix(const GString *part, const GString *whole)
{
	g_assert_cmpuint(part->len, <=, whole->len);
	g_assert_true(memcmp(part->str, whole->str, part->len) == 0);
}

// Reads the first `size` bytes, and checks that whatever comes is what was recorded.
static enum read_result read_back(const struct recording *recording, size_t size, size_t *ret_seen)
{
	struct transcript seen = transcript_new();
	g_autoptr(GError) error = NULL;
	FILE *in = fmemopen(recording->file, size, "r");
	struct trace_reader *reader = trace_reader_new(in, &error);
	enum read_result result = READ_FAILED;
	struct event event;
	while (reader && (result = trace_reader_next(reader, &event, &error)) == READ_EVENT)
		transcribe(&seen, &event);
	trace_reader_destroy(reader);
	fclose(in);

	g_assert_cmpint(result == READ_FAILED, ==, error != NULL);
	assert_prefix(seen.frames, recording->expected.frames);
	assert_prefix(seen.events, recording->expected.events);
	*ret_seen = seen.frames->len + seen.events->len;
	transcript_clear(&seen);
	return result;
}

static size_t recorded_length(const struct recording *recording)
{
	return recording->expected.frames->len + recording->expected.events->len;
}

static void test_round_trip(void)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		struct recording recording;
		// The first has a table that spans several chunks.
		record(&recording, seed, 200, MAX_BATCH, seed == 0 ? MAX_CHUNK_SIZE / 16 : 0);
		size_t seen;
		g_assert_cmpint(read_back(&recording, recording.size, &seen), ==, READ_FINISHED);
		g_assert_cmpuint(seen, ==, recorded_length(&recording));
		recording_clear(&recording);
	}
}

static void test_cut_at_every_byte(void)
{
	enum { HEADER_SIZE = 12 };
	struct recording recording;
	record(&recording, 1, 12, 50, 2);
	size_t before = 0;
	int steps = 0;
	for (size_t size = 1; size < recording.size; size++) {
		size_t seen;
		g_assert_cmpint(read_back(&recording, size, &seen), ==,
				size < HEADER_SIZE ? READ_FAILED : READ_CUT);
		g_assert_cmpuint(seen, >=, before);
		steps += seen > before;
		before = seen;
	}
	g_assert_cmpint(steps, >=, 3);
	g_assert_cmpuint(before, ==, recorded_length(&recording));
	recording_clear(&recording);
}

static void test_damage_in_every_byte(void)
{
	struct recording recording;
	record(&recording, 2, 12, 50, 2);
	for (size_t i = 0; i < recording.size; i++) {
		uint8_t *byte = (uint8_t *)&recording.file[i];
		uint8_t flip = 1U << below(&recording, 8);
		size_t seen;
		*byte ^= flip;
		g_assert_cmpint(read_back(&recording, recording.size, &seen), ==, READ_FAILED);
		*byte ^= flip;
	}
	recording_clear(&recording);
}

static void test_limit_is_named(void)
{
	static const uint8_t too_deep_site[] = { 11, 1, 1, 1, false, 0x81, 0x80, 0x01 };
	FILE *file = tmpfile();
	struct chunk_writer *chunks = chunk_writer_new(file);
	chunk_write(chunks, too_deep_site, sizeof(too_deep_site));
	chunk_end(chunks);
	chunk_writer_destroy(chunks);
	g_assert_cmpint(fseek(file, 0, SEEK_SET), ==, 0);

	struct trace_reader *reader = trace_reader_new(file, NULL);
	g_autoptr(GError) error = NULL;
	struct event event;
	g_assert_cmpint(trace_reader_next(reader, &event, &error), ==, READ_FAILED);
	g_assert_cmpstr(error->message, ==,
			"it is damaged: it holds 16385 where the limit is 16384");
	trace_reader_destroy(reader);
	fclose(file);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/trace/round-trip", test_round_trip);
	g_test_add_func("/trace/cut-at-every-byte", test_cut_at_every_byte);
	g_test_add_func("/trace/damage-in-every-byte", test_damage_in_every_byte);
	g_test_add_func("/trace/limit-is-named", test_limit_is_named);
	return g_test_run();
}

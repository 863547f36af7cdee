// Formats each allocator call as one line of --log.
#include "tracer/command/output/log.h"

#include <string.h>

#include "tracer/base/digits.h"
#include "tracer/base/text.h"

enum { FLUSH_SIZE = 48 * 1024, MAX_NUMBERS_SIZE = 128, MICROSECOND_DIGITS = 6 };

// The parts of a line that are text are made once. printf() would take most of the time otherwise.
struct log {
	struct sink sink;
	struct model *model;
	FILE *out;
	GString *lines;
	GPtrArray *threads; // Each thread id has a GString: " tid=4243 thread=worker ".
	GPtrArray *processes; // Each process id has one: " pid=4242".
	GPtrArray *allocators; // Each allocator id has one: "malloc(".
	GPtrArray *callers; // Each frame id has one: " at make_node list.c:12".
};

static void free_text(void *text)
{
	if (text)
		g_string_free(text, true);
}

// Returns the text for `id`, which is empty until someone fills it.
static GString *cached(GPtrArray *cache, uint32_t id)
{
	if (id >= cache->len)
		g_ptr_array_set_size(cache, (gint)id + 1);
	if (!cache->pdata[id])
		cache->pdata[id] = g_string_new(NULL);
	return cache->pdata[id];
}

static const GString *caller_text(struct log *log, uint32_t frame_id)
{
	GString *text = cached(log->callers, frame_id);
	if (text->len > 0)
		return text;
	struct catalog *catalog = model_catalog(log->model);
	const struct frame_info *frame = catalog_symbolize(catalog, frame_id);
	const struct location *location = &frame->locations[0];
	g_string_append(text, " at ");
	catalog_append_name(catalog, frame, location, text);
	if (location->file) {
		g_string_append_c(text, ' ');
		text_append_safe(text, location->file);
		g_string_append_printf(text, ":%u", location->line);
	}
	return text;
}

static char *put_address(char *at, uint64_t address)
{
	return address ? put_hex(stpcpy(at, "0x"), address) : stpcpy(at, "NULL");
}

static char *put_time(char *at, uint64_t nanoseconds)
{
	uint64_t microseconds = nanoseconds / 1000;
	at = stpcpy(put_decimal(at, microseconds / G_USEC_PER_SEC), ".");
	return put_padded_decimal(at, microseconds, MICROSECOND_DIGITS);
}

static char *put_pair(char *at, uint64_t first, uint64_t second)
{
	return put_decimal(stpcpy(put_decimal(at, first), ", "), second);
}

static char *put_elements(char *at, const struct call *call)
{
	return put_pair(at, call->detail, call->detail ? call->size / call->detail : 0);
}

static char *put_arguments(char *at, enum allocator_kind kind, const struct call *call)
{
	switch (kind) {
	case KIND_FREE:
		return put_address(at, call->pointer);
	case KIND_CALLOC:
		return put_elements(at, call);
	case KIND_REALLOC:
		return put_decimal(stpcpy(put_address(at, call->pointer), ", "), call->size);
	case KIND_REALLOCARRAY:
		return put_elements(stpcpy(put_address(at, call->pointer), ", "), call);
	case KIND_MEMALIGN:
	case KIND_POSIX_MEMALIGN:
		return put_pair(at, call->detail, call->size);
	case KIND_ALIGNED_NEW:
		return put_pair(at, call->size, call->detail);
	default:
		return put_decimal(at, call->size);
	}
}

static char *put_text(char *at, const GString *text)
{
	return mempcpy(at, text->str, text->len);
}

// Only whole lines go out, since the program may be writing to the same stream.
static bool log_flush(struct sink *sink, G_GNUC_UNUSED GError **error)
{
	struct log *log = (struct log *)sink;
	fwrite(log->lines->str, 1, log->lines->len, log->out);
	fflush(log->out);
	g_string_truncate(log->lines, 0);
	return true;
}

static void log_call(void *context, uint32_t process, const struct call *call,
		     const struct call_effect *effect)
{
	if (call->type != CALL_OUTERMOST &&
	    (call->type != CALL_NESTED || effect->release != RELEASE_BLOCK))
		return;
	struct log *log = context;
	const struct site_info *site = model_site(log->model, process, call->site);
	enum allocator_kind kind =
		catalog_allocator(model_catalog(log->model), site->allocator)->kind;
	const GString *pid = cached(log->processes, process);
	const GString *thread = cached(log->threads, call->thread);
	const GString *name = cached(log->allocators, site->allocator);
	const GString *caller = site->depth > 0 ? caller_text(log, site->frames[0]) : NULL;

	size_t start = log->lines->len;
	size_t room = pid->len + thread->len + name->len + (caller ? caller->len : 0);
	char *at = g_string_set_size(log->lines, start + room + MAX_NUMBERS_SIZE)->str + start;
	at = put_text(put_text(put_text(put_time(at, call->time), pid), thread), name);
	at = stpcpy(put_arguments(at, kind, call), ")");
	if (kind != KIND_FREE)
		at = put_address(stpcpy(at, " = "), call->result);
	if (caller)
		at = put_text(at, caller);
	*at++ = '\n';
	g_string_truncate(log->lines, at - log->lines->str);
	if (log->lines->len >= FLUSH_SIZE)
		log_flush(&log->sink, NULL);
}

static void log_consume(struct sink *sink, const struct event *event)
{
	struct log *log = (struct log *)sink;
	if (event->type == EVENT_PROCESS) {
		g_string_printf(cached(log->processes, event->started.id), " pid=%d",
				event->started.pid);
	} else if (event->type == EVENT_THREAD) {
		GString *text = cached(log->threads, event->thread.id);
		g_string_printf(text, " tid=%d thread=", event->thread.tid);
		text_append_safe(text, event->thread.name);
		g_string_append_c(text, ' ');
	} else if (event->type == EVENT_ALLOCATOR) {
		GString *text = cached(log->allocators, event->allocator.id);
		text_append_safe(text, event->allocator.name);
		g_string_append_c(text, '(');
	}
}

static void log_destroy(struct sink *sink)
{
	struct log *log = (struct log *)sink;
	g_string_free(log->lines, true);
	g_ptr_array_unref(log->threads);
	g_ptr_array_unref(log->processes);
	g_ptr_array_unref(log->allocators);
	g_ptr_array_unref(log->callers);
	g_free(log);
}

struct sink *log_sink_new(struct model *model, FILE *out)
{
	struct log *log = g_new(struct log, 1);
	*log = (struct log){
		.sink = { log_consume, log_flush, log_flush, log_destroy },
		.model = model,
		.out = out,
		.lines = g_string_new(NULL),
		.threads = g_ptr_array_new_with_free_func(free_text),
		.processes = g_ptr_array_new_with_free_func(free_text),
		.allocators = g_ptr_array_new_with_free_func(free_text),
		.callers = g_ptr_array_new_with_free_func(free_text),
	};
	model_observe(model, &(struct model_observer){ .called = log_call, .context = log });
	return &log->sink;
}

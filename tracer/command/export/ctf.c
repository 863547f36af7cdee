// Turns each allocator call into an LTTng event, in its process's CTF trace.
//
// A lone process's trace lies in the directory itself. Once there are more, each has a
// subdirectory, as readers look no deeper than the first metadata file.
#include "tracer/command/export/ctf.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "tracer/base/error.h"
#include "tracer/base/map.h"
#include "tracer/base/text.h"
#include "tracer/command/export/ctf_trace.h"

enum { FULL_PACKET_SIZE = 100 * 1024 };

struct ctf_process {
	struct ctf_trace trace;
	struct map biases; // It maps a module to where that was last loaded.
	GPtrArray *stacks; // Each site's run-time addresses are made on first use.
};

struct ctf_sink {
	struct sink sink;
	struct model *model;
	int directory_fd;
	GPtrArray *processes; // It holds a struct ctf_process for each id.
	GArray *threads; // It holds a struct ctf_thread for each id.
	GError *error; // Nothing is written after this first failure.
};

static void release_stack(void *stack)
{
	if (stack)
		g_array_unref(stack);
}

static void release_process(void *data)
{
	struct ctf_process *process = data;
	g_clear_pointer(&process->trace.packet, g_byte_array_unref);
	map_clear(&process->biases);
	g_ptr_array_unref(process->stacks);
	g_free(process);
}

// Returns NULL if the process's trace cannot be made.
static char *make_subdirectory(struct ctf_sink *ctf, uint32_t process)
{
	g_autofree char *name =
		g_strdup_printf("%u-pid-%d", process, model_process(ctf->model, process)->pid);
	if (mkdirat(ctf->directory_fd, name, 0777)) {
		fail_errno(&ctf->error, "cannot create %s in the CTF directory", name);
		return NULL;
	}
	return g_steal_pointer(&name);
}

static void add_process(struct ctf_sink *ctf, const struct process_info *info)
{
	if (info->id == 1) {
		struct ctf_process *first = ctf->processes->pdata[0];
		g_autofree char *directory = make_subdirectory(ctf, 0);
		if (!directory || !ctf_trace_move(&first->trace, directory, &ctf->error))
			return;
	}
	g_autofree char *directory = info->id ? make_subdirectory(ctf, info->id) : g_strdup(".");
	if (!directory)
		return;

	struct ctf_process *process = g_new(struct ctf_process, 1);
	*process = (struct ctf_process){
		.trace = { .root_fd = ctf->directory_fd, .pid = info->pid, .time = info->time },
		.stacks = g_ptr_array_new_with_free_func(release_stack),
	};
	g_strlcpy(process->trace.directory, directory, sizeof(process->trace.directory));
	g_ptr_array_add(ctf->processes, process);
	ctf_trace_begin(&process->trace, model_trace(ctf->model)->wall_clock, &ctf->error);
}

static void name_thread(struct ctf_sink *ctf, const struct thread_info *info)
{
	struct ctf_thread thread = { .tid = info->tid };
	g_autofree char *name = text_safe(info->name);
	const char *end; // The name is cut after a whole character.
	g_utf8_validate_len(name, strnlen(name, sizeof(thread.name) - 1), &end);
	memcpy(thread.name, name, end - name);
	g_array_set_size(ctf->threads, MAX(ctf->threads->len, info->id + 1));
	g_array_index(ctf->threads, struct ctf_thread, info->id) = thread;
}

// This event lets readers turn addresses into source lines.
static void add_image(struct ctf_sink *ctf, struct ctf_process *process,
		      const struct image_info *image)
{
	if (map_find(&process->biases, image->module))
		g_ptr_array_set_size(process->stacks, 0); // The module may have moved.
	*map_insert(&process->biases, image->module) = image->bias;

	g_autofree char *path =
		text_safe(catalog_module_path(model_catalog(ctf->model), image->module));
	const uint64_t extent[] = { image->start, image->end - image->start };
	const uint8_t pic_build_id_debug_link[] = { image->bias != 0, false, false };
	GByteArray *fields = ctf_trace_add(&process->trace, CTF_BIN_INFO, 0,
					   &(struct ctf_thread){ .tid = process->trace.pid }, 0);
	g_byte_array_append(fields, (const guint8 *)extent, sizeof(extent));
	g_byte_array_append(fields, (const guint8 *)path, strlen(path) + 1);
	g_byte_array_append(fields, pic_build_id_debug_link, sizeof(pic_build_id_debug_link));
}

static const GArray *stack_addresses(const struct ctf_sink *ctf, struct ctf_process *process,
				     const struct site_info *site)
{
	if (site->id >= process->stacks->len)
		g_ptr_array_set_size(process->stacks, (int)site->id + 1);
	if (process->stacks->pdata[site->id])
		return process->stacks->pdata[site->id];

	GArray *stack = g_array_sized_new(false, false, sizeof(uint64_t), site->depth);
	for (uint32_t i = 0; i < site->depth; i++) {
		const struct frame_info *frame =
			catalog_frame(model_catalog(ctf->model), site->frames[i]);
		const uint64_t *bias = map_find(&process->biases, frame->module);
		uint64_t address = frame->offset + (bias ? *bias : 0);
		g_array_append_val(stack, address);
	}
	return process->stacks->pdata[site->id] = stack;
}

// These are the fields of an event that come before its stack.
struct ctf_fields {
	enum ctf_event id;
	size_t count;
	uint64_t words[3];
};

static struct ctf_fields allocation_fields(enum allocator_kind kind, const struct call *call,
					   enum release release)
{
	switch (kind) {
	case KIND_CALLOC: {
		uint64_t element_size = call->detail ? call->size / call->detail : 0;
		return (struct ctf_fields){ CTF_CALLOC,
					    3,
					    { call->detail, element_size, call->result } };
	}
	case KIND_REALLOC:
	case KIND_REALLOCARRAY: {
		// After an earlier release the address is another block's.
		uint64_t old = release == RELEASE_EARLIER ? 0 : call->pointer;
		return (struct ctf_fields){ CTF_REALLOC, 3, { old, call->size, call->result } };
	}
	case KIND_MEMALIGN:
	case KIND_ALIGNED_NEW:
		return (struct ctf_fields){ CTF_MEMALIGN,
					    3,
					    { call->detail, call->size, call->result } };
	case KIND_POSIX_MEMALIGN:
		return (struct ctf_fields){ CTF_POSIX_MEMALIGN,
					    3,
					    { call->result, call->detail, call->size } };
	default:
		return (struct ctf_fields){ CTF_MALLOC, 2, { call->size, call->result } };
	}
}

// The call's record does not hold the error code, but POSIX leaves no choice.
static int32_t posix_memalign_result(const struct call *call)
{
	if (call->result)
		return 0;
	bool valid = call->detail >= sizeof(void *) && !(call->detail & (call->detail - 1));
	return valid ? ENOMEM : EINVAL;
}

static void add_event(struct ctf_sink *ctf, uint32_t process_id, const struct call *call,
		      const struct ctf_fields *fields)
{
	if (ctf->error)
		return;
	struct ctf_process *process = ctf->processes->pdata[process_id];
	const GArray *stack =
		stack_addresses(ctf, process, model_site(ctf->model, process_id, call->site));
	GByteArray *packet =
		ctf_trace_add(&process->trace, fields->id, call->time,
			      &g_array_index(ctf->threads, struct ctf_thread, call->thread),
			      stack->len ? g_array_index(stack, uint64_t, 0) : 0);
	g_byte_array_append(packet, (const guint8 *)fields->words,
			    fields->count * sizeof(uint64_t));
	if (fields->id == CTF_POSIX_MEMALIGN) {
		int32_t result = posix_memalign_result(call);
		g_byte_array_append(packet, (const guint8 *)&result, sizeof(result));
	}
	if (fields->id != CTF_FREE) {
		g_byte_array_append(packet, (const guint8 *)&stack->len, sizeof(uint32_t));
		g_byte_array_append(packet, (const guint8 *)stack->data,
				    stack->len * sizeof(uint64_t));
	}
	if (packet->len >= FULL_PACKET_SIZE)
		ctf_trace_flush(&process->trace, &ctf->error);
}

static void called(void *context, uint32_t process, const struct call *call,
		   const struct call_effect *effect)
{
	struct ctf_sink *ctf = context;
	if (effect->allocated || (effect->failed && call->type == CALL_OUTERMOST)) {
		const struct allocator_info *allocator =
			catalog_allocator(model_catalog(ctf->model),
					  model_site(ctf->model, process, call->site)->allocator);
		struct ctf_fields fields =
			allocation_fields(allocator->kind, call, effect->release);
		add_event(ctf, process, call, &fields);
	} else if (effect->release == RELEASE_BLOCK || effect->release == RELEASE_UNKNOWN) {
		// realloc(p, 0) is a free too: Trace Compass would take it for a failure.
		add_event(ctf, process, call,
			  &(struct ctf_fields){ CTF_FREE, 1, { call->pointer } });
	}
}

static void dropped(void *context, uint32_t process, const struct call *call,
		    const struct block *block)
{
	add_event(context, process, call, &(struct ctf_fields){ CTF_FREE, 1, { block->address } });
}

static void end_process(struct ctf_sink *ctf, struct ctf_process *process)
{
	ctf_trace_flush(&process->trace, &ctf->error);
	g_ptr_array_set_size(process->stacks, 0);
	map_clear(&process->biases);
}

static void consume(struct sink *sink, const struct event *event)
{
	struct ctf_sink *ctf = (struct ctf_sink *)sink;
	if (ctf->error)
		return;
	if (event->type == EVENT_PROCESS)
		add_process(ctf, &event->started);
	else if (event->type == EVENT_THREAD)
		name_thread(ctf, &event->thread);
	else if (event->type == EVENT_IMAGE)
		add_image(ctf, ctf->processes->pdata[event->process], &event->image);
	else if (event->type == EVENT_END)
		end_process(ctf, ctf->processes->pdata[event->process]);
}

static bool flush(struct sink *sink, GError **error)
{
	struct ctf_sink *ctf = (struct ctf_sink *)sink;
	for (guint i = 0; i < ctf->processes->len && !ctf->error; i++) {
		struct ctf_process *process = ctf->processes->pdata[i];
		ctf_trace_flush(&process->trace, &ctf->error);
	}
	return !ctf->error || fail(error, "%s", ctf->error->message);
}

static void destroy(struct sink *sink)
{
	struct ctf_sink *ctf = (struct ctf_sink *)sink;
	g_ptr_array_unref(ctf->processes);
	g_array_unref(ctf->threads);
	g_clear_error(&ctf->error);
	g_free(ctf);
}

struct sink *ctf_sink_new(struct model *model, int directory_fd)
{
	struct ctf_sink *ctf = g_new(struct ctf_sink, 1);
	*ctf = (struct ctf_sink){
		.sink = { .consume = consume, .flush = flush, .finish = flush, .destroy = destroy },
		.model = model,
		.directory_fd = directory_fd,
		.processes = g_ptr_array_new_with_free_func(release_process),
		.threads = g_array_new(false, true, sizeof(struct ctf_thread)),
	};
	model_observe(model, &(struct model_observer){ called, dropped, ctf });
	return &ctf->sink;
}

// Keeps the processes and threads of a trace, and hands each event to the one that it concerns.
#include "tracer/command/heap/model.h"

#include "tracer/base/error.h"
#include "tracer/command/heap/heap.h"

struct model {
	struct catalog *catalog;
	struct trace_info trace;
	GPtrArray *heaps; // By process id.
	struct map latest_by_pid; // To a process id.
	GPtrArray *threads; // Of struct thread_info, by id.
	GArray *observers;
	GPtrArray *precedents; // See struct call_evidence.
};

struct model *model_new(void)
{
	struct model *model = g_new(struct model, 1);
	*model = (struct model){
		.catalog = catalog_new(),
		.trace.host = "",
		.heaps = g_ptr_array_new_with_free_func((GDestroyNotify)heap_free),
		.threads = g_ptr_array_new_with_free_func(g_free),
		.precedents = g_ptr_array_new(),
		.observers = g_array_new(FALSE, FALSE, sizeof(struct model_observer)),
	};
	return model;
}

void model_free(struct model *model)
{
	if (!model)
		return;
	g_ptr_array_unref(model->heaps);
	map_clear(&model->latest_by_pid);
	g_ptr_array_unref(model->threads);
	g_array_unref(model->observers);
	g_ptr_array_unref(model->precedents);
	catalog_free(model->catalog);
	g_free(model);
}

// Returns NULL if no such process is running.
static struct heap *running_process(const struct model *model, pid_t pid)
{
	const uint64_t *id = pid ? map_find(&model->latest_by_pid, (uint32_t)pid) : NULL;
	struct heap *heap = id ? model->heaps->pdata[*id] : NULL;
	return heap && heap->end.kind == END_RUNNING ? heap : NULL;
}

static bool add_process(struct model *model, const struct process_info *info, GError **error)
{
	if (info->id != model->heaps->len)
		return fail(error, "process %u is out of sequence", info->id);
	if ((unsigned)info->origin > ORIGIN_ATTACH || (unsigned)info->mode > MODE_CHECK_ACCESSES)
		return fail(error, "process %u has no known origin or mode", info->id);
	struct heap *heap = heap_new(model, model->observers, info);
	struct heap *parent =
		info->origin == ORIGIN_FORK ? running_process(model, info->parent_pid) : NULL;
	heap->evidence.parent = parent;
	heap->evidence.precedents = model->precedents;
	heap->misses_accesses = parent && parent->misses_accesses;
	if (parent)
		inheritance_begin(heap, parent);
	g_ptr_array_add(model->heaps, heap);
	*map_insert(&model->latest_by_pid, (uint32_t)info->pid) = info->id;
	return true;
}

static bool set_thread(struct model *model, const struct thread_info *info, GError **error)
{
	if (info->id > model->threads->len)
		return fail(error, "thread %u is out of sequence", info->id);
	if (info->id == model->threads->len)
		g_ptr_array_add(model->threads, g_new(struct thread_info, 1));
	struct thread_info *thread = model->threads->pdata[info->id];
	*thread = *info;
	thread->name = catalog_intern_or_empty(model->catalog, info->name);
	return true;
}

bool model_consume(struct model *model, const struct event *event, GError **error)
{
	switch (event->type) {
	case EVENT_TRACE:
		model->trace = event->trace;
		model->trace.host = catalog_intern_or_empty(model->catalog, event->trace.host);
		return true;
	case EVENT_MODULE:
		return catalog_add_module(model->catalog, &event->module, error);
	case EVENT_ALLOCATOR:
		return catalog_add_allocator(model->catalog, &event->allocator, error);
	case EVENT_FRAME:
		return catalog_add_frame(model->catalog, &event->frame, error);
	case EVENT_PROCESS:
		return add_process(model, &event->started, error);
	case EVENT_REPORT:
		for (guint i = 0; i < model->heaps->len; i++)
			heap_advance(model->heaps->pdata[i], event->time);
		return true;
	default:
		break;
	}
	if (event->process >= model->heaps->len)
		return fail(error, "process %u is not defined", event->process);
	if (event->type == EVENT_THREAD)
		return set_thread(model, &event->thread, error);
	return heap_consume(model->heaps->pdata[event->process], event, error);
}

void model_observe(struct model *model, const struct model_observer *observer)
{
	g_array_append_vals(model->observers, observer, 1);
}

struct catalog *model_catalog(const struct model *model)
{
	return model->catalog;
}

const struct trace_info *model_trace(const struct model *model)
{
	return &model->trace;
}

uint32_t model_process_count(const struct model *model)
{
	return model->heaps->len;
}

const struct heap *model_heap(const struct model *model, uint32_t process)
{
	return model->heaps->pdata[process];
}

const struct process_info *model_process(const struct model *model, uint32_t process)
{
	return &model_heap(model, process)->info;
}

uint32_t model_thread_count(const struct model *model)
{
	return model->threads->len;
}

const struct thread_info *model_thread(const struct model *model, uint32_t thread)
{
	return model->threads->pdata[thread];
}

const struct site_info *model_site(const struct model *model, uint32_t process, uint32_t site)
{
	return heap_site(model_heap(model, process), site)->info;
}

void model_progress(const struct model *model, uint64_t *ret_allocations, uint64_t *ret_live_bytes)
{
	*ret_allocations = 0;
	*ret_live_bytes = 0;
	for (guint i = 0; i < model->heaps->len; i++) {
		const struct heap *heap = model->heaps->pdata[i];
		*ret_allocations += heap->allocations;
		*ret_live_bytes += heap->end.kind == END_RUNNING ? heap->live_bytes : 0;
	}
}

#include "tracer/command/trace/record.h"

#include "tracer/protocol/page_rows.h"

#include "tracer/command/trace/calls.h"

// Stored files hold these values, so new ones go at the ends of their enums.
G_STATIC_ASSERT(KIND_FREE == 7 && FAMILY_POOL == 4 && MODE_NO_AGENT == 2 && ORIGIN_ATTACH == 2);
G_STATIC_ASSERT(CALL_FATAL == 3 && LEAK_REACHABLE == 3 && END_DETACHED == 4);

// NO_ID wraps to 0, which takes one byte.
static uint32_t code_id(struct wire *wire, uint32_t id)
{
	return wire_bounded(wire, id + 1, UINT32_MAX) - 1;
}

static pid_t code_pid(struct wire *wire, pid_t pid)
{
	return (pid_t)wire_bounded(wire, pid, INT32_MAX);
}

static bool code_flag(struct wire *wire, bool flag)
{
	return wire_bounded(wire, flag, 1);
}

static void code_trace(struct wire *wire, struct event *event)
{
	event->trace.wall_clock = wire_number(wire, event->trace.wall_clock);
	event->trace.host = wire_string(wire, event->trace.host);
}

static void code_module(struct wire *wire, struct event *event)
{
	struct module_info *module = &event->module;
	module->id = code_id(wire, module->id);
	module->path = wire_string(wire, module->path);
	module->build_id = wire_string(wire, module->build_id);
}

static void code_allocator(struct wire *wire, struct event *event)
{
	struct allocator_info *allocator = &event->allocator;
	allocator->id = code_id(wire, allocator->id);
	allocator->module = code_id(wire, allocator->module);
	allocator->name = wire_string(wire, allocator->name);
	allocator->symbol = wire_string(wire, allocator->symbol);
	allocator->kind = wire_bounded(wire, allocator->kind, KIND_COUNT - 1);
	allocator->family = wire_bounded(wire, allocator->family, FAMILY_COUNT - 1);
}

static void code_location(struct wire *wire, void *element)
{
	struct location *location = element;
	location->function = wire_optional_string(wire, location->function);
	location->linkage_name = wire_optional_string(wire, location->linkage_name);
	location->file = wire_optional_string(wire, location->file);
	location->line = wire_bounded(wire, location->line, UINT32_MAX);
	location->inlined = code_flag(wire, location->inlined);
}

static void code_frame(struct wire *wire, struct event *event)
{
	static const struct wire_array locations = { sizeof(struct location), MAX_INLINE_DEPTH,
						     code_location };
	struct frame_info *frame = &event->frame;
	frame->id = code_id(wire, frame->id);
	frame->module = code_id(wire, frame->module);
	frame->offset = wire_number(wire, frame->offset);
	frame->exact = code_flag(wire, frame->exact);
	size_t count = frame->location_count;
	frame->locations = wire_array(wire, &locations, frame->locations, &count);
	frame->location_count = count;
}

static void code_process(struct wire *wire, struct event *event)
{
	struct process_info *process = &event->started;
	process->id = code_id(wire, process->id);
	process->pid = code_pid(wire, process->pid);
	process->time = wire_number(wire, process->time);
	process->origin = wire_bounded(wire, process->origin, ORIGIN_ATTACH);
	process->mode = wire_bounded(wire, process->mode, MODE_NO_AGENT);
	process->selective = code_flag(wire, process->selective);
	process->command = wire_blob(wire, process->command, &process->command_size);
}

static void code_report(struct wire *wire, struct event *event)
{
	event->time = wire_number(wire, event->time);
}

static void code_image(struct wire *wire, struct event *event)
{
	struct image_info *image = &event->image;
	image->module = code_id(wire, image->module);
	image->bias = wire_number(wire, image->bias);
	image->start = wire_number(wire, image->start);
	image->end = wire_number(wire, image->end);
}

static void code_hooked(struct wire *wire, struct event *event)
{
	event->hooked = code_id(wire, event->hooked);
}

static void code_thread(struct wire *wire, struct event *event)
{
	struct thread_info *thread = &event->thread;
	thread->id = code_id(wire, thread->id);
	thread->tid = code_pid(wire, thread->tid);
	thread->name = wire_string(wire, thread->name);
}

static void code_stack_entry(struct wire *wire, void *element)
{
	uint32_t *frame = element;
	*frame = code_id(wire, *frame);
}

static void code_site(struct wire *wire, struct event *event)
{
	static const struct wire_array stack = { sizeof(uint32_t), MAX_DEPTH, code_stack_entry };
	struct site_info *site = &event->site;
	site->id = code_id(wire, site->id);
	site->allocator = code_id(wire, site->allocator);
	site->truncated = code_flag(wire, site->truncated);
	size_t depth = site->depth;
	site->frames = wire_array(wire, &stack, site->frames, &depth);
	site->depth = depth;
}

static void code_calls(struct wire *wire, struct event *event)
{
	event->calls.count = wire_bounded(wire, event->calls.count, MAX_COLUMN_LENGTH);
}

// They are held as they are stored, so reading only checks them.
static struct page_rows code_pages(struct wire *wire, struct page_rows rows)
{
	rows.count = wire_bounded(wire, rows.count, MAX_TABLE_ROWS);
	if (wire->out) {
		wire_bytes(wire, (uint8_t *)rows.bytes, rows.size);
		return rows;
	}
	struct page_packer packer = { .bytes = g_string_new(NULL) };
	for (struct page_accesses row = { 0 }; packer.count < rows.count && !wire->stopped;) {
		row.page += unzigzag(wire_number(wire, 0)) * HEAP_PAGE_SIZE;
		row.site = code_id(wire, 0);
		row.counts.loads = wire_number(wire, 0);
		row.counts.stores = wire_number(wire, 0);
		row.counts.bytes_loaded = wire_number(wire, 0);
		row.counts.bytes_stored = wire_number(wire, 0);
		page_rows_add(&packer, row);
	}
	rows = page_rows_of(&packer);
	g_ptr_array_add(wire->scratch, g_string_free(packer.bytes, false));
	return rows;
}

static void code_accessor(struct wire *wire, void *element)
{
	struct accessor *accessor = element;
	accessor->frame = code_id(wire, accessor->frame);
	accessor->loads = wire_number(wire, accessor->loads);
	accessor->stores = wire_number(wire, accessor->stores);
}

static void code_accesses(struct wire *wire, struct event *event)
{
	static const struct wire_array accessors = { sizeof(struct accessor), MAX_TABLE_ROWS,
						     code_accessor };
	struct accesses *all = &event->accesses;
	all->pages = code_pages(wire, all->pages);
	all->accessors = wire_array(wire, &accessors, all->accessors, &all->accessor_count);
}

static void code_leak_group(struct wire *wire, void *element)
{
	struct leak_group *group = element;
	group->site = code_id(wire, group->site);
	group->thread = code_id(wire, group->thread);
	group->kind = wire_bounded(wire, group->kind, LEAK_KIND_COUNT - 1);
	group->blocks = wire_number(wire, group->blocks);
	group->bytes = wire_number(wire, group->bytes);
}

static void code_verdict(struct wire *wire, struct event *event)
{
	static const struct wire_array groups = { sizeof(struct leak_group), MAX_TABLE_ROWS,
						  code_leak_group };
	struct verdict *verdict = &event->verdict;
	verdict->resident_heap_bytes = wire_number(wire, verdict->resident_heap_bytes);
	verdict->groups = wire_array(wire, &groups, verdict->groups, &verdict->group_count);
}

static void code_note(struct wire *wire, struct event *event)
{
	event->note.text = wire_string(wire, event->note.text);
	event->note.blind = code_flag(wire, event->note.blind);
}

static void code_end(struct wire *wire, struct event *event)
{
	event->end.time = wire_number(wire, event->end.time);
	event->end.kind = wire_bounded(wire, event->end.kind, END_DETACHED);
	event->end.code = (int)wire_bounded(wire, event->end.code, MAX_EXIT_CODE);
}

// A row's record type is RECORD_EVENT plus its index, so new rows go at the end.
static const struct event_record {
	enum event_type type;
	void (*code)(struct wire *wire, struct event *event);
} event_records[] = {
	{ EVENT_TRACE, code_trace },
	{ EVENT_MODULE, code_module },
	{ EVENT_ALLOCATOR, code_allocator },
	{ EVENT_FRAME, code_frame },
	{ EVENT_PROCESS, code_process },
	{ EVENT_REPORT, code_report },
	{ EVENT_IMAGE, code_image },
	{ EVENT_HOOKED, code_hooked },
	{ EVENT_THREAD, code_thread },
	{ EVENT_SITE, code_site },
	{ EVENT_CALLS, code_calls },
	{ EVENT_ACCESSES, code_accesses },
	{ EVENT_VERDICT, code_verdict },
	{ EVENT_NOTE, code_note },
	{ EVENT_END, code_end },
};
G_STATIC_ASSERT(G_N_ELEMENTS(event_records) == EVENT_END + 1);

static uint32_t row_of(enum event_type type)
{
	uint32_t row = 0;
	while (event_records[row].type != type)
		row++;
	return row;
}

enum record_kind record_code(struct wire *wire, enum record_kind kind, struct event *event)
{
	uint32_t type = kind == RECORD_EVENT ? RECORD_EVENT + row_of(event->type) : kind;
	type = wire_bounded(wire, type, RECORD_EVENT + G_N_ELEMENTS(event_records) - 1);
	if (type < RECORD_EVENT)
		return type;
	const struct event_record *record = &event_records[type - RECORD_EVENT];
	event->type = record->type;
	if (event->type >= EVENT_IMAGE)
		event->process = code_id(wire, event->process);
	record->code(wire, event);
	return RECORD_EVENT;
}

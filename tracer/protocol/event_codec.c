// Lists the fields of each event in the order of their bytes; docs/trace-format.md has the same.
//
// A field that version 1 lacks goes last, under `if (wire_has_version(wire, 2))`. It is zero when
// an older trace is read, so zero must mean that it was not measured.
#include "tracer/protocol/event_codec.h"

#include "tracer/protocol/page_rows.h"

// Stored files hold these values, so new ones go at the ends of their enums.
G_STATIC_ASSERT(KIND_FREE == 7 && FAMILY_POOL == 4 && MODE_NO_AGENT == 2 && ORIGIN_ATTACH == 2);
G_STATIC_ASSERT(CALL_FATAL == 3 && LEAK_REACHABLE == 3 && END_DETACHED == 4 && EVENT_END == 14);

static void code_trace(struct wire *wire, struct event *event)
{
	WIRE_NUMBER(event->trace.wall_clock);
	WIRE_STRING(event->trace.host);
}

static void code_module(struct wire *wire, struct event *event)
{
	WIRE_ID(event->module.id, ID_MODULE);
	WIRE_STRING(event->module.path);
	WIRE_STRING(event->module.build_id);
	if (wire_has_version(wire, 2))
		WIRE_OPTIONAL_STRING(event->module.suppressions);
}

static void code_allocator(struct wire *wire, struct event *event)
{
	struct allocator_info *allocator = &event->allocator;
	WIRE_ID(allocator->id, ID_ALLOCATOR);
	WIRE_ID(allocator->module, ID_MODULE);
	WIRE_STRING(allocator->name);
	WIRE_STRING(allocator->symbol);
	WIRE_UP_TO(allocator->kind, KIND_COUNT - 1);
	WIRE_UP_TO(allocator->family, FAMILY_COUNT - 1);
}

static void code_location(struct wire *wire, void *element)
{
	struct location *location = element;
	WIRE_OPTIONAL_STRING(location->function);
	WIRE_OPTIONAL_STRING(location->linkage_name);
	WIRE_OPTIONAL_STRING(location->file);
	WIRE_UP_TO(location->line, UINT32_MAX);
	WIRE_FLAG(location->inlined);
}

static void code_frame(struct wire *wire, struct event *event)
{
	struct frame_info *frame = &event->frame;
	WIRE_ID(frame->id, ID_FRAME);
	WIRE_ID(frame->module, ID_MODULE);
	WIRE_NUMBER(frame->offset);
	WIRE_FLAG(frame->exact);
	WIRE_ARRAY(frame->locations, frame->location_count, MAX_INLINE_DEPTH, code_location);
}

static void code_process(struct wire *wire, struct event *event)
{
	struct process_info *process = &event->started;
	WIRE_ID(process->id, ID_PROCESS);
	WIRE_PID(process->pid);
	WIRE_NUMBER(process->time);
	WIRE_UP_TO(process->origin, ORIGIN_ATTACH);
	WIRE_UP_TO(process->mode, MODE_CHECK_ACCESSES);
	WIRE_FLAG(process->selective);
	WIRE_TEXT(process->command, process->command_size);
	if (!wire_has_version(wire, 2))
		return;
	WIRE_PID(process->parent_pid);
	WIRE_NUMBER(process->rss);
	WIRE_FLAG(process->skips_leak_check);
	if (wire->on_link)
		WIRE_FLAG(process->forked_alone);
}

static void code_report(struct wire *wire, struct event *event)
{
	WIRE_NUMBER(event->time);
}

static void code_image(struct wire *wire, struct event *event)
{
	WIRE_ID(event->image.module, ID_MODULE);
	WIRE_NUMBER(event->image.bias);
	WIRE_NUMBER(event->image.start);
	WIRE_NUMBER(event->image.end);
}

static void code_hooked(struct wire *wire, struct event *event)
{
	WIRE_ID(event->hooked, ID_ALLOCATOR);
}

static void code_thread(struct wire *wire, struct event *event)
{
	WIRE_ID(event->thread.id, ID_THREAD);
	WIRE_PID(event->thread.tid);
	WIRE_STRING(event->thread.name);
}

static void code_stack_entry(struct wire *wire, void *element)
{
	WIRE_ID(*(uint32_t *)element, ID_FRAME);
}

void site_code(struct wire *wire, struct site_info *site)
{
	WIRE_ID(site->id, ID_SITE);
	WIRE_ID(site->allocator, ID_ALLOCATOR);
	WIRE_FLAG(site->truncated);
	WIRE_ARRAY(site->frames, site->depth, MAX_DEPTH, code_stack_entry);
}

static void code_site(struct wire *wire, struct event *event)
{
	site_code(wire, &event->site);
}

static void code_calls(struct wire *wire, struct event *event)
{
	WIRE_UP_TO(event->calls.count, MAX_CALLS_IN_RECORD);
}

static struct page_rows read_checked_pages(struct wire *wire, size_t count)
{
	struct page_packer packer = { .bytes = g_string_new(NULL) };
	for (struct page_accesses row = { 0 }; packer.count < count && !wire->stopped;) {
		row.page += unzigzag(wire_number(wire, 0)) * HEAP_PAGE_SIZE;
		WIRE_ID(row.site, ID_SITE);
		WIRE_NUMBER(row.counts.loads);
		WIRE_NUMBER(row.counts.stores);
		WIRE_NUMBER(row.counts.bytes_loaded);
		WIRE_NUMBER(row.counts.bytes_stored);
		page_rows_add(&packer, row);
	}
	struct page_rows rows = page_rows_of(&packer);
	g_ptr_array_add(wire->scratch, g_string_free(packer.bytes, false));
	return rows;
}

// There may be millions of rows, and they are held in their coded form. So the link lends them
// as they are, and only those of a file are read one by one, to check them.
static void code_pages(struct wire *wire, struct page_rows *rows)
{
	WIRE_UP_TO(rows->count, MAX_TABLE_ROWS);
	if (wire->on_link)
		WIRE_NUMBER(rows->size);
	if (wire->out) {
		wire_bytes(wire, (uint8_t *)rows->bytes, rows->size);
	} else if (wire->on_link) {
		rows->bytes = wire->next;
		wire->next += rows->size;
		wire->left -= rows->size;
	} else {
		*rows = read_checked_pages(wire, rows->count);
	}
}

static void code_accessor(struct wire *wire, void *element)
{
	struct accessor *accessor = element;
	WIRE_ID(accessor->frame, ID_FRAME);
	WIRE_NUMBER(accessor->loads);
	WIRE_NUMBER(accessor->stores);
	if (wire_has_version(wire, 2)) {
		WIRE_UP_TO(accessor->instruction.length, INSN_MAX_LENGTH);
		wire_bytes(wire, accessor->instruction.bytes, accessor->instruction.length);
		WIRE_NUMBER(accessor->discount);
	}
}

static void code_page(struct wire *wire, uint64_t *page)
{
	WIRE_FIELD(*page, wire_number(wire, *page / HEAP_PAGE_SIZE) * HEAP_PAGE_SIZE);
}

static void code_discount(struct wire *wire, void *element)
{
	struct page_discount *row = element;
	code_page(wire, &row->page);
	WIRE_ID(row->site, ID_SITE);
	WIRE_NUMBER(row->discount);
}

static void code_accesses(struct wire *wire, struct event *event)
{
	struct accesses *all = &event->accesses;
	code_pages(wire, &all->pages);
	WIRE_ARRAY(all->accessors, all->accessor_count, MAX_TABLE_ROWS, code_accessor);
	if (!wire_has_version(wire, 2))
		return;
	code_pages(wire, &all->mapped_pages);
	WIRE_ARRAY(all->discounts, all->discount_count, MAX_TABLE_ROWS, code_discount);
}

static void code_leak_group(struct wire *wire, void *element)
{
	struct leak_group *group = element;
	WIRE_ID(group->site, ID_SITE);
	WIRE_ID(group->thread, ID_THREAD);
	WIRE_UP_TO(group->kind, LEAK_KIND_COUNT - 1);
	WIRE_NUMBER(group->blocks);
	WIRE_NUMBER(group->bytes);
	if (!wire_has_version(wire, 2))
		return;
	WIRE_UP_TO(group->ancestry, MAX_TABLE_ROWS);
	WIRE_ID(group->leader, ID_SITE);
	WIRE_FLAG(group->in_cycle);
}

static void code_inherited_site(struct wire *wire, void *element)
{
	struct inherited_site *inherited = element;
	WIRE_ID(inherited->process, ID_PROCESS);
	WIRE_ID(inherited->site, ID_SITE);
}

static void code_ancestry(struct wire *wire, void *element)
{
	struct ancestry *set = element;
	WIRE_ID(set->site, ID_SITE);
	WIRE_UP_TO(set->kind, LEAK_KIND_COUNT - 1);
	WIRE_UP_TO(set->parts[0], MAX_TABLE_ROWS);
	WIRE_UP_TO(set->parts[1], MAX_TABLE_ROWS);
}

static void code_root(struct wire *wire, void *element)
{
	struct root *root = element;
	WIRE_STRING(root->name);
	WIRE_UP_TO(root->kind, ROOT_KIND_COUNT - 1);
	WIRE_NUMBER(root->held_bytes);
	WIRE_NUMBER(root->retained_bytes);
	WIRE_NUMBER(root->mapped_bytes);
}

static void code_holding(struct wire *wire, void *element)
{
	struct holding *holding = element;
	WIRE_UP_TO(holding->root, MAX_TABLE_ROWS);
	WIRE_FIELD(holding->parent, wire_bounded(wire, holding->parent + 1, MAX_TABLE_ROWS) - 1);
	WIRE_ID(holding->site, ID_SITE);
	WIRE_NUMBER(holding->blocks);
	WIRE_NUMBER(holding->bytes);
	WIRE_NUMBER(holding->total_bytes);
	WIRE_FLAG(holding->is_mapping);
}

static void code_verdict(struct wire *wire, struct event *event)
{
	struct verdict *verdict = &event->verdict;
	WIRE_NUMBER(verdict->resident_heap_bytes);
	WIRE_ARRAY(verdict->groups, verdict->group_count, MAX_TABLE_ROWS, code_leak_group);
	if (!wire_has_version(wire, 2))
		return;
	WIRE_FLAG(verdict->has_structure);
	WIRE_FLAG(verdict->has_guessed_paths);
	WIRE_ARRAY(verdict->inherited_sites, verdict->inherited_site_count, MAX_TABLE_ROWS,
		   code_inherited_site);
	WIRE_ARRAY(verdict->ancestries, verdict->ancestry_count, MAX_TABLE_ROWS, code_ancestry);
	WIRE_ARRAY(verdict->roots, verdict->root_count, MAX_TABLE_ROWS, code_root);
	WIRE_ARRAY(verdict->holdings, verdict->holding_count, MAX_TABLE_ROWS, code_holding);
}

static void code_note(struct wire *wire, struct event *event)
{
	WIRE_STRING(event->note.text);
	WIRE_FLAG(event->note.blind);
	if (wire_has_version(wire, 2)) {
		WIRE_FLAG(event->note.voids_verdict);
		WIRE_FLAG(event->note.misses_frees);
		WIRE_FLAG(event->note.misses_accesses);
	}
}

static void code_end(struct wire *wire, struct event *event)
{
	WIRE_NUMBER(event->end.time);
	WIRE_UP_TO(event->end.kind, END_DETACHED);
	WIRE_UP_TO(event->end.code, MAX_EXIT_CODE);
}

static void code_mapping_group(struct wire *wire, void *element)
{
	struct mapping_group *group = element;
	WIRE_ID(group->site, ID_SITE);
	WIRE_NUMBER(group->calls);
	WIRE_NUMBER(group->live_bytes);
	WIRE_NUMBER(group->resident_bytes);
	WIRE_FLAG(group->counted);
}

static void code_memory(struct wire *wire, struct event *event)
{
	struct memory_usage *usage = &event->memory;
	WIRE_FLAG(usage->at_start);
	for (enum rss_part part = 0; part < RSS_PART_COUNT; part++)
		WIRE_NUMBER(usage->parts[part]);
	WIRE_NUMBER(usage->seen_bytes);
	WIRE_NUMBER(usage->heap_bytes);
	WIRE_ARRAY(usage->groups, usage->group_count, MAX_TABLE_ROWS, code_mapping_group);
	WIRE_NUMBER(usage->free_page_bytes);
	WIRE_FLAG(usage->is_glibc);
	WIRE_UP_TO(usage->thread_arenas, UINT32_MAX);
	WIRE_NUMBER(usage->thread_arena_free_bytes);
	WIRE_ID(usage->pinning_site, ID_SITE);
	WIRE_NUMBER(usage->pinned_bytes);
}

static void code_crash(struct wire *wire, struct event *event)
{
	struct crash_info *crash = &event->crash;
	WIRE_UP_TO(crash->signal, MAX_EXIT_CODE);
	WIRE_ID(crash->thread, ID_THREAD);
	WIRE_FLAG(crash->has_address);
	WIRE_NUMBER(crash->address);
	WIRE_FLAG(crash->is_stack_overflow);
	WIRE_FLAG(crash->stack.truncated);
	WIRE_ARRAY(crash->stack.frames, crash->stack.depth, MAX_DEPTH, code_stack_entry);
}

static void code_field(struct wire *wire, void *element)
{
	struct field *field = element;
	WIRE_UP_TO(field->offset, INT32_MAX);
	WIRE_UP_TO(field->widest_load, UINT16_MAX);
	WIRE_UP_TO(field->widest_store, UINT16_MAX);
	for (enum access_role role = 0; role < ACCESS_ROLE_COUNT; role++)
		WIRE_ID(field->frames[role], ID_FRAME);
	WIRE_NUMBER(field->loads);
	WIRE_NUMBER(field->stores);
}

static void code_member(struct wire *wire, void *element)
{
	struct named_member *member = element;
	WIRE_UP_TO(member->offset, INT32_MAX);
	WIRE_UP_TO(member->size, INT32_MAX);
	WIRE_STRING(member->name);
}

static void code_site_fields(struct wire *wire, void *element)
{
	struct site_fields *site = element;
	WIRE_ID(site->site, ID_SITE);
	if (wire->on_link)
		WIRE_NUMBER(site->period);
	WIRE_UP_TO(site->stride, INT32_MAX);
	WIRE_UP_TO(site->origin, INT32_MAX);
	WIRE_OPTIONAL_STRING(site->type);
	WIRE_ARRAY(site->members, site->member_count, MAX_TABLE_ROWS, code_member);
	WIRE_ARRAY(site->fields, site->field_count, MAX_TABLE_ROWS, code_field);
	WIRE_NUMBER(site->distant_loads);
	WIRE_NUMBER(site->distant_stores);
}

static void code_line_user(struct wire *wire, void *element)
{
	struct line_user *user = element;
	WIRE_ID(user->thread, ID_THREAD);
	WIRE_ID(user->site, ID_SITE);
	WIRE_SIGNED(user->line_offset);
	WIRE_ID(user->frames[BY_LOAD], ID_FRAME);
	WIRE_ID(user->frames[BY_STORE], ID_FRAME);
	WIRE_NUMBER(user->offsets);
	WIRE_NUMBER(user->used);
	WIRE_NUMBER(user->stored);
	WIRE_NUMBER(user->loads);
	WIRE_NUMBER(user->stores);
}

static void code_shared_line(struct wire *wire, void *element)
{
	struct shared_line *line = element;
	WIRE_NUMBER(line->address);
	WIRE_FLAG(line->is_true);
	WIRE_ARRAY(line->users, line->user_count, MAX_TABLE_ROWS, code_line_user);
}

static void code_layout(struct wire *wire, struct event *event)
{
	struct data_layout *layout = &event->layout;
	WIRE_ARRAY(layout->sites, layout->site_count, MAX_TABLE_ROWS, code_site_fields);
	WIRE_ARRAY(layout->lines, layout->line_count, MAX_TABLE_ROWS, code_shared_line);
}

static void code_heat_run(struct wire *wire, void *element)
{
	struct heat_run *run = element;
	code_page(wire, &run->page);
	WIRE_UP_TO(run->count, MAX_HEAT_RUN);
	WIRE_NUMBER(run->heat);
}

static void code_heat(struct wire *wire, struct event *event)
{
	WIRE_NUMBER(event->heat.time);
	WIRE_ARRAY(event->heat.runs, event->heat.run_count, MAX_TABLE_ROWS, code_heat_run);
}

static void code_block_call(struct wire *wire, struct block_call *call)
{
	WIRE_ID(call->site, ID_SITE);
	WIRE_ID(call->thread, ID_THREAD);
	WIRE_UP_TO(call->forks, UINT8_MAX);
}

static void code_bad_access(struct wire *wire, struct event *event)
{
	struct bad_access *access = &event->bad_access;
	WIRE_ID(access->thread, ID_THREAD);
	WIRE_ID(access->site, ID_SITE);
	WIRE_NUMBER(access->address);
	WIRE_NUMBER(access->size);
	WIRE_FLAG(access->store);
	WIRE_OPTIONAL_STRING(access->call);
	WIRE_FLAG(access->is_system_call);
	WIRE_NUMBER(access->block);
	WIRE_NUMBER(access->block_size);
	WIRE_FLAG(access->is_freed);
	code_block_call(wire, &access->allocation);
	code_block_call(wire, &access->release);
}

// clang-format off
static void (*const codecs[])(struct wire *wire, struct event *event) = {
	[EVENT_TRACE] = code_trace,
	[EVENT_MODULE] = code_module,
	[EVENT_ALLOCATOR] = code_allocator,
	[EVENT_FRAME] = code_frame,
	[EVENT_PROCESS] = code_process,
	[EVENT_REPORT] = code_report,
	[EVENT_IMAGE] = code_image,
	[EVENT_HOOKED] = code_hooked,
	[EVENT_THREAD] = code_thread,
	[EVENT_SITE] = code_site,
	[EVENT_CALLS] = code_calls,
	[EVENT_ACCESSES] = code_accesses,
	[EVENT_VERDICT] = code_verdict,
	[EVENT_NOTE] = code_note,
	[EVENT_END] = code_end,
	[EVENT_MEMORY] = code_memory,
	[EVENT_CRASH] = code_crash,
	[EVENT_LAYOUT] = code_layout,
	[EVENT_HEAT] = code_heat,
	[EVENT_BAD_ACCESS] = code_bad_access,
};
// clang-format on
G_STATIC_ASSERT(G_N_ELEMENTS(codecs) == EVENT_TYPE_COUNT);

void event_code(struct wire *wire, struct event *event)
{
	if (event->type >= EVENT_IMAGE)
		WIRE_ID(event->process, ID_PROCESS);
	codecs[event->type](wire, event);
}

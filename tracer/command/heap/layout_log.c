// Checks and copies what --layout has measured.
#include "tracer/command/heap/layout_log.h"

#include "tracer/base/error.h"
#include "tracer/command/heap/heap.h"

static void *copy_array(struct layout_log *log, const void *elements, size_t size)
{
	void *copy = g_memdup2(elements, size);
	g_ptr_array_add(log->storage, copy);
	return copy;
}

#define COPY(log, array, count) copy_array(log, array, (count) * sizeof(*(array)))

static bool are_frames(const struct heap *heap, const uint32_t *frames, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (frames[i] != NO_ID &&
		    frames[i] >= catalog_frame_count(model_catalog(heap->model)))
			return false;
	}
	return true;
}

static bool copy_site(const struct heap *heap, struct layout_log *log, struct site_fields *site)
{
	struct catalog *catalog = model_catalog(heap->model);
	struct named_member *members = COPY(log, site->members, site->member_count);
	site->members = members;
	site->fields = COPY(log, site->fields, site->field_count);
	site->type = catalog_intern(catalog, site->type);
	for (size_t i = 0; i < site->member_count; i++)
		members[i].name = catalog_intern_or_empty(catalog, members[i].name);
	for (size_t i = 0; i < site->field_count; i++) {
		if (!are_frames(heap, site->fields[i].frames, ACCESS_ROLE_COUNT))
			return false;
	}
	return site->site < heap->sites->len;
}

static bool copy_line(const struct heap *heap, struct layout_log *log, struct shared_line *line)
{
	line->users = COPY(log, line->users, line->user_count);
	for (size_t i = 0; i < line->user_count; i++) {
		const struct line_user *user = &line->users[i];
		if (!are_frames(heap, user->frames, G_N_ELEMENTS(user->frames)) ||
		    user->thread >= model_thread_count(heap->model) ||
		    (user->site != NO_ID && user->site >= heap->sites->len))
			return false;
	}
	return true;
}

bool layout_log_set(struct heap *heap, const struct data_layout *layout, GError **error)
{
	struct layout_log log = { *layout, g_ptr_array_new_with_free_func(g_free) };
	struct site_fields *sites = COPY(&log, layout->sites, layout->site_count);
	struct shared_line *lines = COPY(&log, layout->lines, layout->line_count);
	log.latest.sites = sites;
	log.latest.lines = lines;
	bool is_sound = true;
	for (size_t i = 0; is_sound && i < layout->site_count; i++)
		is_sound = copy_site(heap, &log, &sites[i]);
	for (size_t i = 0; is_sound && i < layout->line_count; i++)
		is_sound = copy_line(heap, &log, &lines[i]);
	layout_log_clear(is_sound ? &heap->layout : &log);
	if (is_sound)
		heap->layout = log;
	return is_sound ||
	       fail(error, "a layout names a site, frame or thread that is not defined");
}

void layout_log_clear(struct layout_log *log)
{
	g_clear_pointer(&log->storage, g_ptr_array_unref);
}

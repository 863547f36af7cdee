// Streamed rather than built as a tree, which for a million sites would take gigabytes.
#include "tracer/command/report/json.h"

#include <inttypes.h>

#include "tracer/base/digits.h"
#include "tracer/base/table.h"
#include "tracer/base/text.h"

enum { FORMAT_VERSION = 1, FLUSH_SIZE = 1 << 16 };

struct writer {
	struct catalog *catalog;
	FILE *out;
	GString *buffer;
	bool needs_comma;
	bool difference; // Growth and the use of pages are not compared.
	GArray *used_frames; // Catalog ids, in the order of the document's "frames".
	uint32_t *frame_indexes; // From a catalog id to its innermost entry in "frames", plus one.
	uint32_t entry_count;
};

static void flush(struct writer *writer)
{
	fwrite(writer->buffer->str, 1, writer->buffer->len, writer->out);
	g_string_truncate(writer->buffer, 0);
}

// Begins a member of an object, or with a NULL key an element of an array.
static GString *begin_value(struct writer *writer, const char *key)
{
	if (writer->buffer->len > FLUSH_SIZE)
		flush(writer);
	GString *buffer = writer->buffer;
	if (writer->needs_comma)
		g_string_append_c(buffer, ',');
	writer->needs_comma = true;
	if (key) {
		g_string_append_c(buffer, '"');
		g_string_append(buffer, key);
		g_string_append_c(buffer, '"');
		g_string_append_c(buffer, ':');
	}
	return buffer;
}

static void begin(struct writer *writer, const char *key, char bracket)
{
	GString *buffer = begin_value(writer, key);
	g_string_append_c(buffer, bracket);
	writer->needs_comma = false;
}

static void end(struct writer *writer, char bracket)
{
	g_string_append_c(writer->buffer, bracket);
	writer->needs_comma = true;
}

static void put_null(struct writer *writer, const char *key)
{
	g_string_append(begin_value(writer, key), "null");
}

static void put_bool(struct writer *writer, const char *key, bool value)
{
	g_string_append(begin_value(writer, key), value ? "true" : "false");
}

static void put_number(struct writer *writer, const char *key, int64_t value)
{
	char text[1 + MAX_DECIMAL_DIGITS] = "-";
	const char *end = put_decimal(text + (value < 0), magnitude(value));
	g_string_append_len(begin_value(writer, key), text, end - text);
}

static void put_measured(struct writer *writer, const char *key, int64_t value, bool measured)
{
	if (measured)
		put_number(writer, key, value);
	else
		put_null(writer, key);
}

static void put_string(struct writer *writer, const char *key, const char *text)
{
	text_append_json(begin_value(writer, key), text);
}

static void put_address(struct writer *writer, const char *key, uint64_t address)
{
	g_string_append_printf(begin_value(writer, key), "\"0x%" PRIx64 "\"", address);
}

// The first entry of a frame in "frames"; its other locations follow it.
static uint32_t frame_index(struct writer *writer, uint32_t id)
{
	if (!writer->frame_indexes[id]) {
		writer->frame_indexes[id] = writer->entry_count + 1;
		writer->entry_count += catalog_symbolize(writer->catalog, id)->location_count;
		g_array_append_val(writer->used_frames, id);
	}
	return writer->frame_indexes[id] - 1;
}

static void put_stack(struct writer *writer, const uint32_t *frames, uint32_t depth)
{
	begin(writer, "stack", '[');
	for (uint32_t i = 0; i < depth; i++) {
		uint32_t first = frame_index(writer, frames[i]);
		uint32_t count = catalog_frame(writer->catalog, frames[i])->location_count;
		for (uint32_t j = 0; j < count; j++)
			put_number(writer, NULL, first + j);
	}
	end(writer, ']');
}

static void put_frames(struct writer *writer)
{
	begin(writer, "frames", '[');
	for (guint i = 0; i < writer->used_frames->len; i++) {
		const struct frame_info *frame = catalog_frame(
			writer->catalog, g_array_index(writer->used_frames, uint32_t, i));
		for (uint32_t j = 0; j < frame->location_count; j++) {
			const struct location *location = &frame->locations[j];
			begin(writer, NULL, '{');
			put_string(writer, "function", location->function);
			put_string(writer, "file", location->file);
			put_measured(writer, "line", location->line, location->line);
			put_bool(writer, "inlined", location->inlined);
			put_string(writer, "module",
				   catalog_module_path(writer->catalog, frame->module));
			put_address(writer, "offset", frame->offset);
			end(writer, '}');
		}
	}
	end(writer, ']');
}

static void put_totals(struct writer *writer, const struct totals *totals, bool watched)
{
	begin(writer, "totals", '{');
	put_number(writer, "allocations", totals->allocations);
	put_number(writer, "frees", totals->frees);
	put_number(writer, "bytes_allocated", totals->bytes_allocated);
	put_number(writer, "peak_bytes", totals->peak_bytes);
	put_number(writer, "live_blocks", totals->live_blocks);
	put_number(writer, "live_bytes", totals->live_bytes);
	put_measured(writer, "loads", totals->loads, watched);
	put_measured(writer, "stores", totals->stores, watched);
	put_measured(writer, "bytes_loaded", totals->bytes_loaded, watched);
	put_measured(writer, "bytes_stored", totals->bytes_stored, watched);
	end(writer, '}');
}

static void put_amount(struct writer *writer, const char *key, struct amount amount)
{
	begin(writer, key, '{');
	put_number(writer, "blocks", amount.blocks);
	put_number(writer, "bytes", amount.bytes);
	end(writer, '}');
}

static void put_leaks(struct writer *writer, const struct leaks *leaks, bool checked)
{
	if (!checked) {
		put_null(writer, "leaks");
		return;
	}
	begin(writer, "leaks", '{');
	for (enum leak_kind kind = 0; kind < LEAK_KIND_COUNT; kind++)
		put_amount(writer, leak_kind_name(kind), leaks->kinds[kind]);
	put_amount(writer, "suppressed", leaks->suppressed);
	end(writer, '}');
}

static void put_thread(struct writer *writer, const struct profile_thread *thread, bool checked)
{
	begin(writer, NULL, '{');
	put_number(writer, "tid", thread->tid);
	put_string(writer, "name", thread->name);
	put_number(writer, "allocations", thread->allocations);
	put_number(writer, "live_blocks", thread->live.blocks);
	put_number(writer, "live_bytes", thread->live.bytes);
	put_measured(writer, "leaked_blocks", thread->leaked.blocks, checked);
	put_measured(writer, "leaked_bytes", thread->leaked.bytes, checked);
	end(writer, '}');
}

static void put_sites(struct writer *writer, const struct profile_process *process)
{
	begin(writer, "sites", '[');
	for (size_t i = 0; i < process->site_count; i++) {
		const struct profile_site *site = &process->sites[i];
		begin(writer, NULL, '{');
		put_string(writer, "allocator",
			   catalog_allocator(writer->catalog, site->allocator)->name);
		put_stack(writer, site->frames, site->depth);
		put_bool(writer, "truncated", site->truncated);
		put_totals(writer, &site->totals, site->watched);
		put_leaks(writer, &site->leaks, process->checked);
		put_measured(writer, "growth_bytes_per_second", site->growth, !writer->difference);
		put_measured(writer, "pinned_pages", site->pinned_pages, !writer->difference);
		begin(writer, "threads", '[');
		for (size_t j = 0; j < site->thread_count; j++)
			put_thread(writer, &site->threads[j], process->checked);
		end(writer, ']');
		end(writer, '}');
	}
	end(writer, ']');
}

static void put_accesses(struct writer *writer, const struct profile_process *process)
{
	if (!process_has_accesses(process)) {
		put_null(writer, "pages");
		put_null(writer, "accessors");
		return;
	}
	begin(writer, "pages", '[');
	for (size_t i = 0; i < process->page_count; i++) {
		const struct profile_page *page = &process->pages[i];
		begin(writer, NULL, '{');
		put_address(writer, "address", page->address);
		put_number(writer, "loads", page->loads);
		put_number(writer, "stores", page->stores);
		begin(writer, "sites", '[');
		for (size_t j = 0; j < page->site_count; j++)
			put_number(writer, NULL, page->sites[j]);
		end(writer, ']');
		end(writer, '}');
	}
	end(writer, ']');
	begin(writer, "accessors", '[');
	for (size_t i = 0; i < process->accessor_count; i++) {
		const struct profile_accessor *accessor = &process->accessors[i];
		begin(writer, NULL, '{');
		put_number(writer, "frame", frame_index(writer, accessor->frame));
		put_number(writer, "loads", accessor->loads);
		put_number(writer, "stores", accessor->stores);
		end(writer, '}');
	}
	end(writer, ']');
}

static void put_call(struct writer *writer, const char *key, const struct site_info *site)
{
	if (!site) {
		put_null(writer, key);
		return;
	}
	begin(writer, key, '{');
	put_string(writer, "allocator", catalog_allocator(writer->catalog, site->allocator)->name);
	put_stack(writer, site->frames, site->depth);
	end(writer, '}');
}

static void put_misuses(struct writer *writer, const struct profile_process *process)
{
	begin(writer, "misuses", '[');
	for (size_t i = 0; i < process->misuse_count; i++) {
		const struct misuse *misuse = &process->misuses[i];
		begin(writer, NULL, '{');
		put_string(writer, "kind", misuse_kind_name(misuse->kind));
		put_number(writer, "count", misuse->count);
		put_bool(writer, "fatal", misuse->fatal);
		put_number(writer, "tid", misuse->thread->tid);
		put_address(writer, "pointer", misuse->pointer);
		put_address(writer, "block", misuse->block_address);
		put_measured(writer, "size", (int64_t)misuse->block_size, misuse->block_size);
		put_call(writer, "call", misuse->call);
		put_call(writer, "allocation", misuse->allocation);
		put_call(writer, "first_free", misuse->first_free);
		end(writer, '}');
	}
	end(writer, ']');
}

static void put_end(struct writer *writer, const struct process_end *how)
{
	static const char *const keys[] = { [END_RUNNING] = "running",
					    [END_EXIT] = "exit_code",
					    [END_SIGNAL] = "signal",
					    [END_EXEC] = "exec",
					    [END_DETACHED] = "detached" };
	begin(writer, "end", '{');
	if (how->kind == END_EXIT || how->kind == END_SIGNAL)
		put_number(writer, keys[how->kind], how->code);
	else
		put_bool(writer, keys[how->kind], true);
	end(writer, '}');
}

static void put_memory(struct writer *writer, const struct profile_process *process)
{
	begin(writer, "memory", '{');
	put_measured(writer, "resident_bytes", process->resident_bytes,
		     process->checked && process->resident_bytes);
	put_measured(writer, "occupied_pages", process->occupied_pages, !writer->difference);
	put_measured(writer, "pinned_pages", process->pinned_pages, !writer->difference);
	end(writer, '}');
	begin(writer, "timeline", '[');
	for (size_t i = 0; i < process->sample_count; i++) {
		const struct history_sample *sample = &process->timeline[i];
		// A span that repeats the one before it is left out.
		if (i && i + 1 < process->sample_count &&
		    sample->live_bytes == sample[-1].live_bytes &&
		    sample->peak_bytes == sample->live_bytes)
			continue;
		begin(writer, NULL, '{');
		put_number(writer, "time_ns", (int64_t)sample->time);
		put_number(writer, "live_bytes", sample->live_bytes);
		put_number(writer, "peak_bytes", sample->peak_bytes);
		end(writer, '}');
	}
	end(writer, ']');
}

static void put_coverage(struct writer *writer, const struct profile_process *process)
{
	begin(writer, "coverage", '{');
	begin(writer, "allocators", '[');
	for (size_t i = 0; i < process->allocator_count; i++) {
		const struct allocator_info *allocator =
			catalog_allocator(writer->catalog, process->allocators[i]);
		g_autofree char *name =
			g_strconcat(catalog_module_name(writer->catalog, allocator->module), ":",
				    allocator->name, NULL);
		put_string(writer, NULL, name);
	}
	end(writer, ']');
	put_number(writer, "truncated_stacks", process->truncated_stacks);
	put_number(writer, "unknown_frees", process->unknown_frees);
	put_number(writer, "failed_calls", process->failed_calls);
	begin(writer, "notes", '[');
	if (process->origin == ORIGIN_ATTACH)
		put_string(writer, NULL,
			   "This report covers the blocks allocated since the attach.");
	for (size_t i = 0; i < process->note_count; i++)
		put_string(writer, NULL, process->notes[i]);
	end(writer, ']');
	end(writer, '}');
}

static void put_process(struct writer *writer, const struct profile_process *process)
{
	begin(writer, NULL, '{');
	put_number(writer, "pid", process->pid);
	begin(writer, "command", '[');
	for (const char *const *argument = process->command; *argument; argument++)
		put_string(writer, NULL, *argument);
	end(writer, ']');
	put_string(writer, "mode", trace_mode_name(process->mode));
	put_string(writer, "origin", process_origin_name(process->origin));
	put_end(writer, &process->end);
	put_number(writer, "start_ns", (int64_t)process->start_time);
	put_number(writer, "end_ns", (int64_t)process->end.time);
	put_totals(writer, &process->totals, process_has_accesses(process));
	put_leaks(writer, &process->leaks, process->checked);
	put_sites(writer, process);
	put_accesses(writer, process);
	put_misuses(writer, process);
	put_memory(writer, process);
	put_coverage(writer, process);
	end(writer, '}');
}

void report_json(const struct profile *profile, FILE *out)
{
	g_autoptr(GString) buffer = g_string_new(NULL);
	g_autoptr(GArray) used_frames = g_array_new(false, false, sizeof(uint32_t));
	g_autofree uint32_t *frame_indexes =
		table_alloc(catalog_frame_count(profile->catalog), sizeof(uint32_t));
	struct writer writer = { .catalog = profile->catalog,
				 .out = out,
				 .buffer = buffer,
				 .difference = profile->base != NULL,
				 .used_frames = used_frames,
				 .frame_indexes = frame_indexes };
	begin(&writer, NULL, '{');
	put_number(&writer, "format_version", FORMAT_VERSION);
	if (profile->base)
		put_string(&writer, "base", profile->base);
	begin(&writer, "processes", '[');
	for (size_t i = 0; i < profile->process_count; i++)
		put_process(&writer, &profile->processes[i]);
	end(&writer, ']');
	put_frames(&writer);
	end(&writer, '}');
	g_string_append_c(buffer, '\n');
	flush(&writer);
}

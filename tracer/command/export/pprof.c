// Encodes a profile as pprof's protocol buffer, and compresses it.
//
// Mappings and locations are the catalog's modules and frames, with ids one higher. Every mapping
// starts at 0, so that one location serves all processes wherever they loaded its module.
#include "tracer/command/export/pprof.h"

#include <libdeflate.h>

#include "tracer/base/map.h"
#include "tracer/command/export/protobuf.h"
#include "tracer/command/export/string_table.h"

// These field numbers are from pprof's profile.proto.
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE,
	PROFILE_MAPPING,
	PROFILE_LOCATION,
	PROFILE_FUNCTION,
	PROFILE_STRING_TABLE,
	PROFILE_TIME_NANOS = 9,
	PROFILE_DURATION_NANOS,
	PROFILE_PERIOD_TYPE,
	PROFILE_PERIOD,
	PROFILE_COMMENT,
	PROFILE_DEFAULT_SAMPLE_TYPE,
};
enum { VALUE_TYPE_TYPE = 1, VALUE_TYPE_UNIT };
enum { SAMPLE_LOCATION_ID = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_STR };
enum {
	MAPPING_ID = 1,
	MAPPING_LIMIT = 3,
	MAPPING_FILENAME = 5,
	MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS,
	MAPPING_HAS_INLINE_FRAMES = 10,
};
enum { LOCATION_ID = 1, LOCATION_MAPPING_ID, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION_ID = 1, LINE_LINE };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME, FUNCTION_FILENAME };

static const struct sample_type {
	const char *name;
	const char *unit;
	enum metric metric;
} sample_types[] = {
	{ "alloc_objects", "count", METRIC_ALLOCATIONS },
	{ "alloc_space", "bytes", METRIC_ALLOCATED },
	{ "inuse_objects", "count", METRIC_LIVE_BLOCKS },
	{ "inuse_space", "bytes", METRIC_LIVE },
	{ "peak_space", "bytes", METRIC_PEAK },
	{ "lost_objects", "count", METRIC_LOST_BLOCKS },
	{ "lost_space", "bytes", METRIC_LOST },
	{ "loads", "count", METRIC_LOADS },
	{ "stores", "count", METRIC_STORES },
};

struct encoder {
	const struct profile *profile;
	GString *document;
	GString *message; // A field of the document is built here.
	GString *part; // A field of `message` is built here.
	struct string_table strings;
	struct map function_ids; // The key is the numbers of a name and a file.
	bool *frame_used;
	enum metric metrics[G_N_ELEMENTS(sample_types)]; // Only these were measured.
	size_t metric_count;
};

static void put_text(struct encoder *encoder, GString *out, unsigned field, const char *text)
{
	protobuf_number(out, field, string_table_add(&encoder->strings, text));
}

static void put_value_type(struct encoder *encoder, unsigned field, const char *type,
			   const char *unit)
{
	put_text(encoder, encoder->message, VALUE_TYPE_TYPE, type);
	put_text(encoder, encoder->message, VALUE_TYPE_UNIT, unit);
	protobuf_nest(encoder->document, field, encoder->message);
}

static void put_header(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	for (size_t i = 0; i < G_N_ELEMENTS(sample_types); i++) {
		const struct sample_type *type = &sample_types[i];
		if (profile->process_count && !metric_check_measured(type->metric, profile, NULL))
			continue;
		put_value_type(encoder, PROFILE_SAMPLE_TYPE, type->name, type->unit);
		encoder->metrics[encoder->metric_count++] = type->metric;
	}
	put_text(encoder, encoder->document, PROFILE_DEFAULT_SAMPLE_TYPE, "inuse_space");
	put_value_type(encoder, PROFILE_PERIOD_TYPE, "space", "bytes");
	protobuf_number(encoder->document, PROFILE_PERIOD, 1);

	uint64_t duration = 0;
	for (size_t i = 0; i < profile->process_count; i++)
		duration = MAX(duration, profile->processes[i].end.time);
	protobuf_number(encoder->document, PROFILE_TIME_NANOS, profile->trace.wall_clock);
	protobuf_number(encoder->document, PROFILE_DURATION_NANOS, duration);
}

static void put_label(struct encoder *encoder, const char *key, const char *value)
{
	put_text(encoder, encoder->part, LABEL_KEY, key);
	put_text(encoder, encoder->part, LABEL_STR, value);
	protobuf_nest(encoder->message, SAMPLE_LABEL, encoder->part);
}

static void put_sample(struct encoder *encoder, const struct profile_site *site, const char *pid)
{
	for (uint32_t i = 0; i < site->depth; i++) {
		protobuf_varint(encoder->part, site->frames[i] + 1);
		encoder->frame_used[site->frames[i]] = true;
	}
	protobuf_nest(encoder->message, SAMPLE_LOCATION_ID, encoder->part);
	for (size_t i = 0; i < encoder->metric_count; i++)
		protobuf_varint(encoder->part, metric_value(encoder->metrics[i], site));
	protobuf_nest(encoder->message, SAMPLE_VALUE, encoder->part);
	put_label(encoder, "pid", pid);
	put_label(encoder, "allocator",
		  catalog_allocator(encoder->profile->catalog, site->allocator)->name);
	protobuf_nest(encoder->document, PROFILE_SAMPLE, encoder->message);
}

static void put_process(struct encoder *encoder, const struct profile_process *process)
{
	g_autofree char *pid = g_strdup_printf("%d", process->pid);
	for (size_t i = 0; i < process->site_count; i++) {
		if (site_number(process, i) != NO_ID)
			put_sample(encoder, &process->sites[i], pid);
	}
	for (size_t i = 0; i < process->note_count; i++) {
		g_autofree char *note = g_strdup_printf("pid %s: %s", pid, process->notes[i]);
		put_text(encoder, encoder->document, PROFILE_COMMENT, note);
	}
}

// Defines the function on its first use.
static uint64_t function_id(struct encoder *encoder, const struct frame_info *frame,
			    const struct location *location)
{
	uint64_t name = string_table_add_name(&encoder->strings, encoder->profile->catalog, frame,
					      location);
	uint64_t file = string_table_add(&encoder->strings, location->file);
	uint64_t *id = map_insert(&encoder->function_ids, name << 32 | file);
	if (!*id) {
		*id = encoder->function_ids.count;
		protobuf_number(encoder->part, FUNCTION_ID, *id);
		protobuf_number(encoder->part, FUNCTION_NAME, name);
		put_text(encoder, encoder->part, FUNCTION_SYSTEM_NAME, location->linkage_name);
		protobuf_number(encoder->part, FUNCTION_FILENAME, file);
		protobuf_nest(encoder->document, PROFILE_FUNCTION, encoder->part);
	}
	return *id;
}

static void put_location(struct encoder *encoder, const struct frame_info *frame)
{
	protobuf_number(encoder->message, LOCATION_ID, frame->id + 1);
	if (frame->module != NO_ID)
		protobuf_number(encoder->message, LOCATION_MAPPING_ID, frame->module + 1);
	protobuf_number(encoder->message, LOCATION_ADDRESS, frame_instruction(frame));
	for (uint32_t i = 0; i < frame->location_count; i++) {
		uint64_t function = function_id(encoder, frame, &frame->locations[i]);
		protobuf_number(encoder->part, LINE_FUNCTION_ID, function);
		protobuf_number(encoder->part, LINE_LINE, frame->locations[i].line);
		protobuf_nest(encoder->message, LOCATION_LINE, encoder->part);
	}
	protobuf_nest(encoder->document, PROFILE_LOCATION, encoder->message);
}

static void put_mapping(struct encoder *encoder, const struct module_info *module, uint64_t limit)
{
	protobuf_number(encoder->message, MAPPING_ID, module->id + 1);
	protobuf_number(encoder->message, MAPPING_LIMIT, limit);
	put_text(encoder, encoder->message, MAPPING_FILENAME, module->path);
	put_text(encoder, encoder->message, MAPPING_BUILD_ID, module->build_id);
	// Without these flags pprof would look for the binary.
	for (unsigned flag = MAPPING_HAS_FUNCTIONS; flag <= MAPPING_HAS_INLINE_FRAMES; flag++)
		protobuf_number(encoder->message, flag, true);
	protobuf_nest(encoder->document, PROFILE_MAPPING, encoder->message);
}

static void put_code(struct encoder *encoder)
{
	struct catalog *catalog = encoder->profile->catalog;
	uint64_t *limits = g_new0(uint64_t, catalog_module_count(catalog));
	for (uint32_t id = 0; id < catalog_frame_count(catalog); id++) {
		if (!encoder->frame_used[id])
			continue;
		const struct frame_info *frame = catalog_symbolize(catalog, id);
		put_location(encoder, frame);
		if (frame->module != NO_ID)
			limits[frame->module] = MAX(limits[frame->module], frame->offset + 1);
	}
	for (uint32_t id = 0; id < catalog_module_count(catalog); id++)
		put_mapping(encoder, catalog_module(catalog, id), limits[id]);
	g_free(limits);
}

static void put_strings(struct encoder *encoder)
{
	for (guint i = 0; i < encoder->strings.texts->len; i++) {
		g_string_assign(encoder->message, encoder->strings.texts->pdata[i]);
		protobuf_nest(encoder->document, PROFILE_STRING_TABLE, encoder->message);
	}
}

static void write_gzipped(const GString *bytes, FILE *out)
{
	enum { LEVEL = 3 };
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(LEVEL);
	size_t room = libdeflate_gzip_compress_bound(compressor, bytes->len);
	g_autofree char *gzipped = g_malloc(room);
	size_t size = libdeflate_gzip_compress(compressor, bytes->str, bytes->len, gzipped, room);
	fwrite(gzipped, 1, size, out);
	libdeflate_free_compressor(compressor);
}

void export_pprof(const struct profile *profile, FILE *out)
{
	g_autoptr(GString) document = g_string_new(NULL);
	g_autoptr(GString) message = g_string_new(NULL);
	g_autoptr(GString) part = g_string_new(NULL);
	g_autofree bool *frame_used = g_new0(bool, catalog_frame_count(profile->catalog));
	struct encoder encoder = { profile, document, message, part, .frame_used = frame_used };
	string_table_init(&encoder.strings);

	put_header(&encoder);
	for (size_t i = 0; i < profile->process_count; i++)
		put_process(&encoder, &profile->processes[i]);
	put_code(&encoder);
	put_strings(&encoder);
	write_gzipped(document, out);

	string_table_clear(&encoder.strings);
	map_clear(&encoder.function_ids);
}

// Writes each site's fields and each process's shared lines.
#include "tracer/command/report/json_layout.h"

static void put_frame(const struct findings_writer *writer, const char *key, const uint32_t *frame)
{
	if (frame)
		json_number(writer->json, key,
			    (int64_t)writer->number_place(writer->context,
							  (struct place){ .frame = *frame }));
	else
		json_null(writer->json, key);
}

static void put_counts(struct json_writer *json, uint64_t loads, uint64_t stores)
{
	json_number(json, "loads", (int64_t)loads);
	json_number(json, "stores", (int64_t)stores);
}

void json_put_fields(const struct findings_writer *writer, const struct profile_process *process,
		     const struct profile_site *site)
{
	static const struct site_fields none;
	struct json_writer *json = writer->json;
	const struct site_fields *table = site->fields ?: &none;
	json_measured(json, "stride", table->stride, table->stride);
	if (!process->layout.measured || !site->watched) {
		json_null(json, "fields");
		return;
	}
	json_string(json, "type", table->type);
	json_open(json, "fields", '[');
	for (size_t i = 0; i < table->field_count; i++) {
		const struct field *field = &table->fields[i];
		const struct named_member *member = member_at(table, field->offset);
		json_open(json, NULL, '{');
		json_number(json, "offset", field->offset);
		json_string(json, "name", member ? member->name : NULL);
		put_counts(json, field->loads, field->stores);
		put_frame(writer, "frame", typical_access(field));
		json_close(json, '}');
	}
	json_close(json, ']');
	json_open(json, "members", '[');
	for (size_t i = 0; i < table->member_count; i++) {
		const struct named_member *member = &table->members[i];
		json_open(json, NULL, '{');
		json_number(json, "offset", member->offset);
		json_measured(json, "size", member->size, !is_flexible(member));
		json_string(json, "name", member->name);
		json_close(json, '}');
	}
	json_close(json, ']');
	json_open(json, "outside_fields", '{');
	put_counts(json, table->distant_loads, table->distant_stores);
	json_close(json, '}');
}

static void put_names(struct json_writer *json, const struct profile_process *process,
		      const struct profile_line_user *users, size_t count)
{
	json_open(json, "names", '[');
	for (unsigned byte = 0; byte < LINE_BYTES; byte++) {
		size_t i = 0;
		while (i < count && !(users[i].use->offsets >> byte & 1))
			i++;
		if (i == count)
			continue;
		const struct named_member *member = member_in_line(process, &users[i], byte);
		json_string(json, NULL, member ? member->name : NULL);
	}
	json_close(json, ']');
}

// A thread that uses several blocks in a line has one entry for them all.
static void put_thread(const struct findings_writer *writer, const struct profile_process *process,
		       const struct profile_line_user *users, size_t count)
{
	struct json_writer *json = writer->json;
	struct line_user sum = { 0 };
	for (size_t i = 0; i < count; i++) {
		sum.offsets |= users[i].use->offsets;
		sum.loads += users[i].use->loads;
		sum.stores += users[i].use->stores;
	}
	json_open(json, NULL, '{');
	json_number(json, "tid", users->thread->tid);
	json_string(json, "name", users->thread->name);
	json_open(json, "offsets", '[');
	for (unsigned byte = 0; byte < LINE_BYTES; byte++) {
		if (sum.offsets >> byte & 1)
			json_number(json, NULL, byte);
	}
	json_close(json, ']');
	put_names(json, process, users, count);
	put_counts(json, sum.loads, sum.stores);
	put_frame(writer, "frame", typical_line_access(users->use));
	json_close(json, '}');
}

static void put_line_sites(struct json_writer *json, const struct profile_process *process,
			   const struct profile_line *line)
{
	json_open(json, "sites", '[');
	for (size_t i = 0; i < line->user_count; i++) {
		uint32_t site = line->users[i].site;
		size_t first = 0;
		while (line->users[first].site != site)
			first++;
		if (first == i && site != NO_ID && site_number(process, site) != NO_ID)
			json_number(json, NULL, site_number(process, site));
	}
	json_close(json, ']');
}

void json_put_shared_lines(const struct findings_writer *writer,
			   const struct profile_process *process)
{
	struct json_writer *json = writer->json;
	if (!json_open_if(json, "shared_lines", '[', process->layout.measured))
		return;
	for (size_t i = 0; i < process->layout.line_count; i++) {
		const struct profile_line *line = &process->layout.lines[i];
		if (!line_is_in_focus(process, line))
			continue;
		json_open(json, NULL, '{');
		json_address(json, "address", line->address);
		put_line_sites(json, process, line);
		json_string(json, "kind", line->is_true ? "true" : "false");
		json_open(json, "threads", '[');
		for (size_t first = 0, end = 0; first < line->user_count; first = end) {
			while (end < line->user_count &&
			       line->users[end].thread == line->users[first].thread)
				end++;
			put_thread(writer, process, line->users + first, end - first);
		}
		json_close(json, ']');
		json_close(json, '}');
	}
	json_close(json, ']');
}

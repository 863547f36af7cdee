// Writes sections and rows as they are, without knowing any kind of them.
#include "tracer/command/report/json_findings.h"

#include "tracer/base/for_each.h"

void json_put_page_sites(struct json_writer *json, const struct profile_process *process,
			 const struct profile_page *page)
{
	for (size_t i = 0; i < page->site_count; i++) {
		if (site_number(process, page->sites[i]) != NO_ID)
			json_number(json, NULL, site_number(process, page->sites[i]));
	}
}

// Releases the verdict.
static void put_verdict(struct json_writer *json, struct report_verdict verdict)
{
	json_open(json, "verdict", '{');
	json_string(json, "tone", tone_name(verdict.tone));
	json_string(json, "text", verdict.text);
	json_string(json, "brief", verdict.brief.text);
	json_close(json, '}');
	g_free(verdict.text);
}

static void put_figures(struct json_writer *json, const struct finding *row)
{
	json_open(json, "figures", '[');
	for (const struct figure *figure = row->figures; figure < row->figures + row->figure_count;
	     figure++) {
		json_open(json, NULL, '{');
		json_string(json, "key", figure->measure->key);
		json_string(json, "title", figure->measure->title);
		json_number(json, "value", figure->value);
		json_string(json, "text", figure->text.text);
		json_close(json, '}');
	}
	json_close(json, ']');
}

static void put_code(const struct findings_writer *writer, const struct finding *row)
{
	struct json_writer *json = writer->json;
	json_open(json, "path", '[');
	for (guint i = 0; i < row->path->len; i++) {
		struct place place = g_array_index(row->path, struct place, i);
		if (!place.folded)
			json_number(json, NULL,
				    (int64_t)writer->number_place(writer->context, place));
	}
	json_close(json, ']');
	writer->put_stack(writer->context, &row->stack);
}

// NOLINTNEXTLINE(misc-no-recursion): details and callers lie only a level or two deep.
static void put_rows(const struct findings_writer *writer, const struct profile_process *process,
		     const char *key, const GPtrArray *rows)
{
	struct json_writer *json = writer->json;
	json_open(json, key, '[');
	FOR_EACH (const struct finding *, row, rows) {
		json_open(json, NULL, '{');
		json_string(json, "tone", tone_name(row->tone));
		json_string(json, "title", row->title ?: "");
		json_string(json, "remark", row->remark ?: "");
		put_figures(json, row);
		if (row->path)
			put_code(writer, row);
		json_open(json, "sites", '[');
		for (guint j = 0; row->sites && j < row->sites->len; j++)
			json_number(json, NULL,
				    site_number(process, g_array_index(row->sites, uint32_t, j)));
		json_close(json, ']');
		put_rows(writer, process, "details", row->details);
		put_rows(writer, process, "callers", row->callers);
		json_number(json, "omitted_callers", (int64_t)row->omitted_callers);
		json_close(json, '}');
	}
	json_close(json, ']');
}

static void put_section(const struct findings_writer *writer, const struct section *section)
{
	struct json_writer *json = writer->json;
	const struct section_kind *kind = section->kind;
	json_open(json, NULL, '{');
	json_string(json, "kind", kind->id);
	json_string(json, "title", section->title);
	if (json->in_html) {
		json_string(json, "label", kind->label);
		json_string(json, "help", kind->help ?: "");
		json_string(json, "layout", layout_name(kind->layout));
		bool is_notable = !kind->is_notable || kind->is_notable(section);
		g_autofree char *alarm =
			kind->alarm && section->process ? kind->alarm(section->process) : NULL;
		json_bool(json, "alarming", alarm != NULL);
		json_bool(json, "notable", is_notable);
	}
	put_rows(writer, section->process, "rows", section->rows);
	json_number(json, "omitted", (int64_t)section->omitted);
	json_close(json, '}');
}

static void put_sections(const struct findings_writer *writer, const GPtrArray *sections)
{
	json_open(writer->json, "findings", '[');
	for (guint i = 0; i < sections->len; i++)
		put_section(writer, sections->pdata[i]);
	json_close(writer->json, ']');
}

void json_put_findings(const struct findings_writer *writer, const struct profile_process *process)
{
	put_verdict(writer->json, judge_process(writer->finder->profile, process));
	g_autoptr(GPtrArray) sections = find_sections(writer->finder, process, ALL_SECTIONS);
	g_ptr_array_add(sections, find_coverage(writer->finder, process, 1));
	put_sections(writer, sections);
}

void json_put_run_findings(const struct findings_writer *writer)
{
	put_verdict(writer->json, judge_run(writer->finder->profile));
	g_autoptr(GPtrArray) sections = find_run_sections(writer->finder);
	put_sections(writer, sections);
}

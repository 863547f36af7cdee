// The four layouts of a section in the text report. Nothing here knows a kind of section.
#include "tracer/command/report/text_section.h"

#include <inttypes.h>
#include <string.h>

enum { NAME_WIDTH = 60, FIRST_COLUMN_WIDTH = 10, DETAIL_INDENT = 5, STACK_INDENT = 7 };

static long length_of(const char *text)
{
	return text ? g_utf8_strlen(text, -1) : 0;
}

static void print_words(struct printer *printer, const struct finding *row)
{
	print(printer, tone_style(row->tone), "%s", row->title ?: "");
	print(printer, STYLE_PLAIN, "%s", row->remark ?: "");
}

static void print_label_of(struct printer *printer, enum style style,
			   const struct place_label *label, bool with_source)
{
	print_untrusted(printer, style, label->name, NAME_WIDTH);
	if (with_source && *label->source) {
		print(printer, STYLE_PLAIN, " ");
		print_untrusted(printer, STYLE_DIM, label->source, NAME_WIDTH);
	}
}

static const struct location *location_of(const struct printer *printer, struct place place)
{
	return &catalog_frame(printer->profile->catalog, place.frame)->locations[place.location];
}

// Prints the first place, and as many others as fit before `reserve` characters at the line's end.
// A caller's module is named only if it differs from the one before. Returns whether all did fit.
static bool print_path_inline(struct printer *printer, const struct finding *row, long reserve)
{
	const struct place_label *previous = NULL;
	for (guint i = 0; i < row->path->len; i++) {
		struct place place = g_array_index(row->path, struct place, i);
		if (place.folded)
			continue;
		const struct place_label *label = blame_label(printer->finder->blame, place);
		bool with_source = !previous || location_of(printer, place)->file ||
				   strcmp(label->source, previous->source) != 0;
		size_t start = printer->out->len;
		if (previous)
			print(printer, STYLE_DIM, " ← ");
		print_label_of(printer, previous || row->is_caller ? STYLE_PLAIN : STYLE_NAME,
			       label, with_source);
		if (previous && printer_column(printer) + reserve > printer->width) {
			g_string_truncate(printer->out, start);
			return false;
		}
		previous = label;
	}
	if (!previous)
		print(printer, STYLE_DIM, row->is_caller ? "(no further caller)" : "(no stack)");
	return true;
}

static void print_stack_line(struct printer *printer, enum style style, struct place place)
{
	const struct location *location = location_of(printer, place);
	print(printer, STYLE_PLAIN, "%*s", STACK_INDENT, "");
	print_label_of(printer, style, blame_label(printer->finder->blame, place), true);
	if (location->function && !location->file)
		print(printer, STYLE_DIM, "+0x%" PRIx64,
		      catalog_frame(printer->profile->catalog, place.frame)->offset);
	if (place.folded > 1)
		print(printer, STYLE_DIM, " (and %u more in libraries)", place.folded - 1);
	else if (location->inlined)
		print(printer, STYLE_DIM, " (inlined)");
	end_line(printer);
}

static void print_stack_note(struct printer *printer, const char *note)
{
	print(printer, STYLE_DIM, "%*s%s", STACK_INDENT, "", note);
	end_line(printer);
}

static void print_stack(struct printer *printer, const struct finding *row)
{
	if (!row->path)
		return;
	enum style style = STYLE_NAME;
	const char *outermost = NULL;
	for (guint i = 0; i < row->path->len; i++) {
		struct place place = g_array_index(row->path, struct place, i);
		print_stack_line(printer, place.folded ? STYLE_DIM : style, place);
		style = place.folded ? style : STYLE_PLAIN;
		outermost = location_of(printer, place)->function;
	}
	if (!row->path->len)
		print_stack_note(printer, "(no stack)");
	else if (row->path_goes_on)
		print_stack_note(printer, "…");
	else if (row->stack.truncated && !row->callers->len && g_strcmp0(outermost, "main") != 0)
		print_stack_note(printer, "… (the stack was cut short)");
}

static void print_entry(struct printer *printer, const struct finding *row, unsigned number)
{
	print(printer, STYLE_PLAIN, "  %u. ", number);
	print_words(printer, row);
	end_line(printer);
	print_stack(printer, row);
	for (guint i = 0; i < row->callers->len; i++) {
		const struct finding *caller = row->callers->pdata[i];
		print(printer, STYLE_PLAIN, "%*s%s", STACK_INDENT + 2, "", caller->title);
		print(printer, STYLE_DIM, " ← ");
		print_path_inline(printer, caller, 0);
		end_line(printer);
	}
	if (row->omitted_callers) {
		print(printer, STYLE_DIM, "%*s… and %zu more", STACK_INDENT + 2, "",
		      row->omitted_callers);
		end_line(printer);
	}
	for (guint i = 0; i < row->details->len; i++) {
		print(printer, STYLE_PLAIN, "%*s", DETAIL_INDENT, "");
		print_words(printer, row->details->pdata[i]);
		end_line(printer);
		print_stack(printer, row->details->pdata[i]);
	}
}

// The widths that a table's figures need, without their nouns.
struct columns {
	int widths[MAX_FIGURES];
};

static void widen(struct columns *columns, const struct finding *row)
{
	for (size_t i = 0; i < row->figure_count; i++)
		columns->widths[i] =
			MAX(columns->widths[i], (int)strlen(row->figures[i].text.text));
}

static void print_figures(struct printer *printer, const struct columns *columns,
			  const struct finding *row)
{
	print(printer, STYLE_PLAIN, " ");
	for (size_t i = 0; i < row->figure_count; i++) {
		const struct figure *figure = &row->figures[i];
		const char *noun = figure->measure->noun;
		enum style style = i == 0 ? STYLE_BOLD : STYLE_PLAIN;
		if (row->is_caller || figure->measure->unit == UNIT_PERCENT)
			style = STYLE_DIM;
		print(printer, style, " %*s", columns->widths[i] + (i > 0), figure->text.text);
		if (noun && row->is_caller)
			print(printer, STYLE_PLAIN, "%*s", (int)strlen(noun) + 2, "");
		else if (noun)
			print(printer, STYLE_PLAIN, " %s%c", noun,
			      magnitude(figure->value) == 1 ? ' ' : 's');
	}
	print(printer, STYLE_PLAIN, " ");
}

// Ends a line of a table with the row's title, path and remark. Returns whether all the path fit.
static bool print_row_text(struct printer *printer, const struct finding *row)
{
	if (row->title)
		print(printer, tone_style(row->tone), "%s", row->title);
	if (row->title && row->path)
		print(printer, STYLE_PLAIN, "  ");
	else if (row->title && row->remark && *row->remark == '(')
		print(printer, STYLE_PLAIN, "  ");
	bool whole = !row->path || print_path_inline(printer, row, length_of(row->remark));
	if (row->remark)
		print(printer, STYLE_DIM, "%s", row->remark);
	end_line(printer);
	return whole;
}

static void print_table_row(struct printer *printer, const struct columns *columns,
			    const struct finding *row)
{
	print_figures(printer, columns, row);
	print(printer, STYLE_PLAIN, " ");
	int indent = (int)printer_column(printer) + 2;
	bool whole = print_row_text(printer, row);
	for (guint i = 0; i < row->callers->len; i++) {
		print_figures(printer, columns, row->callers->pdata[i]);
		print(printer, STYLE_DIM, whole ? "   ← " : "   ← … ← ");
		print_row_text(printer, row->callers->pdata[i]);
	}
	for (guint i = 0; i < row->details->len; i++) {
		print(printer, STYLE_PLAIN, "%*s", indent, "");
		print_row_text(printer, row->details->pdata[i]);
	}
}

static void print_table(struct printer *printer, const GPtrArray *rows)
{
	struct columns columns = { { FIRST_COLUMN_WIDTH } };
	for (guint i = 0; i < rows->len; i++) {
		const struct finding *row = rows->pdata[i];
		widen(&columns, row);
		for (guint j = 0; j < row->callers->len; j++)
			widen(&columns, row->callers->pdata[j]);
	}
	for (guint i = 0; i < rows->len; i++)
		print_table_row(printer, &columns, rows->pdata[i]);
}

static void print_note(struct printer *printer, const struct finding *row)
{
	print(printer, STYLE_PLAIN, "  ");
	if (row->title)
		print(printer, tone_style(row->tone), "%s", row->title);
	print_paragraph(printer, STYLE_PLAIN, row->remark ?: "");
}

void print_section(struct printer *printer, const struct section *section)
{
	enum layout layout = section->kind->layout;
	if (section->rows->len && layout != LAYOUT_SUMMARY)
		print_title(printer, section->title);
	if (layout == LAYOUT_TABLE) {
		print_table(printer, section->rows);
		return;
	}
	for (guint i = 0; i < section->rows->len; i++) {
		const struct finding *row = section->rows->pdata[i];
		if (layout == LAYOUT_LIST) {
			print_entry(printer, row, i + 1);
		} else if (layout == LAYOUT_NOTES) {
			print_note(printer, row);
		} else {
			print_label(printer, section->kind->label);
			print_words(printer, row);
			end_line(printer);
		}
	}
	print_omitted(printer, section->omitted);
}

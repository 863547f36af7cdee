// The four layouts of a section in the text report. Nothing here knows a kind of section.
#include "tracer/command/report/text_section.h"

#include <inttypes.h>
#include <string.h>

#include "tracer/base/for_each.h"
#include "tracer/command/findings/command_label.h"
#include "tracer/command/findings/worth.h"

enum {
	FIRST_COLUMN_WIDTH = 10,
	DETAIL_INDENT = 5,
	STACK_INDENT = 7,
	SHORTEST_NAME = 32, // A name is never cut to less.
	SHORT_STACK_PLACES = 4,
};

static bool is_shown(const struct printer *printer, const struct finding *row)
{
	return row->worth >= printer->least_worth;
}

// Returns how many of the first rows there is room for.
static guint count_shown(struct printer *printer, const GPtrArray *rows)
{
	guint count = 0;
	while (count < rows->len && is_shown(printer, rows->pdata[count]))
		count++;
	printer->shortened |= count < rows->len;
	return count;
}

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
			   const struct place_label *label, bool with_source, long room)
{
	long source_width = with_source && *label->source ? length_of(label->source) + 1 : 0;
	g_autofree char *name = cut_middle(label->name, MAX(room - source_width, SHORTEST_NAME));
	print(printer, style, "%s", name);
	if (source_width) {
		print(printer, STYLE_PLAIN, " ");
		print_untrusted(printer, STYLE_DIM, label->source, printer->width);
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
	bool first = true;
	uint32_t previous_module = NO_ID;
	for (guint i = 0; i < row->path->len; i++) {
		struct place place = g_array_index(row->path, struct place, i);
		if (place.folded)
			continue;
		uint32_t module = catalog_frame(printer->profile->catalog, place.frame)->module;
		size_t start = printer->out->len;
		if (!first)
			print(printer, STYLE_DIM, " ← ");
		print_label_of(printer, first && !row->is_caller ? STYLE_NAME : STYLE_PLAIN,
			       blame_label(printer->finder->blame, place),
			       location_of(printer, place)->file || module != previous_module,
			       printer->width - (first ? printer_column(printer) + reserve : 0));
		if (!first && printer_column(printer) + reserve > printer->width) {
			g_string_truncate(printer->out, start);
			return false;
		}
		first = false;
		previous_module = module;
	}
	if (first)
		print(printer, STYLE_DIM, row->is_caller ? "(no further caller)" : "(no stack)");
	return true;
}

static void print_stack_line(struct printer *printer, enum style style, struct place place)
{
	const struct location *location = location_of(printer, place);
	print(printer, STYLE_PLAIN, "%*s", STACK_INDENT, "");
	print_label_of(printer, style, blame_label(printer->finder->blame, place), true,
		       printer->width - STACK_INDENT);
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

// A `brief` stack has only its first few places.
static void print_stack(struct printer *printer, const struct finding *row, bool brief)
{
	if (!row->path)
		return;
	enum style style = STYLE_NAME;
	const char *outermost = NULL;
	guint shown = brief && row->path->len > SHORT_STACK_PLACES + 1 ? SHORT_STACK_PLACES
								       : row->path->len;
	printer->shortened |= shown < row->path->len;
	for (guint i = 0; i < shown; i++) {
		struct place place = g_array_index(row->path, struct place, i);
		print_stack_line(printer, place.folded ? STYLE_DIM : style, place);
		style = place.folded ? style : STYLE_PLAIN;
		outermost = location_of(printer, place)->function;
	}
	if (!row->path->len)
		print_stack_note(printer, "(no stack)");
	else if (row->path_goes_on || shown < row->path->len)
		print_stack_note(printer, "…");
	else if (row->stack.truncated && !row->callers->len && g_strcmp0(outermost, "main") != 0)
		print_stack_note(printer, "… (the stack was cut short)");
}

static void print_entry(struct printer *printer, const struct finding *row, unsigned number)
{
	print(printer, STYLE_PLAIN, "  %u. ", number);
	print_words(printer, row);
	end_line(printer);
	// The stacks of the first fault are the last to be cut.
	bool brief = printer->least_worth > (row->worth < WORTH_FAULT ? WORTH_LEAST
					     : number == 1	      ? WORTH_FAULT
								      : WORTH_ASIDE);
	print_stack(printer, row, brief);
	guint callers = count_shown(printer, row->callers);
	for (guint i = 0; i < callers; i++) {
		const struct finding *caller = row->callers->pdata[i];
		print(printer, STYLE_PLAIN, "%*s%s", STACK_INDENT + 2, "", caller->title);
		print(printer, STYLE_DIM, " ← ");
		print_path_inline(printer, caller, 0);
		end_line(printer);
	}
	size_t omitted = row->omitted_callers + row->callers->len - callers;
	if (omitted) {
		print(printer, STYLE_DIM, callers ? "%*s… and %zu more" : "%*s… from %zu callers",
		      STACK_INDENT + 2, "", omitted);
		end_line(printer);
	}
	for (guint i = 0; i < row->details->len; i++) {
		print(printer, STYLE_PLAIN, "%*s", DETAIL_INDENT, "");
		print_words(printer, row->details->pdata[i]);
		end_line(printer);
		print_stack(printer, row->details->pdata[i], brief);
	}
}

// This holds the widths that a table's figures need, without their nouns.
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
	if (row->title) {
		// A title may run a little over the width, since its middle may matter too.
		g_autofree char *title = cut_middle(row->title, printer->width);
		print(printer, tone_style(row->tone), "%s", title);
		// A remark in brackets stands where the path would.
		if (row->path || (row->remark && *row->remark == '('))
			print(printer, STYLE_PLAIN, "  ");
	}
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
	FOR_EACH (const struct finding *, detail, row->details) {
		if (detail->figure_count)
			print_figures(printer, columns, detail);
		print(printer, STYLE_PLAIN, "%*s", indent - (int)printer_column(printer), "");
		print_row_text(printer, detail);
	}
	for (guint i = 0, callers = count_shown(printer, row->callers); i < callers; i++) {
		print_figures(printer, columns, row->callers->pdata[i]);
		print(printer, STYLE_DIM, whole ? "   ← " : "   ← … ← ");
		print_row_text(printer, row->callers->pdata[i]);
	}
}

static void print_table(struct printer *printer, const GPtrArray *rows)
{
	struct columns columns = { { FIRST_COLUMN_WIDTH } };
	FOR_EACH (const struct finding *, row, rows) {
		if (!is_shown(printer, row))
			continue;
		widen(&columns, row);
		for (guint j = 0; j < row->callers->len; j++)
			widen(&columns, row->callers->pdata[j]);
	}
	for (guint i = 0; i < rows->len; i++) {
		if (is_shown(printer, rows->pdata[i]))
			print_table_row(printer, &columns, rows->pdata[i]);
	}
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
	enum section_layout layout = section->kind->layout;
	guint shown = count_shown(printer, section->rows);
	if (!shown)
		return;
	if (layout != LAYOUT_SUMMARY)
		print_title(printer, section->title);
	if (layout == LAYOUT_TABLE) {
		print_table(printer, section->rows);
		return;
	}
	for (guint i = 0; i < shown; i++) {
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
	print_omitted(printer, section->omitted + section->rows->len - shown);
}

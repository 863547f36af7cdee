#include "tracer/command/report/printer.h"

#include <string.h>

#include "tracer/base/text.h"

void print(struct printer *printer, enum style style, const char *format, ...)
{
	static const char *const codes[] = {
		[STYLE_BOLD] = "1",	  [STYLE_DIM] = "2",	 [STYLE_BAD] = "1;31",
		[STYLE_WARNING] = "1;33", [STYLE_GOOD] = "1;32", [STYLE_NAME] = "36",
	};
	bool styled = printer->color && style != STYLE_PLAIN;
	if (styled)
		g_string_append_printf(printer->out, "\033[%sm", codes[style]);
	va_list arguments;
	va_start(arguments, format);
	g_string_append_vprintf(printer->out, format, arguments);
	va_end(arguments);
	if (styled)
		g_string_append(printer->out, "\033[0m");
}

void print_untrusted(struct printer *printer, enum style style, const char *text, long width)
{
	g_autofree char *safe = text_safe(text);
	bool cut = g_utf8_strlen(safe, -1) > width;
	if (cut)
		*g_utf8_offset_to_pointer(safe, MAX(width - 1, 0)) = '\0';
	print(printer, style, "%s%s", safe, cut ? "…" : "");
}

long printer_column(const struct printer *printer)
{
	const char *newline = memrchr(printer->out->str, '\n', printer->out->len);
	long column = 0;
	for (const char *text = newline ? newline + 1 : printer->out->str; *text;
	     text = g_utf8_next_char(text)) {
		if (*text == '\033')
			text = strchr(text, 'm');
		else
			column++;
	}
	return column;
}

void print_paragraph(struct printer *printer, enum style style, const char *text)
{
	int indent = (int)printer_column(printer);
	size_t room = (size_t)MAX(REPORT_WIDTH - indent, REPORT_WIDTH / 2);
	while (strlen(text) > room) {
		const char *space = memrchr(text, ' ', room + 1);
		if (!space && !(space = strchr(text, ' ')))
			break;
		print(printer, style, "%.*s", (int)(space - text), text);
		print(printer, STYLE_PLAIN, "\n%*s", indent, "");
		text = space + 1;
	}
	print(printer, style, "%s", text);
	end_line(printer);
}

void end_line(struct printer *printer)
{
	g_string_append_c(printer->out, '\n');
}

void begin_section(struct printer *printer, const char *title)
{
	printer->pending_title = title;
}

void begin_row(struct printer *printer)
{
	if (printer->pending_title) {
		end_line(printer);
		print(printer, STYLE_BOLD, "%s", printer->pending_title);
		end_line(printer);
		printer->pending_title = NULL;
	}
	g_string_append(printer->out, "  ");
}

unsigned printer_rows(const struct printer *printer, unsigned by_default)
{
	return printer->top ? printer->top : by_default;
}

void print_omitted(struct printer *printer, size_t count)
{
	if (!count)
		return;
	begin_row(printer);
	print(printer, STYLE_DIM, "… and %s more (--top N shows them)",
	      units_count((int64_t)count).text);
	end_line(printer);
}

void add_once(GPtrArray *list, const char *text)
{
	if (!g_ptr_array_find_with_equal_func(list, text, g_str_equal, NULL))
		g_ptr_array_add(list, (void *)text);
}

static struct quantity with_sign(const struct printer *printer, int64_t value,
				 struct quantity plain)
{
	struct quantity result = { "+" };
	g_strlcat(result.text, plain.text, sizeof(result.text));
	return printer->difference && value >= 0 ? result : plain;
}

struct quantity show_size(const struct printer *printer, int64_t bytes)
{
	return with_sign(printer, bytes, units_size(bytes));
}

struct quantity show_count(const struct printer *printer, int64_t count)
{
	return with_sign(printer, count, units_count(count));
}

struct quantity show_counted(const struct printer *printer, int64_t count, const char *noun)
{
	struct quantity result;
	g_snprintf(result.text, sizeof(result.text), "%s %s%s", show_count(printer, count).text,
		   noun, count == 1 || count == -1 ? "" : "s");
	return result;
}

struct quantity show_share(const struct printer *printer, int64_t part, int64_t whole)
{
	struct quantity result = { "" };
	double percent = whole > 0 ? 100 * (double)part / (double)whole : 0;
	if (!printer->difference)
		g_snprintf(result.text, sizeof(result.text), "%s%.0f%%", percent < 1 ? "<" : "",
			   MAX(percent, 1));
	return result;
}

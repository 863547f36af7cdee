// Styles, columns and line breaks for the text report.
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
	size_t room = (size_t)MAX(printer->width - indent, printer->width / 2);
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

enum style tone_style(enum tone tone)
{
	static const enum style styles[] = { [TONE_PLAIN] = STYLE_PLAIN,
					     [TONE_GOOD] = STYLE_GOOD,
					     [TONE_UNSURE] = STYLE_WARNING,
					     [TONE_BAD] = STYLE_BAD };
	return styles[tone];
}

void print_title(struct printer *printer, const char *title)
{
	end_line(printer);
	print(printer, STYLE_BOLD, "%s", title);
	end_line(printer);
}

void print_label(struct printer *printer, const char *label)
{
	print(printer, STYLE_DIM, "  %-9s ", label);
}

void print_omitted(struct printer *printer, size_t count)
{
	if (!count)
		return;
	print(printer, STYLE_DIM, "  … and %s more (--top N shows them)",
	      units_count((int64_t)count).text);
	end_line(printer);
}

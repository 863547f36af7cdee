// What the parts of the text report share: the text so far, its styles and its width.
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "tracer/command/findings/findings.h"

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_BAD, STYLE_WARNING, STYLE_GOOD, STYLE_NAME };

struct printer {
	GString *out;
	const struct profile *profile;
	struct finder *finder;
	bool color;
	long width; // In characters.
	double least_worth; // Rows of less worth are left out.
	bool shortened; // Something was left out for that reason.
};

enum style tone_style(enum tone tone);

// The arguments must be safe text.
void print(struct printer *printer, enum style style, const char *format, ...) G_GNUC_PRINTF(3, 4);
// Prints text from the target, cut to `width` characters.
void print_untrusted(struct printer *printer, enum style style, const char *text, long width);
// Returns the number of characters on the current line so far.
long printer_column(const struct printer *printer);
// Prints safe text, wrapped at spaces to the current column, and a newline.
void print_paragraph(struct printer *printer, enum style style, const char *text);
void end_line(struct printer *printer);

// Begins a section.
void print_title(struct printer *printer, const char *title);
// Begins a line of the summary.
void print_label(struct printer *printer, const char *label);
// Prints the last line of a section that left `count` rows out, or nothing for 0.
void print_omitted(struct printer *printer, size_t count);

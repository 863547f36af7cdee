// What the parts of the text report share: styles, sections and numbers.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/base/units.h"
#include "tracer/command/heap/runtime.h"
#include "tracer/command/profile/profile.h"

enum { REPORT_WIDTH = 100, CHART_WIDTH = 60 };

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_BAD, STYLE_WARNING, STYLE_GOOD, STYLE_NAME };

struct printer {
	GString *out;
	struct catalog *catalog;
	struct runtime_sites *runtime_sites;
	bool color;
	bool difference; // The values are changes since a base, and are shown with their sign.
	bool one_of_many; // The verdict on all processes was given above.
	unsigned top; // 0 leaves the rows to each section.
	const char *pending_title;
	GPtrArray *nameless_modules; // Those in which a headline has had no function name.
};

// The arguments must be safe text.
void print(struct printer *printer, enum style style, const char *format, ...) G_GNUC_PRINTF(3, 4);
// Text from the target, cut to `width` characters.
void print_untrusted(struct printer *printer, enum style style, const char *text, long width);
// The characters on the current line so far.
long printer_column(const struct printer *printer);
// Safe text, wrapped at spaces to the current column, and a newline.
void print_paragraph(struct printer *printer, enum style style, const char *text);
void end_line(struct printer *printer);

// A section's title appears with its first row, so an empty section leaves no trace.
void begin_section(struct printer *printer, const char *title);
void begin_row(struct printer *printer);
unsigned printer_rows(const struct printer *printer, unsigned by_default);
// The last row of a section that left `count` rows out. Nothing for 0.
void print_omitted(struct printer *printer, size_t count);

// Adds borrowed `text` to a short list, unless it is there.
void add_once(GPtrArray *list, const char *text);

struct quantity show_size(const struct printer *printer, int64_t bytes);
struct quantity show_count(const struct printer *printer, int64_t count);
// "1 block", "2 blocks".
struct quantity show_counted(const struct printer *printer, int64_t count, const char *noun);
// "12%"; empty for a difference.
struct quantity show_share(const struct printer *printer, int64_t part, int64_t whole);

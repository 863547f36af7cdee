// The formats that --format names. A new one is a row of the table in format.c.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

#include "tracer/command/heap/model.h"
#include "tracer/command/heap/sink.h"
#include "tracer/command/output/output_file.h"
#include "tracer/command/profile/profile.h"

// This holds the options that only some formats take.
struct format_settings {
	enum metric metric;
	unsigned top; // With 0, each section has its own default.
};

struct format {
	const char *name;
	const char *suffix; // An output that ends so picks this format. It may be NULL.
	enum output_kind kind;
	bool appendable; // Several reports may follow one another in one stream.
	bool annotated; // It shows the notes on what is incomplete.
	bool weighted; // It takes --metric.
	// Exactly one of these is set.
	void (*write)(const struct profile *profile, FILE *out);
	bool (*write_with_settings)(const struct profile *profile, struct format_settings settings,
				    const struct output_file *output, GError **error);
	struct sink *(*stream_sink)(struct model *model, FILE *out);
	struct sink *(*directory_sink)(struct model *model, int directory_fd);
};

// The error lists the names.
const struct format *format_by_name(const char *name, GError **error);
// Returns text, unless the suffix of `path` says otherwise. `path` may be NULL.
const struct format *format_for_path(const char *path);
// Returns "text, json, ...", for g_free().
char *format_names(void);

// A format either follows the events, through a sink, or is written from a profile.
bool format_follows_events(const struct format *format);
struct sink *format_open_sink(const struct format *format, struct model *model,
			      const struct output_file *output);
bool format_write(const struct format *format, const struct profile *profile,
		  struct format_settings settings, const struct output_file *output,
		  GError **error);

// The places that reports, logs and traces go to.
//
// Opening one proves that it can be written and changes no file that was there. Only when the run
// has begun is an old file emptied; if it never begins, a new file is removed again.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "tracer/command/output/backlog.h"
#include "tracer/command/output/guard.h"

enum output_kind {
	OUTPUT_TEXT,
	OUTPUT_BINARY, // It is refused on a terminal, and on a stream that is shared.
	OUTPUT_DIRECTORY, // It must be new or empty.
};

struct output_request {
	const char *role; // Messages call it this: "the report".
	// "-" is stdout and NULL is stderr. %h is the host, %p the traced process, and %% is %.
	const char *path;
	enum output_kind kind;
};

struct output_file;

// Refuses what `guard` protects, and adds the new output to it. `guard` and `backlogs` must
// outlive the output.
struct output_file *output_open(const struct output_request *request, struct guard *guard,
				struct backlogs *backlogs, GError **error);
void output_destroy(struct output_file *output);

// The run has begun, with `pid` as its first process.
void output_begin(struct output_file *output, pid_t pid);

// The output owns the stream. It has no descriptor, and output_flush() reports errors.
FILE *output_stream(const struct output_file *output);
int output_directory(const struct output_file *output);
bool output_is_terminal(const struct output_file *output);
// Returns the width of the terminal, or 0 if the output is none.
unsigned output_columns(const struct output_file *output);
// Returns NULL unless the output is a file or directory of its own.
const char *output_path(const struct output_file *output);

// Empties a file of its own, for a document that replaces the one before.
void output_rewind(struct output_file *output);

// Passes what is buffered to the backlog. Returns false if anything has ever failed.
bool output_flush(struct output_file *output, GError **error);

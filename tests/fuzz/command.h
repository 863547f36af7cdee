// The analysis that a command line asks for, for the fuzzers to feed.
#pragma once

#include "tracer/command/analysis.h"

struct command {
	char **argv;
	struct options options;
	struct analysis *analysis; // NULL if an input was refused.
};

// The arguments are the words of `options` and then of `subject`, with `path` for each FILE.
static inline void command_begin(struct command *command, const char *options, const char *subject,
				 const char *path)
{
	g_autoptr(GString) line = g_string_new(NULL);
	g_string_printf(line, "fuzz %s %s", options, subject);
	g_string_replace(line, "FILE", path, 0);
	command->argv = g_strsplit(line->str, " ", -1);
	g_assert_true(options_parse((int)g_strv_length(command->argv), command->argv,
				    &command->options, NULL));
	command->analysis = analysis_new(&command->options, NULL);
}

static inline void command_end(struct command *command)
{
	g_clear_pointer(&command->analysis, analysis_destroy);
	options_clear(&command->options);
	g_strfreev(command->argv);
}

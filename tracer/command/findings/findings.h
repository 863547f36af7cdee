// What a report has to say, decided once: the text, the JSON and the page only show it.
//
// The findings on a process are sections, each of one kind, and a section is a list of rows. All
// text in them is safe to print. section.h says how to add a kind.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/base/units.h"
#include "tracer/command/findings/blame.h"
#include "tracer/command/profile/profile.h"

enum tone { TONE_PLAIN, TONE_GOOD, TONE_UNSURE, TONE_BAD };

struct figure {
	const struct measure *measure;
	int64_t value;
	struct quantity text; // Without the measure's noun.
};

enum { MAX_FIGURES = 6 };

// A finding is one row. Every part of it may be missing.
struct finding {
	enum tone tone; // Of the title.
	char *title; // What was found: "64 B lost in 1 block".
	char *remark; // What follows, with its own punctuation: ", from malloc in thread main (7)".
	struct figure figures[MAX_FIGURES];
	size_t figure_count;

	// The path has the place to blame and then its callers, as far as all the row's stacks
	// agree, as struct place. It is NULL if the row is about no code, and empty if the stack is
	// unknown.
	GArray *path;
	bool path_goes_on; // More callers were left out.
	struct site_info stack; // The whole of the heaviest stack. Its allocator may be NO_ID.
	GArray *sites; // The indexes of the sites summed, the heaviest first; or NULL.

	GPtrArray *details; // Of struct finding: the lines beneath the row.
	// The heaviest ways in which the row's stacks go on, as struct finding. Their paths
	// continue this one, and their figures are parts of these.
	GPtrArray *callers;
	size_t omitted_callers;
	bool is_caller;
	double worth; // A report that lacks room leaves out the rows of least worth. See worth.h.
};

enum section_layout {
	LAYOUT_SUMMARY, // Lines under the verdict, each a title and a remark.
	LAYOUT_LIST, // Numbered entries: a title and a remark, and then a line for each place.
	LAYOUT_TABLE, // A line for each row: figures, title, as much of the path as fits, remark.
	LAYOUT_NOTES, // Paragraphs.
};

struct section;
struct site_ranking;

struct section_kind {
	const char *id; // As the JSON spells it.
	const char *title;
	const char *label; // A word or two, for the page's tab or the summary's margin.
	const char *help; // The page shows it above the rows.
	enum section_layout layout;
	unsigned rows; // How many the text shows, unless --top is given.
	bool problem; // It tells of a fault, so it is shown for every process that has one.
	bool essential; // A report that lacks room keeps its first row, and favours the others.
	bool spans_processes; // With several processes, find_run_sections() has it for them all.
	// The section is left out unless the process has this metric. All have the default one.
	enum metric needs;
	// This tells whether it deserves room in a short report. NULL means that it always does.
	bool (*is_notable)(const struct section *section);
	// One of these two makes the rows; see sums.h for the first. A section without rows is left
	// out.
	const struct site_ranking *ranking;
	void (*find)(struct section *section);
	// Returns what the verdict must say of it, as a clause for g_free(), or NULL. It runs for
	// every process, so it must be cheap. The member may be NULL.
	char *(*alarm)(const struct profile_process *process);
	bool leads; // The alarm comes before the word on leaks.
	bool is_warning; // The alarm withholds the all-clear, but tells of no fault.
};

struct section {
	const struct section_kind *kind;
	struct finder *finder;
	const struct profile_process *process;
	char *title; // It is the kind's, unless section_set_title() has given a better one.
	size_t limit; // The most rows that are wanted.
	GPtrArray *rows; // Of struct finding.
	size_t omitted; // The rows beyond the limit.
};

struct finder_settings {
	unsigned top; // The rows of each section, or 0 for each kind's own number.
	bool exhaustive; // Sections that are not notable are wanted too.
};

// This holds what the findings on all the processes of a profile share.
struct finder {
	const struct profile *profile;
	struct finder_settings settings;
	struct blame *blame;
	struct runtime_sites *runtime_sites;
	GPtrArray *nameless_modules; // Those in which a blamed place has had no function name.
};

struct finder *finder_new(const struct profile *profile, struct finder_settings settings);
void finder_free(struct finder *finder);

enum section_filter { ALL_SECTIONS = 0, ONLY_PROBLEMS = 1, NONE_THAT_SPAN = 2 };

// Returns the sections that have rows, in the order of the report. The array owns them.
GPtrArray *find_sections(struct finder *finder, const struct profile_process *process,
			 unsigned filter);
// Does the same for the sections that span processes. They have no `process`, and their rows no
// sites.
GPtrArray *find_run_sections(struct finder *finder);
// Returns what was hooked and what could not be seen, in `count` processes together. Call it after
// find_sections(), which learns where names are missing.
struct section *find_coverage(struct finder *finder, const struct profile_process *processes,
			      size_t count);
void section_free(struct section *section);

// These write figures for a report. Those of a difference have a sign.
struct quantity show_size(const struct profile *profile, int64_t bytes);
struct quantity show_count(const struct profile *profile, int64_t count);
// Returns "1 block" or "2 blocks".
struct quantity show_counted(const struct profile *profile, int64_t count, const char *noun);

// These return the names that the JSON and the page use.
const char *tone_name(enum tone tone);
const char *layout_name(enum section_layout layout);

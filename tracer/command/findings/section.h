// What the code that fills a section uses.
//
// A new kind of finding is a file that defines a struct section_kind, and a row in SECTION_KINDS
// below. It then appears in the text, the JSON and the page. growth_section.c is a short example of
// a table of sites, and misuse_section.c of a list with stacks and an alarm.
#pragma once

#include "tracer/command/findings/findings.h"

// In the order of the report.
// clang-format off
#define SECTION_KINDS(X) \
	X(scope_section) \
	X(touched_section) \
	X(working_set_section) \
	X(rss_section) \
	X(crash_section) \
	X(misuse_section) \
	X(leak_section) \
	X(growth_section) \
	X(mapping_section) \
	X(free_memory_section) \
	X(holder_section) \
	X(live_section) \
	X(pinning_section) \
	X(peak_section) \
	X(allocation_section) \
	X(temporary_section) \
 X(volume_section) \
	X(sharing_section) \
	X(field_section) \
	X(hot_page_section) \
	X(accessed_section) \
	X(accessor_section) \
	X(untouched_section) \
 X(cold_section) \
 X(unread_section) \
 X(page_list_section)
// clang-format on

#define DECLARE_KIND(name) extern const struct section_kind name;
SECTION_KINDS(DECLARE_KIND)
#undef DECLARE_KIND

// Ends with NULL.
extern const struct section_kind *const section_kinds[];

// Less memory than this is seldom worth a reader's time.
enum { NOTABLE_BYTES = 1 << 20 };

struct section *section_new(const struct section_kind *kind, struct finder *finder,
			    const struct profile_process *process);

void section_set_title(struct section *section, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Each appends an empty row, which its parent owns.
struct finding *section_add_row(struct section *section);
struct finding *finding_add_detail(struct finding *row);
struct finding *finding_add_caller(struct finding *row);

// Each appends to the row's text. The arguments may come from the target: they are made safe.
void finding_add_title(struct finding *row, const char *format, ...) G_GNUC_PRINTF(2, 3);
void finding_add_remark(struct finding *row, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Each appends a column. `measure` must outlive the row.
void finding_add_figure(const struct section *section, struct finding *row,
			const struct measure *measure, int64_t value);
void finding_add_metric(const struct section *section, struct finding *row, enum metric metric,
			const struct profile_site *site);
// A difference has no shares, so this adds nothing to one.
void finding_add_share(const struct section *section, struct finding *row, int64_t part,
		       int64_t whole);
// Adds a metric and its share of the process's.
void finding_add_with_share(const struct section *section, struct finding *row, enum metric metric,
			    const struct profile_site *site);
// Adds a column of loads and one of stores.
void finding_add_accesses(const struct section *section, struct finding *row, int64_t loads,
			  int64_t stores);

// Adds borrowed `text` to a short list, unless it is there.
void add_once(GPtrArray *list, const char *text);

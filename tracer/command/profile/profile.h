// The state of a trace at one moment, as plain data: what every report and export reads.
//
// Values are signed, so that a profile can also hold the difference between two runs. Arrays come
// from profile_alloc(). Stacks, strings and the catalog are borrowed from the model, which must
// outlive the profile.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tracer/command/heap/catalog.h"
#include "tracer/command/heap/crash_record.h"
#include "tracer/command/heap/history.h"
#include "tracer/command/heap/misuse.h"
#include "tracer/command/heap/model.h"
#include "tracer/command/profile/holding.h"
#include "tracer/command/profile/metric.h"
#include "tracer/command/profile/profile_layout.h"
#include "tracer/command/profile/profile_memory.h"
#include "tracer/command/suppressions/suppressions.h"
#include "tracer/protocol/event.h"

struct amount {
	int64_t blocks;
	int64_t bytes;
};

struct leaks {
	struct amount kinds[LEAK_KIND_COUNT]; // Without the suppressed blocks.
	struct amount suppressed;
};

// This holds one thread's share of a site.
struct profile_thread {
	pid_t tid;
	const char *name;
	int64_t allocations;
	struct amount live;
	struct amount leaked; // Lost, indirect or possible, and not suppressed.
};

// The median is within a factor of 1.5.
struct distribution {
	uint64_t min;
	uint64_t median;
	uint64_t max;
};

struct profile_site {
	uint32_t allocator; // In the catalog, as are the frames.
	const uint32_t *frames; // Innermost first.
	uint32_t depth;
	bool truncated;
	bool watched; // Its accesses were counted.
	bool passed_on; // A realloc at another site took over one of its blocks.
	struct distribution sizes; // A difference has neither of these.
	struct distribution lifetimes; // Of the freed blocks, in nanoseconds.
	struct totals totals;
	struct leaks leaks;
	struct profile_thread *threads;
	size_t thread_count;
	struct site_structure structure;
	const struct site_fields *fields; // NULL without --layout, or if it was never accessed.
};

struct profile_page {
	uint64_t address;
	int64_t loads;
	int64_t stores;
	int64_t discount;
	uint32_t *sites; // Indexes into the process's sites, the most accessed first.
	size_t site_count;
};

struct profile_accessor {
	uint32_t frame;
	struct instruction_bytes instruction;
	int64_t loads;
	int64_t stores;
	int64_t discount;
};

struct profile_process {
	const struct profile *profile; // That it is part of.
	pid_t pid;
	pid_t parent_pid; // 0 for the first process of a trace.
	const char *const *command; // Ends with NULL.
	enum process_origin origin;
	enum trace_mode mode;
	uint64_t start_time;
	struct process_end end; // While it runs, `end.time` is the time of the profile.
	uint64_t peak_time;

	// The sign that its allocator is not seen whole, in a few words, or NULL.
	const char *doubt;
	bool blind; // Allocations may have gone unseen: give no all-clear.
	bool misses_accesses; // --check-accesses has left some blocks unchecked.
	bool selective; // --watch or --min-size chose the blocks whose accesses were counted.
	bool uncounted; // No counters were ever read, as in a trace cut early.
	bool checked; // `leaks`, here and in the sites, were measured.
	bool skips_leak_check;
	struct totals totals;
	struct leaks leaks;
	int64_t resident_bytes; // Of the heap; 0 if they were not measured.
	struct profile_memory memory; // A difference has none.
	const struct crash *crash; // Or NULL.
	uint32_t crash_site; // The index of the site of its block, or NO_ID.
	struct process_structure structure;
	struct process_layout layout;
	int64_t occupied_pages; // Those with a live byte.
	int64_t pinned_pages; // Those of them that are nearly empty.
	int64_t truncated_stacks; // Allocations whose stack is cut short.
	int64_t unknown_frees;
	int64_t failed_calls;

	// Those that allocated, each once, in order of first appearance.
	struct profile_site *sites;
	size_t site_count;
	uint32_t *site_numbers; // NULL without --focus. See site_number().
	struct profile_page *pages; // In order of address.
	size_t page_count;
	struct profile_accessor *accessors; // The busiest first.
	size_t accessor_count;
	struct history_sample *timeline;
	size_t sample_count;
	const struct heat_span *spans; // In order of time. An older trace has none.
	size_t span_count;
	const struct misuse *misuses; // Those that are not suppressed.
	size_t misuse_count;
	int64_t suppressed_misuses; // The number of wrong calls.
	const struct image_info *images; // In order of loading.
	size_t image_count;
	const uint32_t *allocators; // Those hooked.
	size_t allocator_count;
	const char **notes;
	size_t note_count;
};

struct profile {
	struct catalog *catalog;
	struct trace_info trace;
	const char *base; // If not NULL, the values are differences from the trace of this name.
	struct profile_process *processes; // In order of creation.
	size_t process_count;
	const struct suppression_origin *unused_suppressions; // Those that matched nothing.
	size_t unused_suppression_count;
	const GPtrArray *hidden; // The globs of --hide, or NULL.
	const char **idle_focus; // The globs of --focus that matched no site, then NULL; or NULL.
	bool lists_pages; // --pages.
	bool counts_may_lag; // It was made at a moment for which the trace has no measurement.
	GPtrArray *storage;
};

// Build it anew after the model has consumed more. `suppressions` may be NULL.
struct profile *profile_build(const struct model *model, const struct suppressions *suppressions);
// Returns an empty profile, to be filled by hand.
struct profile *profile_new(struct catalog *catalog);
void profile_free(struct profile *profile);

// Returns zeroed memory that is released with the profile.
void *profile_alloc(struct profile *profile, size_t count, size_t size);

// Differences rank by their size, whatever their sign.
static inline uint64_t magnitude(int64_t value)
{
	return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

// Rankings go by heat: the accesses, less the discount of string instructions. See BYTES_PER_HEAT.
static inline uint64_t heat_of(int64_t loads, int64_t stores, int64_t discount)
{
	uint64_t accesses = magnitude(loads) + magnitude(stores);
	return accesses - MIN(magnitude(discount), accesses - (accesses > 0));
}

// `counts` points to anything that has those three.
#define HEAT(counts) heat_of((counts)->loads, (counts)->stores, (counts)->discount)

// These add `sign` times `term` to `sum`. They wrap around, since a damaged trace can hold any
// number.
void value_add(int64_t *sum, int64_t term, int sign);
void amount_add(struct amount *sum, struct amount term, int sign);
void leaks_add(struct leaks *sum, const struct leaks *term, int sign);
// Returns lost and indirectly lost together.
struct amount leaks_lost(const struct leaks *leaks);

// Returns the number by which a report refers to a site, or NO_ID if --focus leaves the site out.
static inline uint32_t site_number(const struct profile_process *process, size_t index)
{
	return process->site_numbers ? process->site_numbers[index] : (uint32_t)index;
}

// In a short run to the program's end, all that is not freed seems to grow.
bool process_can_show_growth(const struct profile_process *process);
// Returns bytes per second. Growth that is mostly an accepted leak is accepted with it.
int64_t process_growth(const struct profile_process *process);
// Returns whether its loads and stores were measured.
bool process_has_accesses(const struct profile_process *process);
// Returns whether it may hold leaks that the profile does not show. One that ended by exec needs no
// check.
bool process_lacks_check(const struct profile_process *process);
// Returns whether a count of 0 accesses proves that there were none. Counters are read just before
// a leak check. Without one they may be older than the blocks, as in a trace that was cut.
bool process_counts_are_final(const struct profile_process *process);

// These return the names that the JSON uses.
const char *leak_kind_name(enum leak_kind kind);
const char *misuse_kind_name(enum misuse_kind kind);
const char *trace_mode_name(enum trace_mode mode);
const char *process_origin_name(enum process_origin origin);

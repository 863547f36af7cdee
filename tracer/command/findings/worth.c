// Appraises rows by their tone, their rank and their share.
#include "tracer/command/findings/worth.h"

#include <math.h>

enum { ESSENTIAL_FAULTS = 2 };

// The first row of a section is worth this much beyond its share, so that a report stays broad.
static const double OPENING_WORTH = 0.05;
// A caller refines a row, which is worth less than another row of the same share.
static const double CALLER_FACTOR = 0.8;

static double size_of(const struct finding *row)
{
	double size = 0;
	for (size_t i = 0; i < row->figure_count; i++) {
		if (row->figures[i].measure->unit == UNIT_PERCENT)
			return (double)row->figures[i].value;
		if (i == 0 || !size)
			size = fabs((double)row->figures[i].value);
	}
	return size;
}

static bool has_share(const struct finding *row)
{
	for (size_t i = 0; i < row->figure_count; i++) {
		if (row->figures[i].measure->unit == UNIT_PERCENT)
			return true;
	}
	return false;
}

// A row without a share of its own is measured against the process if it begins with bytes, and
// otherwise against the first row, which counts as a fifth.
static double share_of(const struct section *section, const struct finding *row)
{
	if (has_share(row))
		return size_of(row) / 100;
	if (!row->figure_count)
		return 0;
	const struct measure *measure = row->figures[0].measure;
	// Every line that grows adds to a fault, so a rate counts in full.
	if (measure->unit == UNIT_BYTES_PER_SECOND)
		return size_of(row) / fmax(size_of(section->rows->pdata[0]), 1);
	if (!section->process || measure->unit != UNIT_BYTES)
		return size_of(row) / fmax(size_of(section->rows->pdata[0]), 1) / 5;
	const struct totals *totals = &section->process->totals;
	int64_t whole = measure == &metrics[METRIC_ALLOCATED].measure ? totals->bytes_allocated
								      : totals->peak_bytes;
	return fmin(size_of(row) / fmax(fabs((double)whole), 1), 1) / 2;
}

static double row_worth(const struct section *section, guint index)
{
	const struct finding *row = section->rows->pdata[index];
	const struct section_kind *kind = section->kind;
	if (kind->layout == LAYOUT_SUMMARY || kind->layout == LAYOUT_NOTES)
		return WORTH_ESSENTIAL;
	if (kind->layout == LAYOUT_LIST && row->tone != TONE_UNSURE)
		return index < ESSENTIAL_FAULTS ? WORTH_ESSENTIAL : WORTH_FAULT + 1.0 / index;
	if (kind->layout == LAYOUT_LIST)
		return index ? 0.02 / index : 2 * WORTH_ASIDE;
	double share = share_of(section, row);
	if (index == 0)
		return kind->essential ? WORTH_ESSENTIAL : OPENING_WORTH + share;
	// Further rows of the sections that users come for count double.
	return (kind->essential ? 2 : 1) * (share + 0.01 / index);
}

static void appraise_callers(const struct section *section, struct finding *row)
{
	for (guint i = 0; i < row->callers->len; i++) {
		struct finding *caller = row->callers->pdata[i];
		// Each caller of a fault may be a fault of its own.
		if (row->worth >= WORTH_FAULT && section->kind->layout == LAYOUT_LIST)
			caller->worth =
				i < ESSENTIAL_FAULTS ? row->worth : WORTH_FAULT + 1.0 / (i + 4);
		else
			caller->worth = CALLER_FACTOR * share_of(section, caller);
		// The main callers of the main row are part of the answer, the more so the larger
		// it is.
		if (row == section->rows->pdata[0] && section->kind->essential)
			caller->worth =
				fmax(caller->worth,
				     fmax(WORTH_ASIDE, share_of(section, row) / 2) / (i + 1));
		caller->worth = CLAMP(caller->worth, WORTH_LEAST, row->worth);
	}
}

void section_appraise(struct section *section)
{
	double previous = WORTH_ESSENTIAL;
	for (guint i = 0; i < section->rows->len; i++) {
		struct finding *row = section->rows->pdata[i];
		// A last row that sums the rest, such as the runtime's share, is not in the
		// ranking.
		bool is_rest = i + 1 == section->rows->len && !row->path && !row->title;
		previous = row->worth = CLAMP(row_worth(section, i), WORTH_LEAST,
					      is_rest ? WORTH_ESSENTIAL : previous);
		appraise_callers(section, row);
	}
}

void section_cap_worth(struct section *section, double most)
{
	for (guint i = 0; i < section->rows->len; i++) {
		struct finding *row = section->rows->pdata[i];
		row->worth = fmin(row->worth, most / (i + 1));
	}
}

// An instruction that works on one member of an array's elements hits offsets that differ by
// multiples of the stride. The stride is the largest that a fair share of the accesses agree on.
#include "tracer/command/fields/strides.h"

#include "tracer/base/for_each.h"
#include "tracer/base/map.h"
#include "tracer/base/order.h"

// An instruction that hits fewer offsets may just serve several members.
enum { LEAST_ELEMENTS = 5, FAIR_SHARE = 4, MAX_STRIDES_TRIED = 64 };

// The offsets that one instruction was the latest to access.
struct progression {
	uint32_t first;
	uint32_t step;
	uint32_t count;
};

static uint32_t common_divisor(uint32_t a, uint32_t b)
{
	return b ? common_divisor(b, a % b) : a;
}

// Returns how many offsets it has added.
static size_t add_offsets(GArray *progressions, struct map *indexes, const GArray *fields,
			  enum access_role role)
{
	size_t added = 0;
	FOR_EACH_ELEMENT (const struct field, field, fields) {
		if (field->frames[role] == NO_ID)
			continue;
		uint64_t *index = map_insert(indexes, field->frames[role]);
		if (!*index)
			*index = g_array_append_vals(
					 progressions,
					 &(struct progression){ .first = field->offset }, 1)
					 ->len;
		struct progression *seen =
			&g_array_index(progressions, struct progression, *index - 1);
		seen->step = common_divisor(ABS((int64_t)field->offset - seen->first), seen->step);
		seen->first = MIN(seen->first, field->offset);
		seen->count++;
		added++;
	}
	return added;
}

static int longest_first(const void *left, const void *right)
{
	return ORDER(((const struct progression *)right)->count,
		     ((const struct progression *)left)->count);
}

// An array inside a structure has a step too, but does not begin within the first one.
static uint32_t stride_of(const struct progression *seen, uint32_t period)
{
	if (period)
		return common_divisor(period, seen->step);
	return seen->count >= LEAST_ELEMENTS && seen->first < seen->step ? seen->step : 0;
}

static uint32_t guess_from(const struct site_rows *rows, enum access_role first,
			   enum access_role last, size_t *ret_total)
{
	g_autoptr(GArray) progressions = g_array_new(false, false, sizeof(struct progression));
	struct map indexes = { 0 };
	for (enum access_role role = first; role <= last; role++)
		*ret_total += add_offsets(progressions, &indexes, rows->exact, role) +
			      add_offsets(progressions, &indexes, rows->distant, role);
	map_clear(&indexes);
	g_array_sort(progressions, longest_first);
	const struct progression *all = (void *)progressions->data;
	uint32_t best = 0;
	for (guint i = 0; i < MIN(progressions->len, MAX_STRIDES_TRIED); i++) {
		uint32_t stride = all[i].step ? stride_of(&all[i], rows->period) : 0;
		size_t support = 0;
		for (guint j = 0; stride > best && j < progressions->len; j++) {
			uint32_t other = all[j].step ? stride_of(&all[j], rows->period) : 0;
			support += other && other % stride == 0 ? all[j].count : 0;
		}
		if (support && support * FAIR_SHARE >= *ret_total)
			best = stride;
	}
	return best;
}

// Wide accesses, as of memcpy(), tell nothing of members, so they count only if there are no
// others.
uint32_t guess_stride(const struct site_rows *rows)
{
	size_t total = 0;
	uint32_t stride = guess_from(rows, BY_LOAD, BY_STORE, &total);
	return total ? stride : guess_from(rows, BY_WIDE_ACCESS, BY_WIDE_ACCESS, &total);
}

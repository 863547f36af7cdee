// Packs recovery records as differences from the one before, and unpacks a batch on demand.
#include "tracer/supervisor/translate/mark_store.h"

#include "tracer/base/bisect.h"

// A mark, as it differs from the one before. If `distance` is 0, a whole mark follows instead.
struct step {
	uint8_t distance;
	int8_t key_change;
	uint8_t flags;
	uint8_t borrowed : 5;
	uint8_t place : 2;
	uint8_t owes_return_address : 1;
};

enum { STEPS_PER_MARK = sizeof(struct mark) / sizeof(struct step) };

struct batch {
	uint32_t at; // Of its first mark.
	uint32_t first_step;
};

void mark_store_init(struct mark_store *store)
{
	store->batches = g_array_new(false, false, sizeof(struct batch));
	store->steps = g_array_new(false, false, sizeof(struct step));
}

void mark_store_clear(struct mark_store *store)
{
	g_array_unref(store->batches);
	g_array_unref(store->steps);
}

// Returns the end of what it wrote.
static struct step *pack(struct step *step, const struct mark *previous, const struct mark *mark)
{
	uint32_t distance = mark->at - previous->at;
	int64_t key_change = (int64_t)(mark->key - previous->key);
	if (distance && distance <= UINT8_MAX && key_change == (int8_t)key_change &&
	    mark->stack == previous->stack) {
		*step = (struct step){
			distance,	(int8_t)key_change, mark->flags,
			mark->borrowed, mark->place,	    mark->owes_return_address
		};
		return step + 1;
	}
	*step++ = (struct step){ 0 };
	memcpy(step, mark, sizeof(*mark));
	return step + STEPS_PER_MARK;
}

void mark_store_add(struct mark_store *store, GArray *marks)
{
	if (!marks->len)
		return;
	const struct mark *all = &g_array_index(marks, struct mark, 0);
	struct batch batch = { all->at, store->steps->len };
	g_array_append_val(store->batches, batch);
	g_array_set_size(store->steps, batch.first_step + marks->len * (1 + STEPS_PER_MARK));
	struct step *first = &g_array_index(store->steps, struct step, batch.first_step),
		    *end = first;
	// The first is at no distance from itself, and so is stored whole.
	for (size_t i = 0; i < marks->len; i++)
		end = pack(end, &all[i ? i - 1 : 0], &all[i]);
	g_array_set_size(store->steps, batch.first_step + (end - first));
	g_array_set_size(marks, 0);
}

GArray *mark_store_unpack(const struct mark_store *store, uint32_t offset)
{
	size_t index = LAST_UP_TO(store->batches, struct batch, at, offset);
	const struct batch *batch = &g_array_index(store->batches, struct batch, index);
	uint32_t end = index + 1 < store->batches->len ? batch[1].first_step : store->steps->len;
	GArray *marks =
		g_array_sized_new(false, false, sizeof(struct mark), end - batch->first_step);
	struct mark mark = { 0 };
	for (uint32_t i = batch->first_step; i < end; i++) {
		const struct step *step = &g_array_index(store->steps, struct step, i);
		if (step->distance) {
			mark = (struct mark){ mark.key + step->key_change,
					      mark.at + step->distance,
					      mark.stack,
					      step->flags,
					      step->borrowed,
					      step->place,
					      step->owes_return_address };
		} else {
			memcpy(&mark, step + 1, sizeof(mark));
			i += STEPS_PER_MARK;
		}
		g_array_append_val(marks, mark);
	}
	return marks;
}

// Packs recovery records as differences from the one before, and unpacks a batch on demand.
#include "tracer/supervisor/translate/recovery_store.h"

#include "tracer/base/bisect.h"

// A recovery record, as it differs from the one before. If `distance` is 0, a whole recovery record
// follows instead.
struct step {
	uint8_t distance;
	int8_t pc_change;
	uint8_t flags;
	uint8_t borrowed : 5;
	uint8_t place : 2;
	uint8_t owes_return_address : 1;
};

enum { STEPS_PER_RECOVERY = sizeof(struct recovery) / sizeof(struct step) };

struct batch {
	uint32_t at; // Of its first recovery record.
	uint32_t first_step;
	uint64_t distance_moved; // It is added to each pc.
};

void recovery_store_init(struct recovery_store *store)
{
	store->batches = g_array_new(false, false, sizeof(struct batch));
	store->steps = g_array_new(false, false, sizeof(struct step));
}

void recovery_store_clear(struct recovery_store *store)
{
	g_array_unref(store->batches);
	g_array_unref(store->steps);
}

// Returns the end of what it wrote.
static struct step *pack(struct step *step, const struct recovery *previous,
			 const struct recovery *recovery)
{
	uint32_t distance = recovery->at - previous->at;
	int64_t pc_change = (int64_t)(recovery->tagged_pc - previous->tagged_pc);
	if (distance && distance <= UINT8_MAX && pc_change == (int8_t)pc_change &&
	    recovery->stack == previous->stack) {
		*step = (struct step){ distance,	(int8_t)pc_change,
				       recovery->flags, recovery->borrowed,
				       recovery->place, recovery->owes_return_address };
		return step + 1;
	}
	*step++ = (struct step){ 0 };
	memcpy(step, recovery, sizeof(*recovery));
	return step + STEPS_PER_RECOVERY;
}

void recovery_store_add(struct recovery_store *store, GArray *recoveries)
{
	if (!recoveries->len)
		return;
	const struct recovery *all = &g_array_index(recoveries, struct recovery, 0);
	struct batch batch = { all->at, store->steps->len, 0 };
	g_array_append_val(store->batches, batch);
	g_array_set_size(store->steps,
			 batch.first_step + recoveries->len * (1 + STEPS_PER_RECOVERY));
	struct step *first = &g_array_index(store->steps, struct step, batch.first_step),
		    *end = first;
	// The first is at no distance from itself, and so is stored whole.
	for (size_t i = 0; i < recoveries->len; i++)
		end = pack(end, &all[i ? i - 1 : 0], &all[i]);
	g_array_set_size(store->steps, batch.first_step + (end - first));
	g_array_set_size(recoveries, 0);
}

void recovery_store_move(struct recovery_store *store, uint32_t batch, uint64_t distance)
{
	g_array_index(store->batches, struct batch, batch).distance_moved += distance;
}

GArray *recovery_store_unpack(const struct recovery_store *store, uint32_t offset)
{
	size_t index = LAST_UP_TO(store->batches, struct batch, at, offset);
	const struct batch *batch = &g_array_index(store->batches, struct batch, index);
	uint32_t end = index + 1 < store->batches->len ? batch[1].first_step : store->steps->len;
	GArray *recoveries =
		g_array_sized_new(false, false, sizeof(struct recovery), end - batch->first_step);
	struct recovery recovery = { 0 };
	for (uint32_t i = batch->first_step; i < end; i++) {
		const struct step *step = &g_array_index(store->steps, struct step, i);
		if (step->distance) {
			recovery = (struct recovery){ recovery.tagged_pc + step->pc_change,
						      recovery.at + step->distance,
						      recovery.stack,
						      step->flags,
						      step->borrowed,
						      step->place,
						      step->owes_return_address };
		} else {
			memcpy(&recovery, step + 1, sizeof(recovery));
			recovery.tagged_pc += batch->distance_moved;
			i += STEPS_PER_RECOVERY;
		}
		g_array_append_val(recoveries, recovery);
	}
	return recoveries;
}

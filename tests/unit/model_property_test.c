// Random call streams: the model agrees with a naive count, and keeps its books under nonsense.
#include <string.h>

#include "tests/unit/model_script.h"
#include "tracer/base/order.h"

enum { SITES = 6, SEEDS = 20 };

struct naive {
	struct block *slots; // A block at address (i + 1) * 16 is in slot i; address 0 if freed.
	struct totals sites[SITES];
	uint64_t *births; // By slot.
	const struct block *latest[THREAD_COUNT]; // Each thread's last block, while it is live.
	GArray *sizes[SITES];
	GArray *lifetimes[SITES];
	uint64_t time;
	int64_t live_bytes;
	int64_t peak_bytes;
};

static void naive_free(struct naive *naive, struct block *block)
{
	struct totals change = { .frees = 1,
				 .live_blocks = -1,
				 .live_bytes = -(int64_t)block->size };
	if (naive->latest[block->thread] == block) {
		naive->latest[block->thread] = NULL;
		change.temporaries = 1;
	}
	uint64_t lifetime = naive->time - naive->births[block - naive->slots];
	g_array_append_val(naive->lifetimes[block->site], lifetime);
	totals_add(&naive->sites[block->site], &change, 1);
	naive->live_bytes += change.live_bytes;
	block->address = 0;
}

static void naive_allocate(struct naive *naive, struct block block)
{
	int64_t size = (int64_t)block.size;
	struct totals change = {
		.allocations = 1, .bytes_allocated = size, .live_blocks = 1, .live_bytes = size
	};
	size_t slot = block.address / 16 - 1;
	naive->slots[slot] = block;
	naive->births[slot] = naive->time;
	naive->latest[block.thread] = &naive->slots[slot];
	g_array_append_val(naive->sizes[block.site], block.size);
	totals_add(&naive->sites[block.site], &change, 1);
	naive->live_bytes += size;
	if (naive->live_bytes <= naive->peak_bytes)
		return;
	naive->peak_bytes = naive->live_bytes;
	for (size_t i = 0; i < SITES; i++)
		naive->sites[i].peak_bytes = naive->sites[i].live_bytes;
}

static uint64_t below(GRand *random, int32_t limit)
{
	return (uint64_t)g_rand_int_range(random, 0, limit);
}

// Frees or resizes a random live block, or allocates in a random free slot.
static void make_valid_call(struct script *script, struct naive *naive, GRand *random,
			    int32_t slot_count, uint32_t release)
{
	script->thread = (uint32_t)below(random, THREAD_COUNT);
	// A rare leap of hours outgrows the bits that a small block has for its birth.
	naive->time = script->time += 1000 * (below(random, 100) << (below(random, 2000) ? 0 : 27));
	struct block *old = &naive->slots[below(random, slot_count)];
	struct call call = { .site = release, .pointer = old->address };
	if (old->address)
		naive_free(naive, old);
	uint64_t slot = below(random, slot_count);
	if (!naive->slots[slot].address && below(random, 3)) {
		call.site = (uint32_t)below(random, SITES);
		call.result = (slot + 1) * 16;
		call.size = below(random, 1000) << (below(random, 500) ? 0 : 26);
		naive_allocate(naive,
			       (struct block){ call.result, call.size, call.site, script->thread });
	}
	script_call(script, call);
}

static int ascending(const void *left, const void *right)
{
	return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

// Releases `values`.
static void assert_distribution(struct distribution given, GArray *values)
{
	g_array_sort(values, ascending);
	g_assert_cmpuint(given.min, ==, g_array_index(values, uint64_t, 0));
	g_assert_cmpuint(given.max, ==, g_array_index(values, uint64_t, values->len - 1));
	uint64_t median = g_array_index(values, uint64_t, (values->len - 1) / 2);
	g_assert_cmpuint(2 * given.median, <=, 3 * median);
	g_assert_cmpuint(2 * median, <=, 3 * given.median);
	g_array_unref(values);
}

static void test_against_naive_count(void)
{
	for (guint32 seed = 0; seed < SEEDS; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		// The last seeds fill the table far enough for it to forget freed blocks.
		int32_t slot_count = 4 << MIN(seed, 15);
		g_autofree struct block *slots = g_new0(struct block, slot_count);
		g_autofree uint64_t *births = g_new0(uint64_t, slot_count);
		struct naive naive = { .slots = slots, .births = births };
		struct script script = script_begin();
		for (size_t i = 0; i < SITES; i++) {
			script_site(&script, REALLOC, "resize");
			naive.sizes[i] = g_array_new(false, false, sizeof(uint64_t));
			naive.lifetimes[i] = g_array_new(false, false, sizeof(uint64_t));
		}
		uint32_t release = script_site(&script, FREE, "release");
		for (int32_t i = 0; i < 1000 + 3 * slot_count; i++)
			make_valid_call(&script, &naive, random, slot_count, release);

		const struct profile_process *process = script_profile(&script);
		g_assert_cmpint(process->totals.peak_bytes, ==, naive.peak_bytes);
		g_assert_cmpint(process->unknown_frees, ==, 0);
		g_assert_cmpuint(process->site_count, ==, SITES);
		for (size_t i = 0; i < SITES; i++) {
			const struct profile_site *site = &process->sites[i];
			naive.sites[i].growth = site->totals.growth; // It has a test of its own.
			naive.sites[i].pinned_pages = site->totals.pinned_pages; // Likewise.
			g_assert_true(
				!memcmp(&site->totals, &naive.sites[i], sizeof(struct totals)));
			assert_distribution(site->sizes, naive.sizes[i]);
			assert_distribution(site->lifetimes, naive.lifetimes[i]);
		}
		script_end(&script);
	}
}

static void observe_drop(void *context, uint32_t process G_GNUC_UNUSED,
			 const struct call *call G_GNUC_UNUSED, const struct block *block)
{
	struct amount *live = context;
	amount_add(live, (struct amount){ 1, (int64_t)block->size }, -1);
	g_assert_cmpint(live->blocks, >=, 0);
}

static void observe_call(void *context, uint32_t process, const struct call *call,
			 const struct call_effect *effect)
{
	if (effect->release == RELEASE_BLOCK)
		observe_drop(context, process, call, &effect->freed);
	if (effect->allocated)
		amount_add(context, (struct amount){ 1, (int64_t)call->size }, 1);
}

static void test_nonsense_keeps_the_books(void)
{
	for (guint32 seed = 0; seed < SEEDS; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct script script = script_begin();
		struct amount observed = { 0 };
		model_observe(script.model,
			      &(struct model_observer){ observe_call, observe_drop, &observed });
		for (uint32_t allocator = 0; allocator < ALLOCATOR_COUNT; allocator++)
			script_site(&script, allocator, "anything");
		for (int i = 0; i < 5000; i++) {
			script.thread = (uint32_t)below(random, THREAD_COUNT);
			script.time = (uint64_t)g_rand_int(random) << below(random, 33);
			script_call(&script,
				    (struct call){ .pointer = below(random, 64) - 1,
						   .result = below(random, 64) - 1,
						   .size = below(random, 24) - 1,
						   .site = (uint32_t)below(random, ALLOCATOR_COUNT),
						   .type = below(random, 2) ? CALL_OUTERMOST
									    : below(random, 4) });
		}
		const struct profile_process *process = script_profile(&script);
		g_assert_cmpint(process->totals.live_blocks, ==, observed.blocks);
		g_assert_cmpint(process->totals.live_bytes, ==, observed.bytes);
		for (size_t i = 0; i < process->site_count; i++)
			g_assert_cmpint(process->sites[i].totals.live_bytes, >=, 0);
		script_end(&script);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/model/against-naive-count", test_against_naive_count);
	g_test_add_func("/model/nonsense-keeps-the-books", test_nonsense_keeps_the_books);
	return g_test_run();
}

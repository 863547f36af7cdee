// The translator's books: the recovery records of emitted code, and the original bytes that it has
// read.
#include <sys/mman.h>

#include "tracer/supervisor/translate/cache.h"
#include "tracer/supervisor/translate/region.h"

enum { RECOVERY_COUNT = 5000 };

static void check_recovery(struct cache *cache, uint32_t offset, const struct recovery *expected)
{
	g_autoptr(GArray) recoveries = cache_recoveries_around(cache, offset);
	struct recovery found = recovery_at(recoveries, offset);
	g_assert_cmpmem(&found, sizeof(found), expected, sizeof(*expected));
}

// Steps both small enough to be packed and too large. Returns the recovery record of the last
// instructions.
static struct recovery emit_random_code(struct output *out)
{
	int reach = g_test_rand_bit() ? 130 : 1 << 20;
	record_boundary(out, out->state.tagged_pc + g_test_rand_int_range(-reach, reach));
	record_flags(out, g_test_rand_int_range(0, 256) & ~RECOVERY_VERBATIM, 0);
	if (g_test_rand_int_range(0, 4) == 0)
		record_stack(out, g_test_rand_int_range(-200, 200));
	if (g_test_rand_bit())
		borrow_register(out, g_test_rand_int_range(0, GPR_COUNT),
				g_test_rand_int_range(IN_R10, ON_STACK + 1));
	record_owed_return_address(out, g_test_rand_bit());
	for (int i = g_test_rand_int_range(1, 300); i > 0; i--)
		emit_return(&out->code);
	return out->state;
}

// No unit is translated here, as none is before a patch's code first runs.
static void test_recoveries_outside_units(void)
{
	struct cache *cache =
		cache_create(memfd_create("cache", MFD_ALLOW_SEALING), GIB, FIRST_CACHE_SIZE);
	g_autofree struct recovery *recoveries = g_new(struct recovery, RECOVERY_COUNT);
	for (int i = 0; i < RECOVERY_COUNT; i++) {
		recoveries[i] = emit_random_code(&cache->out);
		if (g_test_rand_int_range(0, 50) == 0)
			check_recovery(cache, output_offset(&cache->out) - 1, &recoveries[i]);
	}
	for (int i = 0; i < RECOVERY_COUNT; i++)
		check_recovery(cache, recoveries[i].at, &recoveries[i]);
	cache_unref(cache);
}

static size_t read_if_alive(void *is_alive, G_GNUC_UNUSED uint64_t address, void *buffer,
			    size_t size)
{
	memset(buffer, 0, size);
	return *(bool *)is_alive ? size : 0;
}

// Forked processes share a region, and one may die with its request unanswered.
static void test_read_after_a_relative_died(void)
{
	struct region *region = region_create(0, GIB, 2 * GIB, false);
	struct code_reader dead = { read_if_alive, &(bool){ false } };
	struct code_reader alive = { read_if_alive, &(bool){ true } };
	g_assert_cmpuint(region_chunk(region, GIB, &dead)->size, ==, 0);
	g_assert_cmpuint(region_chunk(region, GIB, &alive)->size, >=, CODE_CHUNK_SIZE);
	region_unref(region);
}

// The third is the page for uprobes with 5-level paging, and the fourth is in the vsyscall page.
static void test_every_code_address_survives_its_tag(void)
{
	static const uint64_t pcs[] = { 0x401000, 0x7fffffffe000, 0xffffffffffe000,
					0xffffffffff600400, UINT64_MAX };
	for (size_t i = 0; i < G_N_ELEMENTS(pcs); i++)
		g_assert_cmphex(pc_of(tag_pc(pcs[i], CONTEXT_PROGRAM)), ==, pcs[i]);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/translate/marks-outside-units", test_recoveries_outside_units);
	g_test_add_func("/translate/read-after-a-relative-died", test_read_after_a_relative_died);
	g_test_add_func("/translate/code-addresses", test_every_code_address_survives_its_tag);
	return g_test_run();
}

// The maps, sets of ranges, safe text and units.
#include "tracer/base/address_map.h"
#include "tracer/base/map.h"
#include "tracer/base/ranges.h"
#include "tracer/base/text.h"
#include "tracer/base/units.h"

enum { KEY_COUNT = 3000, FLAG = 1 };

static void assert_map_equals(const struct map *map, const uint64_t *expected)
{
	size_t count = 0;
	for (uint64_t i = 0; i < KEY_COUNT; i++) {
		const uint64_t *value = map_find(map, i * 4096);
		g_assert_cmpuint(value ? *value : 0, ==, expected[i]);
		count += value != NULL;
	}
	g_assert_cmpuint(map->count, ==, count);
	for (struct map_cursor entry = { 0 }; map_next(map, &entry); count--)
		g_assert_cmpuint(entry.value, ==, expected[entry.key / 4096]);
	g_assert_cmpuint(count, ==, 0);
}

static void test_map_against_an_array(void)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct map map = { 0 };
	uint64_t expected[KEY_COUNT] = { 0 };
	for (int round = 0; round < 100; round++) {
		for (int step = 0; step < 2000; step++) {
			uint64_t i = (uint64_t)g_rand_int_range(random, 0, KEY_COUNT);
			if (g_rand_int_range(random, 0, 3)) {
				*map_insert(&map, i * 4096) = expected[i] =
					g_rand_int(random) + 1ULL;
			} else {
				g_assert_cmpint(map_remove(&map, i * 4096), ==, expected[i] != 0);
				expected[i] = 0;
			}
		}
		assert_map_equals(&map, expected);
		map_remove_flagged(&map, FLAG);
		for (size_t i = 0; i < KEY_COUNT; i++)
			expected[i] = expected[i] & FLAG ? 0 : expected[i];
		assert_map_equals(&map, expected);
	}
	map_clear(&map);
}

// Large enough for growth to give the old table back in steps.
static void test_a_large_map(void)
{
	enum { COUNT = 1 << 20 };
	struct map map = { 0 };
	for (uint64_t key = 0; key < COUNT; key++)
		*map_insert(&map, key) = key % 2 ? FLAG : 0;
	for (uint64_t key = 1; key < COUNT; key += 4)
		g_assert_true(map_remove(&map, key));
	size_t visited = 0;
	for (struct map_cursor entry = { 0 }; map_next(&map, &entry); visited += entry.value)
		g_assert_cmpuint(entry.value, ==, entry.key % 4 == 3);
	g_assert_cmpuint(visited, ==, COUNT / 4);
	map_clear(&map);
}

// The addresses fill some runs, leave others sparse, and are not all aligned.
static uint64_t address_number(uint64_t i)
{
	return i < KEY_COUNT / 2 ? i * 8
				 : UINT64_MAX - (i - KEY_COUNT / 2) * (i % 2 ? 1 : 336) * 2 - i % 2;
}

static void assert_address_map_equals(const struct address_map *map, const uint64_t *expected)
{
	size_t count = 0, flagged = 0;
	for (uint64_t i = 0; i < KEY_COUNT; i++) {
		const uint64_t *value = address_map_find(map, address_number(i));
		g_assert_cmpuint(value ? *value : 0, ==, expected[i]);
		count += expected[i] != 0;
		flagged += (expected[i] & FLAG) != 0;
	}
	g_assert_cmpuint(map->count, ==, count);
	for (struct map_cursor entry = { 0 }; address_map_next(map, FLAG, &entry); flagged--)
		g_assert_cmpuint(*address_map_find(map, entry.key), ==, entry.value | FLAG);
	g_assert_cmpuint(flagged, ==, 0);
}

static void test_address_map_against_an_array(void)
{
	uint64_t expected[KEY_COUNT] = { 0 };
	struct address_map map = { 0 };
	for (int round = 0; round < 40; round++) {
		for (int step = 0; step < 4 * KEY_COUNT; step++) {
			uint64_t i = (uint64_t)g_test_rand_int_range(0, KEY_COUNT);
			if (!expected[i]) {
				*address_map_add(&map, address_number(i)) = expected[i] =
					(uint64_t)g_test_rand_int_range(1, INT32_MAX) |
					(g_test_rand_bit() ? FLAG : 0);
			} else if (g_test_rand_int_range(0, 8) < round % 8) {
				address_map_remove(&map, address_number(i));
				expected[i] = 0;
			}
		}
		assert_address_map_equals(&map, expected);
		uint64_t mask = round % 5 ? FLAG : UINT64_MAX;
		address_map_remove_flagged(&map, mask);
		for (size_t i = 0; i < KEY_COUNT; i++)
			expected[i] = expected[i] & mask ? 0 : expected[i];
		assert_address_map_equals(&map, expected);
		g_assert_cmpuint(map.runs.count, <=, map.count);
	}
	address_map_clear(&map);
}

static void test_safe_text(void)
{
	static const char *const cases[][2] = {
		{ "plain é 漢", "plain é 漢" },
		{ "\033[2J\n", "\\x1b[2J\\x0a" },
		{ "\xff\xc3", "\\xff\\xc3" },
		{ "\xc2\x9b", "\\xc2\\x9b" },
		{ "a\xe2\x80\xa8", "a\\xe2\\x80\\xa8" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *safe = text_safe(cases[i][0]);
		g_assert_cmpstr(safe, ==, cases[i][1]);
	}
}

#define assert_shows(quantity_value, expected)             \
	do {                                               \
		struct quantity shown = quantity_value;    \
		g_assert_cmpstr(shown.text, ==, expected); \
	} while (0)

static void test_units(void)
{
	assert_shows(units_size(1023), "1023 B");
	assert_shows(units_size(1536), "1.50 KiB");
	assert_shows(units_size(1048575), "1.00 MiB");
	assert_shows(units_size(-12900000), "-12.3 MiB");
	assert_shows(units_size(INT64_MIN), "-8.00 EiB");
	assert_shows(units_count(-123456), "-123,456");
	assert_shows(units_count(1000), "1,000");
	assert_shows(units_duration(12000000), "12.0 ms");
	assert_shows(units_duration(200000000000), "3 min 20 s");
}

static void test_ranges_against_a_bitmap(void)
{
	g_autoptr(GArray) set = ranges_new();
	uint64_t expected = 0;
	for (int step = 0; step < 5000; step++) {
		uint64_t start = g_test_rand_int_range(0, 56), size = g_test_rand_int_range(0, 8);
		struct range range = { start, start + size };
		uint64_t bits = ((UINT64_C(1) << size) - 1) << start, actual = 0;
		g_assert_cmpint(ranges_overlap(set, range), ==, (expected & bits) != 0);
		bool inserts = g_test_rand_bit();
		(inserts ? ranges_insert : ranges_remove)(set, range);
		expected = inserts ? expected | bits : expected & ~bits;
		for (uint64_t address = 0; address < 64; address++)
			actual |= (uint64_t)ranges_contain(set, address) << address;
		g_assert_cmphex(actual, ==, expected);
		g_assert_cmpuint(set->len, ==, __builtin_popcountll(expected & ~(expected << 1)));
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/base/map-against-an-array", test_map_against_an_array);
	g_test_add_func("/base/large-map", test_a_large_map);
	g_test_add_func("/base/address-map", test_address_map_against_an_array);
	g_test_add_func("/base/ranges", test_ranges_against_a_bitmap);
	g_test_add_func("/base/safe-text", test_safe_text);
	g_test_add_func("/base/units", test_units);
	return g_test_run();
}

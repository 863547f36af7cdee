// Parses the numbers, times, sizes and lists that options take.
#include "tracer/command/option_values.h"

#include <math.h>
#include <string.h>

#include "tracer/base/error.h"

struct unit_suffix {
	const char *suffix; // NULL ends a list.
	double factor;
};

bool parse_integer(const char *text, int min, int max, int *ret, GError **error)
{
	gint64 value;
	if (!g_ascii_string_to_signed(text, 10, min, max, &value, NULL))
		return fail(error, "'%s' is not a whole number from %d to %d", text, min, max);
	*ret = (int)value;
	return true;
}

// Parses a plain decimal number and a unit. The result leaves room to be added to a clock.
static bool parse_quantity(const char *text, const struct unit_suffix *units, uint64_t *ret)
{
	size_t length = strspn(text, "0123456789.");
	g_autofree char *digits = g_strndup(text, length);
	char *end;
	double value = g_ascii_strtod(digits, &end);
	if (end == digits || *end)
		return false;
	for (const struct unit_suffix *unit = units; unit->suffix; unit++) {
		if (g_ascii_strcasecmp(text + length, unit->suffix) == 0 &&
		    value * unit->factor < 0x1p62) {
			*ret = llround(value * unit->factor);
			return true;
		}
	}
	return false;
}

bool parse_time(const char *text, uint64_t *ret, GError **error)
{
	static const struct unit_suffix units[] = {
		{ "", 1e9 }, { "ms", 1e6 }, { "s", 1e9 }, { "m", 60e9 }, { "h", 3600e9 }, { 0 },
	};
	if (!parse_quantity(text, units, ret))
		return fail(error, "'%s' is not a time such as 500ms, 2.5s, 10m or 1h", text);
	return *ret >= 1000000 || fail(error, "'%s' is less than 1ms", text);
}

bool parse_size(const char *text, uint64_t *ret, GError **error)
{
	static const struct unit_suffix units[] = {
		{ "", 1 },	   { "B", 1 },	      { "k", 0x1p10 },
		{ "KiB", 0x1p10 }, { "M", 0x1p20 },   { "MiB", 0x1p20 },
		{ "G", 0x1p30 },   { "GiB", 0x1p30 }, { 0 },
	};
	return parse_quantity(text, units, ret) ||
	       fail(error, "'%s' is not a size such as 4096, 64k or 1M", text);
}

bool parse_allocator(char *text, struct custom_allocator *ret, GError **error)
{
	static const struct {
		const char *prefix;
		enum allocator_kind kind;
	} kinds[] = {
		{ "malloc=", KIND_MALLOC },
		{ "calloc=", KIND_CALLOC },
		{ "realloc=", KIND_REALLOC },
		{ "free=", KIND_FREE },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		size_t length = strlen(kinds[i].prefix);
		if (strncmp(text, kinds[i].prefix, length) == 0 && text[length]) {
			*ret = (struct custom_allocator){ kinds[i].kind, text + length };
			return true;
		}
	}
	return fail(error, "'%s' is not KIND=NAME, with KIND malloc, calloc, realloc or free",
		    text);
}

static bool parse_condition(const char *text, struct fail_on *fail_on, GError **error)
{
	if (g_str_has_prefix(text, "peak=")) {
		uint64_t limit = 0;
		if (!parse_size(text + strlen("peak="), &limit, error))
			return false;
		if (!fail_on->chosen[FAIL_ON_PEAK] || limit < fail_on->peak_limit)
			fail_on->peak_limit = limit;
		return fail_on->chosen[FAIL_ON_PEAK] = true;
	}
	for (enum failure failure = 0; failure < FAILURE_COUNT; failure++) {
		if (failure != FAIL_ON_PEAK && strcmp(text, failure_name(failure)) == 0) {
			fail_on->chosen[failure] = true;
			return true;
		}
	}
	return fail(error, "'%s' is not one of leak, new-leak, misuse, growth and peak=SIZE", text);
}

bool parse_fail_on(const char *text, struct fail_on *fail_on, GError **error)
{
	g_auto(GStrv) conditions = g_strsplit(text, ",", 0);
	for (char **condition = conditions; *condition; condition++) {
		if (!parse_condition(g_strstrip(*condition), fail_on, error))
			return false;
	}
	return true;
}

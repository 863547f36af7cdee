// Writes counts, sizes and times as people read them.
#include "tracer/base/units.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>

// Three significant digits.
static struct quantity scaled(double value, const char *unit)
{
	const char *format = "%.0f";
	if (fabs(value) < 99.95)
		format = fabs(value) < 9.995 ? "%.2f" : "%.1f";
	struct quantity result;
	g_ascii_formatd(result.text, sizeof(result.text), format, value);
	g_strlcat(result.text, unit, sizeof(result.text));
	return result;
}

struct quantity units_size(int64_t bytes)
{
	static const char *const units[] = { " KiB", " MiB", " GiB", " TiB", " PiB", " EiB" };
	if (bytes > -1024 && bytes < 1024) {
		struct quantity result;
		g_snprintf(result.text, sizeof(result.text), "%" PRId64 " B", bytes);
		return result;
	}
	double value = (double)bytes / 1024;
	size_t unit = 0;
	for (; fabs(value) >= 1023.5; unit++)
		value /= 1024;
	return scaled(value, units[unit]);
}

struct quantity units_count(int64_t count)
{
	char digits[24];
	int length = g_snprintf(digits, sizeof(digits), "%" PRId64, count);
	struct quantity result = { 0 };
	char *out = result.text;
	for (int i = 0; i < length; i++) {
		if (i > 0 && digits[i - 1] != '-' && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return result;
}

struct quantity units_duration(uint64_t nanoseconds)
{
	uint64_t seconds = nanoseconds / 1000000000;
	if (nanoseconds < 100000)
		return scaled((double)nanoseconds / 1e3, " µs");
	if (seconds < 1)
		return scaled((double)nanoseconds / 1e6, " ms");
	if (seconds < 120)
		return scaled((double)nanoseconds / 1e9, " s");
	struct quantity result;
	if (seconds < 3600)
		g_snprintf(result.text, sizeof(result.text), "%" PRIu64 " min %" PRIu64 " s",
			   seconds / 60, seconds % 60);
	else
		g_snprintf(result.text, sizeof(result.text), "%" PRIu64 " h %" PRIu64 " min",
			   seconds / 3600, seconds / 60 % 60);
	return result;
}

struct quantity signal_name(int signal)
{
	struct quantity result;
	const char *name = sigabbrev_np(signal);
	if (name)
		g_snprintf(result.text, sizeof(result.text), "SIG%s", name);
	else
		g_snprintf(result.text, sizeof(result.text), "signal %d", signal);
	return result;
}

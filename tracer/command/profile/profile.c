// A profile's storage, and arithmetic on its values.
#include "tracer/command/profile/profile.h"

struct profile *profile_new(struct catalog *catalog)
{
	struct profile *profile = g_new(struct profile, 1);
	*profile = (struct profile){ .catalog = catalog,
				     .trace.host = "",
				     .storage = g_ptr_array_new_with_free_func(g_free) };
	return profile;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	g_ptr_array_unref(profile->storage);
	g_free(profile);
}

void *profile_alloc(struct profile *profile, size_t count, size_t size)
{
	void *memory = g_malloc0_n(MAX(count, 1), size);
	g_ptr_array_add(profile->storage, memory);
	return memory;
}

void value_add(int64_t *sum, int64_t term, int sign)
{
	*sum = (int64_t)((uint64_t)*sum + (uint64_t)term * (uint64_t)sign);
}

void amount_add(struct amount *sum, struct amount term, int sign)
{
	value_add(&sum->blocks, term.blocks, sign);
	value_add(&sum->bytes, term.bytes, sign);
}

void leaks_add(struct leaks *sum, const struct leaks *term, int sign)
{
	for (int kind = 0; kind < LEAK_KIND_COUNT; kind++)
		amount_add(&sum->kinds[kind], term->kinds[kind], sign);
	amount_add(&sum->suppressed, term->suppressed, sign);
}

struct amount leaks_lost(const struct leaks *leaks)
{
	struct amount lost = leaks->kinds[LEAK_LOST];
	amount_add(&lost, leaks->kinds[LEAK_INDIRECT], 1);
	return lost;
}

bool process_has_accesses(const struct profile_process *process)
{
	return process->mode == MODE_WATCH && !process->uncounted;
}

bool process_lacks_check(const struct profile_process *process)
{
	return process->end.kind != END_EXEC && (process->blind || !process->checked);
}

bool process_counts_are_final(const struct profile_process *process)
{
	return !process_lacks_check(process);
}

const char *leak_kind_name(enum leak_kind kind)
{
	static const char *const names[] = { [LEAK_LOST] = "lost",
					     [LEAK_INDIRECT] = "indirect",
					     [LEAK_POSSIBLE] = "possible",
					     [LEAK_REACHABLE] = "reachable" };
	return names[kind];
}

const char *misuse_kind_name(enum misuse_kind kind)
{
	static const char *const names[] = { [MISUSE_DOUBLE_FREE] = "double-free",
					     [MISUSE_INTERIOR_FREE] = "interior-free",
					     [MISUSE_MISMATCHED_FREE] = "mismatched-free",
					     [MISUSE_USE_AFTER_FREE] = "use-after-free",
					     [MISUSE_OVERFLOW] = "overflow",
					     [MISUSE_UNDERFLOW] = "underflow" };
	return names[kind];
}

const char *trace_mode_name(enum trace_mode mode)
{
	static const char *const names[] = { [MODE_WATCH] = "watch",
					     [MODE_BREAKPOINT_ONLY] = "breakpoint-only",
					     [MODE_NO_AGENT] = "no-agent",
					     [MODE_CHECK_ACCESSES] = "check-accesses" };
	return names[mode];
}

const char *process_origin_name(enum process_origin origin)
{
	static const char *const names[] = {
		[ORIGIN_EXEC] = "exec", [ORIGIN_FORK] = "fork", [ORIGIN_ATTACH] = "attach"
	};
	return names[origin];
}

bool process_can_show_growth(const struct profile_process *process)
{
	enum { SHORTEST_RUN = 1000 * 1000 * 1000 };
	bool has_ended = process->end.kind != END_RUNNING && process->end.kind != END_DETACHED;
	return !has_ended || process->end.time - process->start_time >= SHORTEST_RUN;
}

int64_t process_growth(const struct profile_process *process)
{
	int64_t growth = 0;
	for (size_t i = 0; i < process->site_count; i++) {
		const struct profile_site *site = &process->sites[i];
		if (site->leaks.suppressed.bytes <= site->totals.live_bytes / 2)
			value_add(&growth, site->totals.growth, 1);
	}
	return growth;
}

// Orders processes by what is wrong with them, and then by how much they allocate.
#include "tracer/command/findings/process_order.h"

#include "tracer/base/order.h"
#include "tracer/command/findings/library_code.h"
#include "tracer/command/findings/report_verdict.h"

// One that called exec is most likely a shell or a wrapper, so it must allocate far more to count.
static uint64_t usage_weight(const struct profile_process *process)
{
	uint64_t bytes = magnitude(process->totals.bytes_allocated);
	return process->end.kind == END_EXEC ? bytes / (1 << 16) + 1 : bytes + 2;
}

struct ranked_process {
	const struct profile_process *process;
	enum process_urgency urgency;
	uint64_t weight;
};

static int most_urgent_first(const void *left, const void *right)
{
	const struct ranked_process *a = left, *b = right;
	if (a->urgency != b->urgency)
		return ORDER(b->urgency, a->urgency);
	return a->weight != b->weight ? ORDER(b->weight, a->weight) : ORDER(a->process, b->process);
}

GPtrArray *rank_processes(const struct profile *profile)
{
	g_autoptr(GArray) ranked = g_array_new(false, false, sizeof(struct ranked_process));
	for (size_t i = 0; i < profile->process_count; i++) {
		const struct profile_process *process = &profile->processes[i];
		struct ranked_process entry = { process, process_urgency(profile, process),
						usage_weight(process) };
		if (entry.urgency != URGENCY_NONE)
			entry.weight = leaks_weight(&process->leaks);
		g_array_append_val(ranked, entry);
	}
	g_array_sort(ranked, most_urgent_first);
	GPtrArray *processes = g_ptr_array_sized_new(ranked->len);
	for (guint i = 0; i < ranked->len; i++)
		g_ptr_array_add(processes,
				(void *)g_array_index(ranked, struct ranked_process, i).process);
	return processes;
}

const struct profile_process *launched_process(const struct profile *profile)
{
	const struct profile_process *last = &profile->processes[0];
	for (size_t i = 1; i < profile->process_count && last->end.kind == END_EXEC; i++) {
		if (profile->processes[i].pid == last->pid)
			last = &profile->processes[i];
	}
	return last;
}

// When a program of the system, such as ctest or make, runs the user's own, those are the subject.
const struct profile_process *main_process(const struct profile *profile)
{
	bool prefers_own = process_is_installed(profile, launched_process(profile));
	const struct profile_process *best = &profile->processes[0];
	bool best_is_preferred = false;
	for (size_t i = 0; i < profile->process_count; i++) {
		const struct profile_process *process = &profile->processes[i];
		bool preferred = prefers_own && process->end.kind != END_EXEC &&
				 process->site_count && !process_is_installed(profile, process);
		if (preferred == best_is_preferred ? usage_weight(process) > usage_weight(best)
						   : preferred) {
			best = process;
			best_is_preferred = preferred;
		}
	}
	return best;
}

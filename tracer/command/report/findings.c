// Misuse and leaks, each with its threads and full stacks.
#include "tracer/command/report/ranking.h"
#include "tracer/command/report/sections.h"
#include "tracer/command/report/stack_text.h"

enum { FINDING_ROWS = 5, SHORT_FINDING_ROWS = 3, THREADS_NAMED = 3, THREAD_NAME_WIDTH = 64 };

static void print_allocator(struct printer *printer, uint32_t allocator)
{
	print_untrusted(printer, STYLE_PLAIN, catalog_allocator(printer->catalog, allocator)->name,
			REPORT_WIDTH);
}

static void print_thread(struct printer *printer, const char *name, pid_t tid)
{
	print_untrusted(printer, STYLE_PLAIN, name, THREAD_NAME_WIDTH);
	print(printer, STYLE_PLAIN, " (%d)", tid);
}

static void print_call(struct printer *printer, const char *role, const struct site_info *site)
{
	print(printer, STYLE_PLAIN, "     %s ", role);
	print_allocator(printer, site->allocator);
	end_line(printer);
	print_stack(printer, site->frames, site->depth, site->truncated && site->depth > 1);
}

static void print_misuse(struct printer *printer, const struct misuse *misuse)
{
	static const char *const titles[] = {
		[MISUSE_DOUBLE_FREE] = "Double free",
		[MISUSE_INTERIOR_FREE] = "Invalid free",
		[MISUSE_MISMATCHED_FREE] = "Mismatched free",
	};
	print(printer, STYLE_BAD, "%s", titles[misuse->kind]);
	if (misuse->kind == MISUSE_INTERIOR_FREE)
		print(printer, STYLE_PLAIN, " of a pointer %s inside a block",
		      units_size((int64_t)(misuse->pointer - misuse->block_address)).text);
	else
		print(printer, STYLE_PLAIN, " of a block");
	if (misuse->block_size)
		print(printer, STYLE_PLAIN, " of %s", units_size((int64_t)misuse->block_size).text);
	if (misuse->count > 1)
		print(printer, STYLE_PLAIN, ", %s times", units_count(misuse->count).text);
	print(printer, STYLE_PLAIN, ", in thread ");
	print_thread(printer, misuse->thread->name, misuse->thread->tid);
	if (misuse->fatal)
		print(printer, STYLE_PLAIN, "; the process died in this call");
	end_line(printer);
	print_call(printer, misuse->first_free ? "freed again by" : "freed by", misuse->call);
	if (misuse->first_free)
		print_call(printer, "first freed by", misuse->first_free);
	print_call(printer, "allocated by", misuse->allocation);
}

static uint64_t misuse_weight(const void *item)
{
	const struct misuse *misuse = item;
	return misuse->fatal ? UINT64_MAX : magnitude(misuse->count);
}

void print_misuses(struct printer *printer, const struct profile_process *process)
{
	size_t total;
	g_autoptr(GPtrArray) ranked =
		rank_items(process->misuses, process->misuse_count, sizeof(*process->misuses),
			   misuse_weight, printer_rows(printer, FINDING_ROWS), &total);
	begin_section(printer, "Misuse");
	for (guint i = 0; i < ranked->len; i++) {
		begin_row(printer);
		print(printer, STYLE_PLAIN, "%u. ", i + 1);
		print_misuse(printer, ranked->pdata[i]);
	}
	print_omitted(printer, total - ranked->len);
}

// Empty blocks leak too.
static uint64_t amount_weight(struct amount amount)
{
	return MAX(magnitude(amount.bytes), amount.blocks != 0);
}

static uint64_t thread_weight(const void *item)
{
	return amount_weight(((const struct profile_thread *)item)->leaked);
}

static void print_leaking_threads(struct printer *printer, const struct profile_site *site)
{
	size_t total;
	g_autoptr(GPtrArray) ranked =
		rank_items(site->threads, site->thread_count, sizeof(*site->threads), thread_weight,
			   THREADS_NAMED, &total);
	for (guint i = 0; i < ranked->len; i++) {
		const struct profile_thread *thread = ranked->pdata[i];
		const char *opening = total == 1 ? " in thread " : " in threads ";
		print(printer, STYLE_PLAIN, "%s", i ? ", " : opening);
		print_thread(printer, thread->name, thread->tid);
	}
	if (total > ranked->len)
		print(printer, STYLE_PLAIN, " and %zu more", total - ranked->len);
}

void print_leak_kinds(struct printer *printer, const struct leaks *leaks)
{
	static const char *const phrases[] = { [LEAK_LOST] = "lost",
					       [LEAK_INDIRECT] = "indirectly lost",
					       [LEAK_POSSIBLE] = "possibly lost" };
	const char *separator = "";
	for (enum leak_kind kind = 0; kind < LEAK_REACHABLE; kind++) {
		struct amount amount = leaks->kinds[kind];
		if (!amount_weight(amount))
			continue;
		enum style style = kind == LEAK_POSSIBLE ? STYLE_WARNING : STYLE_BAD;
		print(printer, STYLE_PLAIN, "%s", separator);
		print(printer, amount.bytes < 0 ? STYLE_GOOD : style, "%s %s",
		      show_size(printer, amount.bytes).text, phrases[kind]);
		print(printer, STYLE_PLAIN, " in %s",
		      show_counted(printer, amount.blocks, "block").text);
		separator = ", ";
	}
}

// What is certainly lost comes before what only may be.
uint64_t leaks_weight(const struct leaks *leaks)
{
	uint64_t certain =
		amount_weight(leaks->kinds[LEAK_LOST]) + amount_weight(leaks->kinds[LEAK_INDIRECT]);
	return certain ? certain | UINT64_C(1) << 63 : amount_weight(leaks->kinds[LEAK_POSSIBLE]);
}

static uint64_t site_weight(const void *item)
{
	return leaks_weight(&((const struct profile_site *)item)->leaks);
}

void print_leaks(struct printer *printer, const struct profile_process *process)
{
	if (!process->checked)
		return;
	bool brief = printer->one_of_many || !amount_weight(leaks_lost(&process->leaks));
	size_t total;
	g_autoptr(GPtrArray) ranked = rank_items(
		process->sites, process->site_count, sizeof(*process->sites), site_weight,
		printer_rows(printer, brief ? SHORT_FINDING_ROWS : FINDING_ROWS), &total);
	begin_section(printer, "Leaks");
	for (guint i = 0; i < ranked->len; i++) {
		const struct profile_site *site = ranked->pdata[i];
		begin_row(printer);
		print(printer, STYLE_PLAIN, "%u. ", i + 1);
		print_leak_kinds(printer, &site->leaks);
		print(printer, STYLE_PLAIN, ", from ");
		print_allocator(printer, site->allocator);
		print_leaking_threads(printer, site);
		end_line(printer);
		print_stack(printer, site->frames, site->depth, site->truncated);
	}
	print_omitted(printer, total - ranked->len);
}

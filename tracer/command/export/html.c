// Puts the page's skeleton, style, data and scripts together into one file.
#include "tracer/command/export/html.h"

#include <string.h>

#include "tracer/command/export/embed.h"
#include "tracer/command/export/html_data.h"

EMBED_TEXT(page_skeleton, "tracer/command/export/page/page.html");
EMBED_TEXT(page_style, "tracer/command/export/page/page.css");
EMBED_TEXT(page_dom, "tracer/command/export/page/dom.js");
EMBED_TEXT(page_choices, "tracer/command/export/page/choices.js");
EMBED_TEXT(page_units, "tracer/command/export/page/units.js");
EMBED_TEXT(page_profile, "tracer/command/export/page/profile.js");
EMBED_TEXT(page_table, "tracer/command/export/page/table.js");
EMBED_TEXT(page_stacks, "tracer/command/export/page/stacks.js");
EMBED_TEXT(page_summary, "tracer/command/export/page/summary.js");
EMBED_TEXT(page_rss, "tracer/command/export/page/rss.js");
EMBED_TEXT(page_timeline, "tracer/command/export/page/timeline.js");
EMBED_TEXT(page_findings, "tracer/command/export/page/findings.js");
EMBED_TEXT(page_call_tree, "tracer/command/export/page/call_tree.js");
EMBED_TEXT(page_flame, "tracer/command/export/page/flame.js");
EMBED_TEXT(page_heat, "tracer/command/export/page/heat.js");
EMBED_TEXT(page_heat_times, "tracer/command/export/page/heat_times.js");
EMBED_TEXT(page_holders, "tracer/command/export/page/holders.js");
EMBED_TEXT(page_main, "tracer/command/export/page/main.js");

// Each script needs only those before it.
static const char *const scripts[] = {
	page_choices, page_dom,	       page_units,    page_profile,  page_table,     page_stacks,
	page_summary, page_rss,	       page_timeline, page_findings, page_call_tree, page_flame,
	page_heat,    page_heat_times, page_holders,  page_main,
};

// Copies the skeleton up to the next `marker`, and returns what follows that.
static const char *copy_until(const char *skeleton, const char *marker, FILE *out)
{
	const char *found = strstr(skeleton, marker);
	fwrite(skeleton, 1, found - skeleton, out);
	return found + strlen(marker);
}

void export_html(const struct profile *profile, FILE *out)
{
	const char *rest = copy_until(page_skeleton, "/* style */", out);
	fputs(page_style, out);
	rest = copy_until(rest, "/* data */", out);
	html_write_data(profile, out);
	rest = copy_until(rest, "/* scripts */", out);
	for (size_t i = 0; i < G_N_ELEMENTS(scripts); i++)
		fputs(scripts[i], out);
	fputs(rest, out);
}

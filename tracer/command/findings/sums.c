// Groups sites by their next place, first to make the rows and then to make each row's callers.
//
// Every site has a walk along its stack. A row's path grows while the walks of all its sites agree,
// and where they part, each way is one caller.
#include "tracer/command/findings/sums.h"

#include "tracer/base/for_each.h"
#include "tracer/base/map.h"
#include "tracer/command/findings/ranking.h"
#include "tracer/command/heap/runtime.h"

enum {
	PATH_PLACES = 8, // --top may raise it.
	CALLER_ROWS = 3,
	MOST_CALLER_ROWS = 10,
};

struct member {
	const struct profile_site *site;
	struct blame_walk walk;
	uint64_t weight;
	struct member *next; // In its group.
};

// This holds the sites whose walks have come to places that read alike.
struct group {
	struct profile_site sum;
	uint64_t weight;
	struct member *heaviest; // It is the first of the list.
};

struct site_info stack_of_site(const struct profile_site *site)
{
	return (struct site_info){ .allocator = site->allocator,
				   .frames = site->frames,
				   .depth = site->depth,
				   .truncated = site->truncated };
}

bool site_is_noise(const struct finder *finder, const struct profile_site *site)
{
	struct site_info stack = stack_of_site(site);
	return magnitude(site->totals.bytes_allocated) < NOTABLE_BYTES &&
	       runtime_site_role(finder->runtime_sites, &stack) != ROLE_ORDINARY;
}

static uint64_t weigh(const struct site_ranking *ranking, const struct profile_site *site)
{
	return ranking->weigh ? ranking->weigh(site)
			      : magnitude(metric_value(ranking->metric, site));
}

static void join(struct group *group, struct member *member)
{
	const struct profile_site *site = member->site;
	group->sum.watched |= !group->heaviest;
	site_add(&group->sum, site, 1);
	struct member **link = &group->heaviest;
	if (*link && member->weight <= (*link)->weight) {
		link = &(*link)->next;
	} else {
		group->sum.allocator = site->allocator;
		group->sum.frames = site->frames;
		group->sum.depth = site->depth;
		group->sum.truncated = site->truncated;
	}
	member->next = *link;
	*link = member;
}

// Takes the list apart, and returns a struct group for each label that its walks are at.
static GArray *group_members(const struct site_ranking *ranking, struct member *list)
{
	GArray *groups = g_array_new(false, true, sizeof(struct group));
	AUTO_MAP(indexes);
	for (struct member *member = list, *next; member; member = next) {
		next = member->next;
		uint32_t label = member->walk.label ? member->walk.label->id : 0;
		join(map_element(&indexes, label, groups, &(struct group){ 0 }), member);
	}
	FOR_EACH_ELEMENT (struct group, group, groups)
		group->weight = weigh(ranking, &group->sum);
	return groups;
}

static uint64_t group_weight(const void *group)
{
	return ((const struct group *)group)->weight;
}

static void append_place(const struct section *section, struct finding *row,
			 const struct blame_walk *walk)
{
	struct finder *finder = section->finder;
	const struct catalog *catalog = finder->profile->catalog;
	uint32_t module = catalog_frame(catalog, walk->at.frame)->module;
	if (!row->path->len && !row->is_caller && !walk->label->named && module != NO_ID)
		add_once(finder->nameless_modules, catalog_module_name(catalog, module));
	if (walk->library.folded && section->kind->layout == LAYOUT_LIST) {
		struct place call = blame_library_call(finder->blame, walk);
		g_array_append_val(row->path, call);
	}
	g_array_append_val(row->path, walk->at);
}

// Appends the places on which all walks agree. Returns true if they then part.
static bool follow(const struct section *section, struct finding *row, struct member *list)
{
	row->path = g_array_new(false, false, sizeof(struct place));
	for (unsigned places = 0; list && list->walk.label; places++) {
		row->path_goes_on = places == MAX(PATH_PLACES, section->finder->settings.top);
		if (row->path_goes_on)
			return false;
		append_place(section, row, &list->walk);
		bool parted = false;
		for (struct member *member = list; member; member = member->next) {
			blame_step(section->finder->blame, &member->walk,
				   section->kind->layout == LAYOUT_TABLE);
			parted |= member->walk.label != list->walk.label;
		}
		if (parted)
			return true;
	}
	return false;
}

void finding_set_stack(const struct section *section, struct finding *row,
		       const struct site_info *stack)
{
	row->stack = *stack;
	struct member only = { .walk = blame_begin(section->finder->blame, stack->frames,
						   stack->depth) };
	follow(section, row, &only);
}

void finding_set_instruction(const struct section *section, struct finding *row,
			     const uint32_t *frame)
{
	finding_set_stack(section, row,
			  &(struct site_info){ .allocator = NO_ID, .frames = frame, .depth = 1 });
	g_array_set_size(row->path, 1);
}

void finding_add_call(const struct section *section, struct finding *row, const char *role,
		      const struct site_info *site)
{
	struct finding *call = finding_add_detail(row);
	finding_add_title(
		call, "%s %s", role,
		catalog_allocator(section->finder->profile->catalog, site->allocator)->name);
	// The site of a free is cut to its caller by design.
	struct site_info stack = *site;
	stack.truncated &= stack.depth > 1;
	finding_set_stack(section, call, &stack);
}

void finding_name_page(const struct section *section, struct finding *row,
		       const struct profile_page *page)
{
	const struct profile_site *site = NULL;
	for (size_t i = 0; i < page->site_count && !site; i++) {
		if (site_number(section->process, page->sites[i]) != NO_ID)
			site = &section->process->sites[page->sites[i]];
	}
	if (site && !site_is_noise(section->finder, site)) {
		struct site_info stack = stack_of_site(site);
		finding_set_stack(section, row, &stack);
		g_array_set_size(row->path, MIN(row->path->len, 1));
	} else {
		finding_add_remark(row, site ? "(the runtime's own)" : "(allocated earlier)");
	}
	if (page->site_count > 1)
		finding_add_remark(row, " and %zu more", page->site_count - 1);
}

// Returns true if the group's stacks part after the row's path.
static bool fill_row(const struct section *section, const struct site_ranking *ranking,
		     struct finding *row, const struct group *group)
{
	row->stack = stack_of_site(&group->sum);
	row->sites = g_array_new(false, false, sizeof(uint32_t));
	for (const struct member *member = group->heaviest; member; member = member->next) {
		uint32_t index = (uint32_t)(member->site - section->process->sites);
		g_array_append_val(row->sites, index);
	}
	if (ranking->describe)
		ranking->describe(section, row, &group->sum);
	else
		finding_add_with_share(section, row, ranking->metric, &group->sum);
	return follow(section, row, group->heaviest);
}

static void add_callers(const struct section *section, const struct site_ranking *ranking,
			struct finding *row, struct member *list)
{
	g_autoptr(GArray) groups = group_members(ranking, list);
	// In a list each caller may be a fault of its own, so more of them are named.
	size_t limit =
		section->kind->layout == LAYOUT_LIST
			? MAX(section->finder->settings.top, MOST_CALLER_ROWS)
			: CLAMP(section->finder->settings.top, CALLER_ROWS, MOST_CALLER_ROWS);
	size_t total;
	g_autoptr(GPtrArray) ranked = rank_items(groups->data, groups->len, sizeof(struct group),
						 group_weight, limit, &total);
	for (guint i = 0; i < ranked->len; i++) {
		struct finding *caller = finding_add_caller(row);
		if (fill_row(section, ranking, caller, ranked->pdata[i]))
			caller->path_goes_on = true;
	}
	row->omitted_callers = total - ranked->len;
}

// Returns a struct member for each site that has a weight, linked in order.
static GArray *list_members(const struct section *section, const struct site_ranking *ranking)
{
	const struct profile_process *process = section->process;
	GArray *members = g_array_new(false, false, sizeof(struct member));
	for (size_t i = 0; i < process->site_count; i++) {
		const struct profile_site *site = &process->sites[i];
		struct member member = { .site = site, .weight = weigh(ranking, site) };
		if (!member.weight || site_number(process, i) == NO_ID ||
		    (!ranking->with_runtime && site_is_noise(section->finder, site)))
			continue;
		member.walk = blame_begin(section->finder->blame, site->frames, site->depth);
		g_array_append_val(members, member);
	}
	for (guint i = 1; i < members->len; i++)
		g_array_index(members, struct member, i - 1).next =
			&g_array_index(members, struct member, i);
	return members;
}

void section_sum_sites(struct section *section, const struct site_ranking *ranking)
{
	g_autoptr(GArray) members = list_members(section, ranking);
	g_autoptr(GArray) groups =
		group_members(ranking, members->len ? (void *)members->data : NULL);
	FOR_EACH_ELEMENT (struct group, group, groups)
		group->weight = group->weight < ranking->least_weight ? 0 : group->weight;
	size_t total;
	g_autoptr(GPtrArray) ranked = rank_items(groups->data, groups->len, sizeof(struct group),
						 group_weight, section->limit, &total);
	FOR_EACH (const struct group *, group, ranked) {
		struct finding *row = section_add_row(section);
		if (fill_row(section, ranking, row, group))
			add_callers(section, ranking, row, group->heaviest);
	}
	section->omitted = total - ranked->len;
}

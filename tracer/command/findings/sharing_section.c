// The cache lines that threads contend for, with what each thread does in them.
#include <inttypes.h>

#include "tracer/command/findings/sums.h"

#include "tracer/base/map.h"

enum { USERS_PER_LINE = 8, RANGES_PER_USER = 3, NAMES_PER_USER = 3 };

static void describe_bytes(struct finding *row, uint64_t used)
{
	for (int ranges = 0; used; ranges++) {
		if (ranges == RANGES_PER_USER) {
			finding_add_title(row, ",…");
			return;
		}
		uint64_t rest = used & (used + (used & -used));
		finding_add_title(row, "%s%d-%d", ranges ? "," : ", bytes ", __builtin_ctzll(used),
				  LINE_BYTES - 1 - __builtin_clzll(used ^ rest));
		used = rest;
	}
}

static void describe_members(const struct section *section, struct finding *row,
			     const struct profile_line_user *user)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	for (unsigned byte = 0; byte < LINE_BYTES; byte++) {
		const struct named_member *member = member_in_line(section->process, user, byte);
		if (member && user->use->offsets >> byte & 1)
			add_once(names, member->name);
	}
	for (guint i = 0; i < MIN(names->len, NAMES_PER_USER); i++)
		finding_add_title(row, "%s%s", i ? ", " : ": ", (const char *)names->pdata[i]);
	if (names->len > NAMES_PER_USER)
		finding_add_title(row, ", …");
}

// Threads that use the same bytes of a line, and stand in one row.
struct user_group {
	const struct profile_line_user *first;
	size_t threads;
	uint64_t loads;
	uint64_t stores;
};

// Few users each have a row. Many are mostly the same workers, made anew for each round.
static GArray *group_users(const struct profile_line *line)
{
	GArray *groups = g_array_new(false, true, sizeof(struct user_group));
	AUTO_MAP(indexes);
	for (size_t i = 0; i < line->user_count; i++) {
		const struct profile_line_user *user = &line->users[i];
		uint64_t key =
			line->user_count > USERS_PER_LINE ? user->use->used % (UINT64_MAX - 1) : i;
		struct user_group *group =
			map_element(&indexes, key, groups, &(struct user_group){ .first = user });
		group->threads++;
		group->loads += user->use->loads;
		group->stores += user->use->stores;
	}
	return groups;
}

static void add_user(const struct section *section, struct finding *row,
		     const struct user_group *group)
{
	const struct profile_line_user *user = group->first;
	struct finding *line = finding_add_detail(row);
	finding_add_accesses(section, line, (int64_t)group->loads, (int64_t)group->stores);
	if (group->threads > 1)
		finding_add_title(line, "%zu threads", group->threads);
	else
		finding_add_title(line, "thread %d", user->thread->tid);
	describe_bytes(line, user->use->used);
	describe_members(section, line, user);
	if (typical_line_access(user->use))
		finding_set_instruction(section, line, typical_line_access(user->use));
}

// Threads that only read the bytes that they have in common are parted by padding too.
static bool shares_only_constants(const struct profile_line *line)
{
	for (size_t i = 0; i < line->user_count; i++) {
		for (size_t j = 0; j < line->user_count; j++) {
			if (line->users[i].thread != line->users[j].thread &&
			    line->users[i].use->stored & line->users[j].use->used)
				return false;
		}
	}
	return true;
}

static void add_line(struct section *section, const struct profile_line *line)
{
	struct finding *row = section_add_row(section);
	uint64_t loads = 0, stores = 0;
	uint32_t site = NO_ID;
	for (size_t i = 0; i < line->user_count; i++) {
		loads += line->users[i].use->loads;
		stores += line->users[i].use->stores;
		site = site == NO_ID ? line->users[i].site : site;
	}
	finding_add_accesses(section, row, (int64_t)loads, (int64_t)stores);
	row->tone = TONE_UNSURE;
	finding_add_title(row, "%s at 0x%" PRIx64,
			  !line->is_true		? "False sharing"
			  : shares_only_constants(line) ? "Shared reads beside private writes"
							: "True sharing",
			  line->address);
	if (site == NO_ID) {
		finding_add_remark(row, "(in no known block)");
	} else {
		struct site_info stack = stack_of_site(&section->process->sites[site]);
		finding_set_stack(section, row, &stack);
	}
	g_autoptr(GArray) groups = group_users(line);
	size_t shown = MIN(groups->len, MAX(USERS_PER_LINE, section->limit));
	for (size_t i = 0; i < shown; i++)
		add_user(section, row, &g_array_index(groups, struct user_group, i));
	if (shown < groups->len)
		finding_add_remark(finding_add_detail(row), "… and %zu more", groups->len - shown);
}

static void find_sharing(struct section *section)
{
	const struct process_layout *layout = &section->process->layout;
	for (size_t i = 0; i < layout->line_count; i++) {
		if (!line_is_in_focus(section->process, &layout->lines[i]))
			continue;
		if (section->rows->len < section->limit)
			add_line(section, &layout->lines[i]);
		else
			section->omitted++;
	}
}

const struct section_kind sharing_section = {
	.id = "sharing",
	.title = "Cache lines that threads contend for",
	.label = "Shared lines",
	.help = "One thread writes each of these lines while another uses it. Padding cures false "
		"sharing, in which the threads use different bytes.",
	.layout = LAYOUT_TABLE,
	.rows = 3,
	.needs = METRIC_LOADS,
	.essential = true,
	.find = find_sharing,
};

// Joins the model's layout to a profile's sites, and looks members up in it.
#include "tracer/command/profile/profile_layout.h"

#include "tracer/command/profile/profile.h"
#include "tracer/command/profile/site_index.h"

void build_layout(struct profile *profile, struct profile_process *process, const struct heap *heap,
		  const uint32_t *site_indexes)
{
	const struct data_layout *layout = &heap->layout.latest;
	if (!heap->layout.storage)
		return;
	for (size_t i = 0; i < layout->site_count; i++) {
		uint32_t index = site_index(heap, site_indexes, layout->sites[i].site);
		if (index != NO_ID)
			process->sites[index].fields = &layout->sites[i];
	}
	struct profile_line *lines = profile_alloc(profile, layout->line_count, sizeof(*lines));
	process->layout = (struct process_layout){ true, lines, layout->line_count };
	for (size_t i = 0; i < layout->line_count; i++) {
		const struct shared_line *line = &layout->lines[i];
		lines[i] = (struct profile_line){ line->address, line->is_true,
						  profile_alloc(profile, line->user_count,
								sizeof(*lines->users)),
						  line->user_count };
		for (size_t j = 0; j < line->user_count; j++)
			lines[i].users[j] = (struct profile_line_user){
				&line->users[j], model_thread(heap->model, line->users[j].thread),
				site_index(heap, site_indexes, line->users[j].site)
			};
	}
}

static int compare_with_member(const void *key, const void *element)
{
	const struct named_member *member = element;
	int64_t distance = *(const int64_t *)key - member->offset;
	return distance < 0 ? -1 : distance >= member->size;
}

const struct named_member *member_at(const struct site_fields *site, int64_t offset)
{
	return site->member_count ? bsearch(&offset, site->members, site->member_count,
					    sizeof(*site->members), compare_with_member)
				  : NULL;
}

const struct named_member *member_in_line(const struct profile_process *process,
					  const struct profile_line_user *user, unsigned byte)
{
	const struct site_fields *site =
		user->site == NO_ID ? NULL : process->sites[user->site].fields;
	if (!site)
		return NULL;
	int64_t offset = (int64_t)user->use->line_offset + byte - site->origin;
	return member_at(site, site->stride ? offset % site->stride : offset);
}

const uint32_t *typical_access(const struct field *field)
{
	enum access_role busier = field->stores > field->loads ? BY_STORE : BY_LOAD;
	const enum access_role roles[] = { busier, BY_LOAD + BY_STORE - busier, BY_WIDE_ACCESS };
	for (size_t i = 0; i < G_N_ELEMENTS(roles); i++) {
		if (field->frames[roles[i]] != NO_ID)
			return &field->frames[roles[i]];
	}
	return NULL;
}

bool line_is_in_focus(const struct profile_process *process, const struct profile_line *line)
{
	for (size_t i = 0; process->site_numbers && i < line->user_count; i++) {
		if (line->users[i].site != NO_ID &&
		    site_number(process, line->users[i].site) != NO_ID)
			return true;
	}
	return !process->site_numbers;
}

// It is the stores that cost the other threads.
const uint32_t *typical_line_access(const struct line_user *use)
{
	const uint32_t *frame = &use->frames[use->frames[BY_STORE] == NO_ID ? BY_LOAD : BY_STORE];
	return *frame == NO_ID ? NULL : frame;
}

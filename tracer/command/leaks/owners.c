// Numbers the owners of a process's own and inherited blocks together.
#include "tracer/command/leaks/owners.h"

#include "tracer/command/heap/runtime.h"

struct lister {
	struct owners *owners;
	struct runtime_sites *roles;
	GArray *blocks;
	// Both are keyed by a process and one of its ids, and hold an index plus one.
	struct map owner_indexes;
	struct map site_indexes;
};

static uint32_t inherited_site_id(struct lister *lister, uint32_t process, uint32_t site)
{
	GArray *sites = lister->owners->inherited_sites;
	uint64_t *index = map_insert(&lister->site_indexes, (uint64_t)process << 32 | site);
	if (!*index)
		*index = g_array_append_vals(sites, &(struct inherited_site){ process, site }, 1)
				 ->len;
	return FIRST_INHERITED_SITE + (uint32_t)*index - 1;
}

static void add_inherited(void *context, const struct heap *ancestor, struct block_record block)
{
	struct lister *lister = context;
	uint64_t *index =
		map_insert(&lister->owner_indexes, (uint64_t)ancestor->info.id << 32 | block.owner);
	if (!*index) {
		const struct owner *original = heap_owner(ancestor, block.owner);
		const struct site_info *info = heap_site(ancestor, original->site)->info;
		struct block_owner owner = { INHERITED, runtime_site_role(lister->roles, info),
					     inherited_site_id(lister, ancestor->info.id, info->id),
					     original->thread, info };
		*index = g_array_append_val(lister->owners->all, owner)->len;
	}
	block.owner = (uint32_t)*index - 1;
	g_array_append_val(lister->blocks, block);
}

void owners_init(struct owners *owners, const struct target *target, GArray *inherited)
{
	const struct heap *heap = target->heap;
	owners->all =
		g_array_sized_new(FALSE, FALSE, sizeof(struct block_owner), heap->owners->len);
	owners->inherited_sites = g_array_new(FALSE, FALSE, sizeof(struct inherited_site));
	struct lister lister = { owners, runtime_sites_new(target->catalog), .blocks = inherited };
	for (guint i = 0; i < heap->owners->len; i++) {
		const struct owner *own = heap_owner(heap, i);
		struct block_owner owner = { ALLOCATED_HERE, ROLE_ORDINARY, own->site, own->thread,
					     heap_site(heap, own->site)->info };
		if (own->live_blocks)
			owner.role = runtime_site_role(lister.roles, owner.info);
		g_array_append_val(owners->all, owner);
	}
	inheritance_each_block(heap, false, add_inherited, &lister);
	runtime_sites_free(lister.roles);
	map_clear(&lister.owner_indexes);
	map_clear(&lister.site_indexes);
}

void owners_clear(struct owners *owners)
{
	g_array_unref(owners->all);
	g_array_unref(owners->inherited_sites);
}

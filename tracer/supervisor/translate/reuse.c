// Notes what each unit depends on, and moves a region's translations to where its module now lies.
#include "tracer/supervisor/translate/reuse.h"

#include "tracer/base/for_each.h"

// An instruction's operands and targets lie within 2 GiB of it. Around a module above this, they
// all take 64 bits, and none can be mistaken for a number.
#define LOWEST_MOVABLE (8 * GIB)

static void *key_of(uint32_t module_id, uint64_t offset)
{
	return GSIZE_TO_POINTER((uint64_t)module_id << 32 | (uint32_t)(offset / CODE_CHUNK_SIZE));
}

// The options of a run do not change, but these do as a process goes on.
static uint32_t settings_of(const struct translator *translator)
{
	return translator->owns_gs | translator->tracks_lines << 1 |
	       translator->counts_thread_locals << 2;
}

void reuse_offer(const struct translator *translator, struct region *region)
{
	region_keep_reuse_notes(region, settings_of(translator));
	g_hash_table_insert(translator->cache->module_regions,
			    key_of(region->module_id, region->start - region->bias),
			    region_ref(region));
}

void reuse_begin_unit(const struct unit *unit)
{
	if (unit->region->reuse_notes && unit->region->start >= LOWEST_MOVABLE)
		unit->out->code.wide_constants = g_ptr_array_sized_new(64);
}

void reuse_note_hook(const struct unit *unit, const struct node *node)
{
	struct used_hook hook = { pc_of(node->tagged_pc) - unit->region->start, node->hook };
	if (unit->region->reuse_notes)
		g_array_append_val(unit->region->reuse_notes->hooks, hook);
}

static uint64_t load_word(const uint8_t *place)
{
	uint64_t word;
	memcpy(&word, place, sizeof(word));
	return word;
}

void reuse_end_unit(const struct unit *unit)
{
	g_autoptr(GPtrArray) constants = g_steal_pointer(&unit->out->code.wide_constants);
	if (!constants)
		return;
	const struct cache *cache = unit->translator->cache;
	const struct region *region = unit->region;
	FOR_EACH (const uint8_t *, place, constants) {
		uint64_t address = pc_of(load_word(place));
		uint32_t offset = place - cache->memory;
		if (address >= region->start - 2 * GIB && address < region->end + 2 * GIB)
			g_array_append_val(region->reuse_notes->addresses, offset);
	}
	uint32_t batch = cache->recoveries.batches->len - 1;
	g_array_append_val(region->reuse_notes->batches, batch);
}

// Hooks are described anew at each load. The older description is what the copy points to.
static bool renew_hooks(const struct translator *translator, const struct region *region,
			uint64_t start)
{
	uint8_t *memory = translator->cache->memory;
	FOR_EACH_ELEMENT (const struct used_hook, hook, region->reuse_notes->hooks) {
		const uint64_t *offset = map_find(translator->hooks, start + hook->place);
		if (!offset)
			return false;
		memmove(memory + hook->offset, memory + *offset, sizeof(struct cached_hook));
	}
	return true;
}

static void move_keys(struct map *map, uint64_t distance)
{
	struct map moved = { 0 };
	for (struct map_cursor entry = { 0 }; map_next(map, &entry);)
		*map_insert(&moved, entry.key + distance) = entry.value;
	map_clear(map);
	*map = moved;
}

static void move_region(struct cache *cache, struct region *region, uint64_t distance)
{
	FOR_EACH_ELEMENT (const uint32_t, offset, region->reuse_notes->addresses) {
		uint64_t address = load_word(cache->memory + *offset) + distance;
		memcpy(cache->memory + *offset, &address, sizeof(address));
	}
	FOR_EACH_ELEMENT (const uint32_t, batch, region->reuse_notes->batches) {
		recovery_store_move(&cache->recoveries, *batch, distance);
	}
	move_keys(&region->pending, distance);
	move_keys(&region->flag_returners, distance);
	region->start += distance;
	region->end += distance;
	region->bias += distance;
}

static void restore_entries(struct cache *cache, struct reuse_notes *reuse_notes, uint64_t distance)
{
	FOR_EACH_ELEMENT (struct entry, entry, reuse_notes->entries) {
		entry->tagged_pc += distance;
		cache_add_entry(cache, *entry);
	}
	g_array_set_size(reuse_notes->entries, 0);
	reuse_notes->is_movable = false;
}

static bool can_lie_at(const struct region *region, struct range span)
{
	return span.end - span.start == region->end - region->start &&
	       (span.start == region->start || (region->reuse_notes->is_movable &&
						MIN(span.start, region->start) >= LOWEST_MOVABLE));
}

struct region *reuse_region(const struct translator *translator, uint32_t module_id, uint64_t bias,
			    struct range span)
{
	struct cache *cache = translator->cache;
	struct region *region =
		g_hash_table_lookup(cache->module_regions, key_of(module_id, span.start - bias));
	if (!region || region->references > 1 ||
	    region->reuse_notes->settings != settings_of(translator) || !can_lie_at(region, span) ||
	    !region_has_same_bytes(region, span.start, &translator->reader) ||
	    !renew_hooks(translator, region, span.start))
		return NULL;
	uint64_t distance = span.start - region->start;
	if (distance)
		move_region(cache, region, distance);
	restore_entries(cache, region->reuse_notes, distance);
	return region_ref(region);
}

uint64_t reuse_retire(struct cache *cache)
{
	g_autofree GArray **entries = g_new0(GArray *, cache->region_count); // By the region's id.
	uint64_t reusable = 0;
	GHashTableIter iterator;
	g_hash_table_iter_init(&iterator, cache->module_regions);
	for (struct region *region; g_hash_table_iter_next(&iterator, NULL, (void **)&region);) {
		reusable += region->reuse_notes->is_movable ? 0 : region->emitted;
		region->reuse_notes->is_movable = true;
		region_forget_bytes(region);
		entries[region->id] = region->reuse_notes->entries;
	}
	size_t length;
	const struct entry *table = cache_entry_table(cache, &length);
	for (size_t i = 0; reusable && i < length; i++) {
		struct entry entry = table[i];
		if (entry.tagged_pc && entry.region < cache->region_count && entries[entry.region])
			g_array_append_val(entries[entry.region], entry);
	}
	g_hash_table_remove_all(cache->changing_pages);
	return reusable;
}

// Keeps a checksum for each unit of changing code, and compares it with the process's memory.
#include "tracer/supervisor/translate/dead_code.h"

#include <libdeflate.h>

#include "tracer/base/for_each.h"

static uint32_t checksum_of(const struct changing_unit *unit, const struct code_chunk *page)
{
	return libdeflate_crc32(0, page->bytes + unit->first, unit->end - unit->first);
}

void note_changing_unit(const struct unit *unit, uint32_t size)
{
	struct region *region = unit->region;
	struct changing_unit noted = { unit->nodes->tagged_pc, entry_offset(unit->nodes), size,
				       .first = CODE_CHUNK_SIZE };
	for (const struct node *node = unit->nodes; node < unit->nodes + unit->node_count; node++) {
		uint16_t place = pc_of(node->tagged_pc) - region->start;
		noted.first = MIN(noted.first, place);
		noted.end = MAX(noted.end,
				place + (node->kind == NODE_INSTRUCTION ? node->insn.length : 0));
	}
	noted.checksum =
		checksum_of(&noted, region_chunk(region, region->start, &unit->translator->reader));
	if (!region->units)
		region->units = g_array_new(false, false, sizeof(noted));
	g_array_append_val(region->units, noted);
}

static uint64_t live_code_in(const struct cache *cache, struct region *region,
			     const struct code_reader *reader)
{
	uint64_t size = 0;
	const struct code_chunk *page = region_chunk(region, region->start, reader);
	FOR_EACH_ELEMENT (const struct changing_unit, unit, region->units) {
		// Code that was changed and changed back has a later copy.
		if (unit->end <= page->size && checksum_of(unit, page) == unit->checksum &&
		    cache_find_entry(cache, unit->tagged_pc, region->id) == unit->entry)
			size += unit->size;
	}
	region_forget_bytes(region);
	return size;
}

uint64_t live_changing_code(const struct cache *cache, const struct code_reader *reader)
{
	uint64_t size = 0;
	GHashTableIter iterator;
	g_hash_table_iter_init(&iterator, cache->changing_pages);
	for (struct region *region; g_hash_table_iter_next(&iterator, NULL, (void **)&region);)
		size += region->units ? live_code_in(cache, region, reader) : 0;
	return size;
}

// Decodes around each entry for short jumps, and scans its module's code for long ones.
#include "tracer/supervisor/breakpoints/inward_jumps.h"

#include "disasm/relocate.h"
#include "tracer/base/ranges.h"
#include "tracer/supervisor/process/registry.h"

enum { SHORT_REACH = 128, LONGEST_SWEEP = 1 << 16, SCAN_STEP = 1 << 17, OPCODE_SIZE = 2 };

typedef uint32_t four_words __attribute__((vector_size(16)));

// Decoding from an arbitrary byte falls into step well before a short jump is in reach.
static bool has_near_jump_inside(const struct space *space, const struct breakpoint *breakpoint)
{
	const struct mapping *mapping = maps_mapping_at(space->maps, breakpoint->address);
	uint64_t start =
		MAX(mapping ? mapping->start : 0, breakpoint->address - 2 * (uint64_t)SHORT_REACH);
	size_t size = breakpoint->address - start + MIN(breakpoint->function_size, LONGEST_SWEEP) +
		      SHORT_REACH + JUMP_SIZE;
	g_autofree uint8_t *code = g_malloc(size);
	size = breakpoints_read_original(space, start, code, size);
	for (size_t at = 0, entry = breakpoint->address - start; at < size;) {
		struct insn insn;
		bool decoded =
			decode(space->supervisor->decoder, code + at, size - at, start + at, &insn);
		if (decoded && insn.flow >= FLOW_JUMP && insn.flow <= FLOW_CALL &&
		    is_inside_patch(breakpoint, insn.target))
			return true;
		size_t next = at + (decoded ? insn.length : 1);
		at = at < entry ? MIN(next, entry) : next;
	}
	return false;
}

// Any four bytes may be a displacement. This tells whether one that begins in the 16 bytes at
// `code` would lead into `targets`; nearly none does.
static bool may_lead_into(const uint8_t *code, uint64_t address, struct range targets)
{
	four_words ends = (four_words){ 4, 8, 12, 16 } + (uint32_t)(address - targets.start),
		   hits = { 0 };
	for (uint32_t shift = 0; shift < 4; shift++) {
		four_words displacements;
		memcpy(&displacements, code + shift, sizeof(displacements));
		hits |= (four_words)(displacements + ends + shift <
				     (uint32_t)(targets.end - targets.start));
	}
	return hits[0] | hits[1] | hits[2] | hits[3];
}

static bool leads_inside(const uint8_t *displacement, uint64_t address,
			 const GPtrArray *breakpoints)
{
	int32_t distance;
	memcpy(&distance, displacement, sizeof(distance));
	if (!ends_jump_opcode(displacement - OPCODE_SIZE))
		return false;
	FOR_EACH (const struct breakpoint *, breakpoint, breakpoints) {
		if (is_inside_patch(breakpoint, address + sizeof(distance) + distance))
			return true;
	}
	return false;
}

// The module's file is read, since the process would gain a page of RSS for each that we touched.
static bool has_far_jump_inside(const struct image *image, const struct mapping *mapping,
				const GPtrArray *breakpoints)
{
	struct range targets = { UINT64_MAX, 0 };
	FOR_EACH (const struct breakpoint *, breakpoint, breakpoints) {
		targets.start = MIN(targets.start, breakpoint->address);
		targets.end = MAX(targets.end, breakpoint->address + JUMP_SIZE);
	}
	uint64_t first =
		image->bias + module_code_start(image->module, targets.start - image->bias);
	g_autofree uint8_t *code = g_malloc0(SCAN_STEP + 2 * sizeof(four_words));
	for (uint64_t start = MAX(first, mapping->start); start < mapping->end;
	     start += SCAN_STEP) {
		size_t size = module_read(image->module, start - image->bias, code,
					  SCAN_STEP + BRANCH_SIZE);
		for (size_t block = OPCODE_SIZE; block < MIN(size, SCAN_STEP);
		     block += sizeof(four_words)) {
			if (G_LIKELY(!may_lead_into(code + block, start + block, targets)))
				continue;
			for (size_t at = block; at < block + sizeof(four_words) && at + 4 <= size;
			     at++) {
				if (leads_inside(code + at, start + at, breakpoints))
					return true;
			}
		}
	}
	return false;
}

// Returns the place of the module's note that this entry is clear.
static uint64_t *clearance_of(struct space *space, const struct breakpoint *breakpoint)
{
	const struct image *image = maps_image_at(space->maps, breakpoint->address);
	return map_insert(&registry_module(space, image->module)->clear_entries,
			  breakpoint->address - image->bias);
}

static bool has_far_jump_into_any(const struct space *space, GHashTable *by_mapping)
{
	GHashTableIter iterator;
	g_hash_table_iter_init(&iterator, by_mapping);
	for (void *key, *breakpoints; g_hash_table_iter_next(&iterator, &key, &breakpoints);) {
		const struct breakpoint *first = ((GPtrArray *)breakpoints)->pdata[0];
		if (has_far_jump_inside(maps_image_at(space->maps, first->address), key,
					breakpoints))
			return true;
	}
	return false;
}

bool has_inward_jump(struct space *space, const GPtrArray *breakpoints)
{
	g_autoptr(GHashTable) by_mapping =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	FOR_EACH (struct breakpoint *, breakpoint, breakpoints) {
		if (*clearance_of(space, breakpoint))
			continue;
		if (has_near_jump_inside(space, breakpoint))
			return true;
		// The runtime's allocators are compiled code, which other functions enter only at
		// the top.
		if (breakpoint->in_runtime)
			continue;
		void *mapping = (void *)maps_mapping_at(space->maps, breakpoint->address);
		if (!g_hash_table_contains(by_mapping, mapping))
			g_hash_table_insert(by_mapping, mapping, g_ptr_array_new());
		g_ptr_array_add(g_hash_table_lookup(by_mapping, mapping), breakpoint);
	}
	if (has_far_jump_into_any(space, by_mapping))
		return true;
	FOR_EACH (const struct breakpoint *, breakpoint, breakpoints) {
		*clearance_of(space, breakpoint) = true;
	}
	return false;
}

void search_inward_jumps_ahead(struct space *space, const struct image *image)
{
	const struct survey *survey = &registry_module(space, image->module)->survey;
	g_autoptr(GPtrArray) breakpoints = g_ptr_array_new_with_free_func(g_free);
	FOR_EACH_ELEMENT (const struct hook_site, site, survey->sites) {
		struct breakpoint breakpoint = { .address = image->bias + site->hook.address,
						 .function_size = site->size,
						 .in_runtime = survey->is_runtime };
		if (maps_image_at(space->maps, breakpoint.address) == image &&
		    maps_mapping_at(space->maps, breakpoint.address))
			g_ptr_array_add(breakpoints, g_memdup2(&breakpoint, sizeof(breakpoint)));
	}
	has_inward_jump(space, breakpoints);
}

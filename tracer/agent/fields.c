// Gives each site its tables of field counters, and each block its place in them, for --layout.
// layout_abi.h describes the tables.
#include "tracer/agent/agent.h"

// The elements that a period allows for are of any size up to the first of these, and of a multiple
// of four up to the second.
enum { LARGEST_ODD_ELEMENT = 64, LARGEST_ELEMENT = 2048 };
// A run mark lies up to an element past the end of a table.
enum { TABLE_SLACK = 8, MAX_PERIOD = FIELDS_PER_AREA - HEAP_PAGE_SIZE - 2 * TABLE_SLACK };
enum { SERIAL_BATCH = 1024 };

static uint64_t widen_period(uint64_t period, uint64_t element)
{
	uint64_t divisor = period, rest = element;
	while (rest) {
		uint64_t next = divisor % rest;
		divisor = rest;
		rest = next;
	}
	uint64_t multiple = period / divisor * element;
	return multiple <= MAX_PERIOD ? multiple : period;
}

// An array's element divides the size of each of the site's blocks, so the first block will do.
// The common factors at the end serve an array that follows a header.
static uint16_t period_for(uint64_t size)
{
	uint64_t period = LINE_SIZE;
	for (uint64_t element = 3; element <= LARGEST_ELEMENT;
	     element += element < LARGEST_ODD_ELEMENT ? 1 : 4) {
		if (size % element == 0)
			period = widen_period(period, element);
	}
	return period > LARGEST_ELEMENT ? period : widen_period(widen_period(period, 3), 5);
}

// Needs the lock. Returns 0 if there is no room.
static uint32_t take_fields(struct agent_thread *thread, uint32_t count)
{
	struct agent_generation *generation = &agent.generation;
	if (generation->next_field + count > generation->fields_end) {
		if (agent.cell_count / CELLS_PER_AREA + 1 >= MAX_FIELD_AREAS)
			return 0;
		uint32_t area = take_cell_ids(thread, CELLS_PER_AREA);
		if (!area)
			return 0;
		agent.is_field_area[area / CELLS_PER_AREA] = true;
		generation->next_field = area;
		generation->fields_end = area + FIELDS_PER_AREA;
	}
	generation->next_field += count;
	return generation->next_field - count;
}

static COLD uint64_t create_table(struct agent_thread *thread, uint32_t site, unsigned kind,
				  uint64_t size)
{
	uint16_t period = kind == FOLDED_TABLE ? period_for(size) : 0;
	uint16_t length = (period ? period + HEAP_PAGE_SIZE : 1 << kind) + TABLE_SLACK;
	struct table *tables = &agent.generation.field_tables;
	lock();
	union field_table table = { table_find(tables, field_table_key(site, kind)) };
	if (!table.word) {
		table = (union field_table){ .first = take_fields(thread, length), length, period };
		table_add(thread, tables, field_table_key(site, kind), table.word);
	}
	unlock();
	return table.word;
}

HOT union field_table find_table(struct agent_thread *thread, uint32_t site, unsigned kind,
				 uint64_t size)
{
	return (union field_table){ table_find(&agent.generation.field_tables,
					       field_table_key(site, kind))
					    ?: create_table(thread, site, kind, size) };
}

// Its counters are never read.
static COLD void create_spare_page(struct agent_thread *thread)
{
	lock();
	if (!agent.spare_fields)
		agent.spare_fields = take_fields(thread, HEAP_PAGE_SIZE + 2 * TABLE_SLACK);
	unlock();
}

static uint32_t take_serial(struct line_tracker *lines)
{
	if (lines->next_serial % SERIAL_BATCH == 0)
		lines->next_serial =
			__atomic_fetch_add(&agent.serials, SERIAL_BATCH, __ATOMIC_RELAXED) + 1;
	return lines->next_serial++;
}

struct field_place place_block(struct agent_thread *thread, uint32_t site, uint64_t start,
			       uint64_t size)
{
	if (!agent.spare_fields)
		create_spare_page(thread);
	struct field_place placement = { .start = start };
	if (agent.tracks_lines)
		placement.serial = take_serial(&thread->lines);
	// Fields are counted from the start of a word, and so only in a block that begins at one.
	if (site == NO_ID || start % 8)
		return placement;
	placement.is_folded = size > LARGEST_UNFOLDED;
	uint64_t unfolded = placement.is_folded ? HEAD_SIZE : size;
	placement.head = find_table(thread, site, 64 - __builtin_clzll((unfolded - 1) | 7), size);
	if (placement.is_folded)
		placement.rest = find_table(thread, site, FOLDED_TABLE, size);
	return placement;
}

// Returns the base with which the address `start` has the field `first`.
static uint32_t base_for(uint32_t first, uint64_t start)
{
	return field_at(first, -start);
}

uint32_t field_base(const struct field_place *placement, uint64_t page)
{
	int64_t offset = (int64_t)(page - placement->start);
	uint32_t spare = base_for(agent.spare_fields, page);
	if (placement->is_mapping)
		return spare | BASE_OF_MAPPING;
	if (placement->is_folded && offset > HEAD_SIZE - HEAP_PAGE_SIZE)
		return placement->rest.first
			       ? base_for(placement->rest.first + offset % placement->rest.period,
					  page)
			       : spare;
	return placement->head.first ? base_for(placement->head.first, placement->start) : spare;
}

void count_fields(struct agent_thread *thread, const struct logged_access *access, uint64_t count)
{
	struct field_counter *counters = pointer_to(gs_base(thread));
	union access_kind kind = access->kind;
	uint32_t field = field_at(access->base, access->address), width = kind.last_byte + 1;
	struct field_counter *first = &counters[field_cell(field)];
	if (count == 1) {
		*(kind.store ? &first->stores : &first->loads) += 1;
		*(kind.store ? &first->store_widths : &first->load_widths) |= width;
	} else if ((field + count * width) % CELLS_PER_AREA < FIELDS_PER_AREA &&
		   field % CELLS_PER_AREA < FIELDS_PER_AREA) {
		struct run_marks *marks = (struct run_marks *)(counters + FIELDS_PER_AREA);
		unsigned size = __builtin_ctz(width);
		marks[field_cell(field)].by_width[kind.store][size]++;
		marks[field_cell(field + count * width)].by_width[kind.store][size]--;
	}
	first->wide_accessor = kind.accessor + 1;
}

// Reads the untraced memory once, in order of address. Until it is known where the pieces begin, a
// link to one holds the number of the word that it points at, above the numbers of the blocks.
#include "tracer/command/leaks/piece_graph.h"

#include "tracer/base/ranges.h"
#include "tracer/base/table.h"

enum { WORD = sizeof(uint64_t), PREFETCH_DISTANCE = 16 };

struct link_reader {
	const struct check *check;
	struct word_map *map;
	struct piece_graph *graph;
	size_t link_count;
	size_t link_capacity;
	GArray *root_edges;
	GArray *root_places;
};

// Makes room for `count` more links. Returns false if their numbers would not fit, and they are
// left out.
static bool reserve_links(struct link_reader *reader, size_t count)
{
	if (reader->link_count + count > reader->link_capacity) {
		reader->link_capacity = 2 * reader->link_capacity + count;
		reader->graph->links =
			g_renew(uint32_t, reader->graph->links, reader->link_capacity);
	}
	return reader->link_count + count < UINT32_MAX;
}

static uint32_t link_to_word(const struct link_reader *reader, uint64_t address)
{
	uint32_t word = word_number(reader->map, address);
	return word == NO_ID ? NO_ID : reader->check->index.count + word;
}

static void add_root_links(void *context, uint64_t address, const uint64_t *words, size_t count)
{
	struct link_reader *reader = context;
	for (size_t i = 0; i < count; i++) {
		struct edge edge = { link_to_word(reader, words[i]), 0 };
		uint64_t place = address + i * WORD;
		if (edge.target == NO_ID)
			continue;
		g_array_append_val(reader->root_edges, edge);
		g_array_append_val(reader->root_places, place);
	}
}

static uint32_t link_to_block(const struct check *check, uint64_t address)
{
	uint32_t block;
	block_index_find(&check->index, &address, 1, &block);
	if (block == NO_ID)
		return NO_ID;
	uint64_t offset = address - check->index.blocks[block].address;
	return edge_holds(check, (struct edge){ block, MIN(offset, EDGE_MAY_BE_END - 1) }) ? block
											   : NO_ID;
}

static bool starts_piece(const struct word_map *map, uint32_t word)
{
	return word != NO_ID && group_of(map, word)->is_exact &&
	       group_of(map, word)->starts & bit_of(word);
}

// Python chains a pool's free objects by their first word, which the next user may never write.
static bool is_free_link(const struct link_reader *reader, uint32_t place, uint64_t address)
{
	uint32_t target = word_number(reader->map, address);
	return (place ^ target) < PYTHON_LARGE_POOL / WORD && starts_piece(reader->map, place) &&
	       starts_piece(reader->map, target);
}

// The end of a string may overwrite half of a stale pointer, which then leads anywhere.
static bool is_in_python_leaf(const struct link_reader *reader, uint32_t first,
			      const uint64_t *words, uint32_t index)
{
	for (uint32_t start = index; start-- > index - MIN(index, GROUP_WORDS);) {
		if (starts_piece(reader->map, first + start))
			return !starts_piece(reader->map, first + index) &&
			       python_is_leaf_type(reader->check->python, words[start + 1]);
	}
	return false;
}

// `first` is the number of the first word, or NO_ID if the words are a block's.
static inline void add_links(struct link_reader *reader, uint32_t first, const uint64_t *words,
			     size_t count)
{
	const struct check *check = reader->check;
	bool links_blocks = first != NO_ID || check->python;
	if (!reserve_links(reader, count))
		return;
	for (uint32_t i = 0; i < count; i++) {
		uint32_t link = links_blocks && block_index_may_hold(&check->index, words[i])
					? link_to_block(check, words[i])
					: NO_ID;
		link = link == NO_ID ? link_to_word(reader, words[i]) : link;
		if (link == NO_ID)
			continue;
		if (check->python && python_is_collector_link(check->python, words, count, i))
			continue;
		if (check->python && first != NO_ID &&
		    (words[i] % WORD || is_free_link(reader, first + i, words[i]) ||
		     is_in_python_leaf(reader, first, words, i)))
			continue;
		reader->graph->links[reader->link_count++] = link;
		if (first == NO_ID)
			continue;
		struct word_group *group = group_of(reader->map, first + i);
		group->pointers |= bit_of(first + i);
		reader->graph->is_guessed |= link < check->index.count && !group->is_exact &&
					     group->kind != UNTRACED_OWN_MAPPING;
	}
}

static void add_block_links(void *reader, G_GNUC_UNUSED uint64_t address, const uint64_t *words,
			    size_t count)
{
	add_links(reader, NO_ID, words, count);
}

static void add_piece_links(void *context, uint64_t address, const uint64_t *words, size_t count)
{
	struct link_reader *reader = context;
	add_links(reader, word_number(reader->map, address), words, count);
}

static void read_blocks(struct link_reader *reader)
{
	const struct check *check = reader->check;
	for (uint32_t i = 0; i < check->index.count; i++) {
		const struct indexed_block *block = &check->index.blocks[i];
		reader->graph->firsts[i] = (uint32_t)reader->link_count;
		if (block->state != BLOCK_FREED && !check->marks[i].opaque)
			scanner_scan(check->target.scanner,
				     (struct range){ block->address, block->address + block->size },
				     add_block_links, reader);
	}
	reader->graph->firsts[check->index.count] = (uint32_t)reader->link_count;
}

static void read_roots(struct link_reader *reader, const GArray *roots)
{
	const struct target *target = &reader->check->target;
	g_autoptr(GArray) others = ranges_subtract(roots, reader->map->memory);
	for (guint i = 0; i < others->len; i++)
		scanner_scan(target->scanner, range_at(others, i), add_root_links, reader);
	add_root_links(reader, FIRST_REGISTER_PLACE, target->snapshot->root_words,
		       target->snapshot->root_word_count);
	struct edges *edges = &reader->graph->from_roots;
	edges->count = reader->root_edges->len;
	edges->all = (void *)g_array_free(reader->root_edges, FALSE);
	edges->places = (void *)g_array_free(reader->root_places, FALSE);
}

static void read_pieces(struct link_reader *reader, const GArray *roots)
{
	struct word_map *map = reader->map;
	for (guint i = 0; i < map->memory->len; i++) {
		FOR_EACH_RANGE_WITHIN (part, roots, range_at(map->memory, i)) {
			if (!group_at(map, part.range.start)->is_exact)
				word_map_set_start(map, part.range.start);
			word_map_set_inside(map, part.range);
			scanner_scan(reader->check->target.scanner, part.range, add_piece_links,
				     reader);
		}
	}
}

// Returns a link's word, or NO_ID if it leads to a block or nowhere.
static uint32_t word_of(const struct check *check, uint32_t link)
{
	return link >= check->index.count && link != NO_ID ? link - check->index.count : NO_ID;
}

static void cut_at(const struct check *check, uint32_t *link)
{
	uint32_t word = word_of(check, *link);
	struct word_group *group = word == NO_ID ? NULL : group_of(check->untraced, word);
	if (group && !group->is_exact)
		group->starts |= group->inside & bit_of(word);
}

static void resolve(const struct check *check, uint32_t *link)
{
	uint32_t word = word_of(check, *link);
	if (word == NO_ID)
		return;
	const struct word_group *group = group_of(check->untraced, word);
	uint32_t starts =
		group->starts_before + __builtin_popcountll(group->starts & (2 * bit_of(word) - 1));
	*link = group->inside & bit_of(word) && starts ? check->index.count + starts - 1 : NO_ID;
}

static inline void each_link(const struct link_reader *reader,
			     void (*visit)(const struct check *check, uint32_t *link))
{
	const struct piece_graph *graph = reader->graph;
	for (size_t i = 0; i < reader->link_count; i++) {
		size_t ahead = MIN(i + PREFETCH_DISTANCE, reader->link_count - 1);
		uint32_t word = word_of(reader->check, graph->links[ahead]);
		if (word != NO_ID)
			__builtin_prefetch(group_of(reader->map, word));
		visit(reader->check, &graph->links[i]);
	}
	for (size_t i = 0; i < graph->from_roots.count; i++)
		visit(reader->check, &graph->from_roots.all[i].target);
}

// The links of the pieces lie in order of address, so each piece's first is found by counting.
static void number_pieces(const struct link_reader *reader)
{
	struct piece_graph *graph = reader->graph;
	struct word_group *groups = reader->map->groups, *end = groups + reader->map->group_count;
	uint32_t blocks = reader->check->index.count, pieces = 0;
	for (struct word_group *group = groups; group < end; group++) {
		group->starts_before = pieces;
		pieces += __builtin_popcountll(group->starts);
	}
	graph->node_count = blocks + pieces;
	uint32_t *firsts = table_alloc((size_t)graph->node_count + 1, sizeof(*firsts));
	uint32_t *next = mempcpy(firsts, graph->firsts, blocks * sizeof(*firsts));
	uint32_t links = graph->firsts[blocks];
	for (const struct word_group *group = groups; group < end; group++) {
		for (uint64_t starts = group->starts; starts; starts &= starts - 1)
			*next++ = links +
				  __builtin_popcountll(group->pointers & ((starts & -starts) - 1));
		links += __builtin_popcountll(group->pointers);
	}
	*next = links;
	firsts[blocks] = graph->firsts[blocks];
	g_free(graph->firsts);
	graph->firsts = firsts;
}

static bool leads_to_a_block(const struct check *check)
{
	for (size_t part = check->graph.first_root_part; part < check->graph.part_count; part++) {
		const struct edges *edges = &check->graph.parts[part];
		for (size_t i = 0; i < edges->count; i++) {
			if (ranges_contain(check->untraced->memory, edges->places[i]))
				return true;
		}
	}
	return false;
}

struct piece_graph *piece_graph_read(const struct check *check, const GArray *roots)
{
	if (!check->untraced ||
	    !(check->python || check->target.snapshot->own_count || leads_to_a_block(check)))
		return NULL;
	struct link_reader reader = { check, .map = check->untraced };
	reader.graph = g_new0(struct piece_graph, 1);
	reader.graph->firsts = g_new(uint32_t, (size_t)check->index.count + 1);
	reader.root_edges = g_array_new(FALSE, FALSE, sizeof(struct edge));
	reader.root_places = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	read_blocks(&reader);
	read_roots(&reader, roots);
	read_pieces(&reader, roots);
	each_link(&reader, cut_at);
	number_pieces(&reader);
	each_link(&reader, resolve);
	return reader.graph;
}

void piece_graph_free(struct piece_graph *graph)
{
	if (!graph)
		return;
	g_free(graph->firsts);
	g_free(graph->links);
	g_free(graph->from_roots.all);
	g_free(graph->from_roots.places);
	g_free(graph);
}

uint32_t node_holding(const struct check *check, uint64_t address)
{
	uint32_t node = NO_ID;
	if (block_index_may_hold(&check->index, address))
		block_index_find(&check->index, &address, 1, &node);
	uint32_t word = node == NO_ID ? word_number(check->untraced, address) : NO_ID;
	if (word != NO_ID) {
		node = check->index.count + word;
		resolve(check, &node);
	}
	return node;
}

void each_mapped_piece(const struct check *check, piece_visit *visit, void *context)
{
	const struct word_map *map = check->untraced;
	for (const struct word_group *group = map->groups; group < map->groups + map->group_count;
	     group++) {
		if (group->kind != UNTRACED_OWN_MAPPING)
			continue;
		uint32_t started = group->starts_before;
		for (uint64_t rest = group->inside, starts = group->starts; rest; started++) {
			uint64_t part = rest & ((starts & -starts) - 1);
			if (part && started)
				visit(context, check->index.count + started - 1,
				      (uint64_t)__builtin_popcountll(part) * WORD);
			rest &= ~part;
			starts &= starts - 1;
		}
	}
}

#include "tracer/heap/pointer_graph.h"

#include "tracer/base/table.h"
#include "tracer/heap/chunk_links.h"
#include "tracer/heap/interior.h"
#include "tracer/heap/jemalloc_cache.h"
#include "tracer/heap/ranges.h"

enum { BATCH_SIZE = 64 };

struct graph_reader {
	// Until the end, first_edges[i + 1] counts the edges of source i.
	struct pointer_graph graph;
	const struct block_index *index;
	const struct snapshot *snapshot;
	struct scanner *scanner;
	size_t edge_count;
	size_t edge_capacity;
	uint32_t source;
	// Words that may be pointers, waiting to be looked up together.
	uint64_t words[BATCH_SIZE];
	uint64_t places[BATCH_SIZE];
	uint32_t sources[BATCH_SIZE];
	bool may_be_links[BATCH_SIZE];
	size_t word_count;
};

// Whether the word at `index` in the batch, which points `offset` bytes into a block, was written
// by the allocator.
static bool is_the_allocators(const struct graph_reader *reader, size_t index, uint64_t offset)
{
	uint64_t word = reader->words[index];
	return (offset && reader->may_be_links[index] && leads_to_chunk(reader->scanner, word)) ||
	       (word % JEMALLOC_KEY_ALIGNMENT == 0 &&
		is_jemalloc_key(reader->snapshot, reader->scanner, reader->places[index]));
}

static void resolve_words(struct graph_reader *reader)
{
	struct pointer_graph *graph = &reader->graph;
	if (reader->edge_count + BATCH_SIZE > reader->edge_capacity) {
		reader->edge_capacity = reader->edge_capacity * 2 + BATCH_SIZE;
		graph->edges = g_renew(struct edge, graph->edges, reader->edge_capacity);
	}
	uint32_t targets[BATCH_SIZE];
	block_index_find(reader->index, reader->words, reader->word_count, targets);
	for (size_t i = 0; i < reader->word_count; i++) {
		if (targets[i] == NO_ID || targets[i] == reader->sources[i])
			continue;
		uint64_t offset = reader->words[i] - reader->index->blocks[targets[i]].address;
		if (is_the_allocators(reader, i, offset))
			continue;
		graph->edges[reader->edge_count++] =
			(struct edge){ targets[i], MIN(offset, UINT32_MAX) };
		graph->first_edges[reader->sources[i] + 1]++;
	}
	reader->word_count = 0;
}

static void add_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
	struct graph_reader *reader = context;
	const struct block_index *index = reader->index;
	uint32_t source = reader->source;
	if (source < index->count && address == index->blocks[source].address)
		reader->graph.shapes[source] = (uint8_t)interior_shapes(
			reader->snapshot, &index->blocks[source], words[0]);
	for (size_t i = 0; i < count; i++) {
		if (!block_index_may_hold(index, words[i]) || (i && words[i] == words[i - 1]))
			continue;
		reader->words[reader->word_count] = words[i];
		reader->places[reader->word_count] = address + i * sizeof(*words);
		reader->sources[reader->word_count] = source;
		reader->may_be_links[reader->word_count] =
			may_be_chunk_link(address, words, count, i);
		if (++reader->word_count == BATCH_SIZE)
			resolve_words(reader);
	}
}

// Leaves out the blocks inside it, which answer for their own pointers.
static void read_block(struct graph_reader *reader, const struct indexed_block *block)
{
	const struct indexed_block *end = reader->index->blocks + reader->index->count;
	struct range rest = { block->address, block->address + block->size };
	for (const struct indexed_block *inner = block + 1;
	     inner < end && inner->address < rest.end; inner++) {
		scanner_scan(reader->scanner, (struct range){ rest.start, inner->address },
			     add_words, reader);
		rest.start = MAX(rest.start, inner->address + inner->size);
	}
	scanner_scan(reader->scanner, rest, add_words, reader);
}

struct pointer_graph pointer_graph_read(const struct block_index *index, const GArray *roots,
					const struct snapshot *snapshot, struct scanner *scanner)
{
	struct graph_reader reader = {
		.graph.first_edges = table_alloc((size_t)index->count + 2, sizeof(size_t)),
		.graph.shapes = table_alloc(index->count, sizeof(uint8_t)),
		.index = index,
		.snapshot = snapshot,
		.scanner = scanner,
	};
	for (; reader.source < index->count; reader.source++) {
		if (index->blocks[reader.source].state != BLOCK_FREED)
			read_block(&reader, &index->blocks[reader.source]);
	}
	for (guint i = 0; index->count && i < roots->len; i++)
		scanner_scan(scanner, range_at(roots, i), add_words, &reader);
	add_words(&reader, 0, snapshot->root_words, snapshot->root_word_count);
	resolve_words(&reader);
	for (uint32_t i = 0; i <= index->count; i++)
		reader.graph.first_edges[i + 1] += reader.graph.first_edges[i];
	return reader.graph;
}

void pointer_graph_clear(struct pointer_graph *graph)
{
	g_free(graph->edges);
	g_free(graph->first_edges);
	g_free(graph->shapes);
}

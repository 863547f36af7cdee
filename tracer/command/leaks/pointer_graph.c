// Scans the blocks and the roots for words that point into blocks, and looks them up in batches.
#include "tracer/command/leaks/pointer_graph.h"

#include "tracer/allocators/internals/chunk_links.h"
#include "tracer/allocators/internals/jemalloc_cache.h"
#include "tracer/base/ranges.h"
#include "tracer/base/table.h"
#include "tracer/command/leaks/end_pointers.h"
#include "tracer/command/leaks/interior.h"
#include "tracer/command/leaks/slack.h"

enum { BATCH_SIZE = 64, MAX_READERS = 4, MAX_PARTS = 64, PART_SIZE = 4 << 20 };

// What the readers share.
struct graph_job {
	struct pointer_graph graph;
	const struct block_index *index;
	const struct snapshot *snapshot;
	const GArray *roots;
	struct slack_rule slack;
	uint64_t root_bounds[MAX_PARTS + 1]; // Each part has the roots between two of these.
	size_t next_part;
};

// What else a word that points into a block may be.
enum doubt { DOUBT_NONE, DOUBT_CHUNK_LINK, DOUBT_ARRAY_END };

struct graph_reader {
	struct graph_job *job;
	struct scanner *scanner;
	GThread *thread;
	struct edges edges; // Of the current part.
	size_t edge_capacity;
	bool reads_roots;
	uint32_t source; // NO_ID for the roots.
	// Words that may be pointers, waiting to be looked up together.
	uint64_t words[BATCH_SIZE];
	uint64_t places[BATCH_SIZE];
	uint32_t sources[BATCH_SIZE];
	enum doubt doubts[BATCH_SIZE];
	size_t word_count;
};

// Returns whether the word at `index` in the batch, which points `offset` bytes into a block, was
// written by the allocator.
static bool is_the_allocators(const struct graph_reader *reader, size_t index, uint64_t offset)
{
	uint64_t word = reader->words[index];
	return (offset && reader->doubts[index] == DOUBT_CHUNK_LINK &&
		leads_to_chunk(reader->scanner, word)) ||
	       (word % JEMALLOC_KEY_ALIGNMENT == 0 &&
		is_jemalloc_key(reader->job->snapshot, reader->scanner, reader->places[index]));
}

static void resolve_words(struct graph_reader *reader)
{
	struct edges *edges = &reader->edges;
	if (edges->count + BATCH_SIZE > reader->edge_capacity) {
		reader->edge_capacity = reader->edge_capacity * 2 + BATCH_SIZE;
		edges->all = g_renew(struct edge, edges->all, reader->edge_capacity);
		if (reader->reads_roots)
			edges->places = g_renew(uint64_t, edges->places, reader->edge_capacity);
	}
	uint32_t targets[BATCH_SIZE];
	block_index_find(reader->job->index, reader->words, reader->word_count, targets);
	for (size_t i = 0; i < reader->word_count; i++) {
		if (targets[i] == NO_ID || targets[i] == reader->sources[i])
			continue;
		uint64_t offset = reader->words[i] - reader->job->index->blocks[targets[i]].address;
		if (is_the_allocators(reader, i, offset))
			continue;
		bool may_be_end = reader->doubts[i] == DOUBT_ARRAY_END && !offset;
		edges->all[edges->count++] =
			(struct edge){ targets[i], may_be_end ? EDGE_MAY_BE_END
							      : MIN(offset, EDGE_MAY_BE_END - 1) };
		if (reader->reads_roots)
			edges->places[edges->count - 1] = reader->places[i];
		else
			reader->job->graph.edge_ends[reader->sources[i]] = edges->count;
	}
	reader->word_count = 0;
}

static inline void add_word(struct graph_reader *reader, uint64_t place, uint64_t word,
			    enum doubt doubt)
{
	reader->words[reader->word_count] = word;
	reader->places[reader->word_count] = place;
	reader->sources[reader->word_count] = reader->source;
	reader->doubts[reader->word_count] = doubt;
	if (++reader->word_count == BATCH_SIZE)
		resolve_words(reader);
}

// An array that is filled with one pointer would give an edge for each element.
static bool is_inside_run(const uint64_t *words, size_t count, size_t index)
{
	return index >= 2 && index + 1 < count && words[index - 2] == words[index] &&
	       words[index - 1] == words[index] && words[index + 1] == words[index];
}

static void add_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
	struct graph_reader *reader = context;
	const struct block_index *index = reader->job->index;
	uint32_t source = reader->source;
	if (source != NO_ID && address == index->blocks[source].address)
		reader->job->graph.heuristics[source] = (uint8_t)interior_heuristics(
			reader->job->snapshot, &index->blocks[source], words[0]);
	// In a block, a repeat of the last word adds nothing. In the roots it may be another
	// variable.
	uint64_t last = 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t place = address + i * sizeof(*words);
		if (!block_index_may_hold(index, words[i]))
			continue;
		if (index->has_abutting_blocks && count - i >= 3 && may_span_array(words + i) &&
		    spans_block(index, words + i)) {
			add_word(reader, place, MIN(words[i], words[i + 1]), DOUBT_NONE);
			add_word(reader, place + 2 * sizeof(*words), words[i + 2], DOUBT_ARRAY_END);
			i += 2;
		} else if (words[i] != last ||
			   (reader->reads_roots && !is_inside_run(words, count, i))) {
			last = words[i];
			add_word(reader, place, last,
				 may_be_chunk_link(address, words, count, i) ? DOUBT_CHUNK_LINK
									     : DOUBT_NONE);
		}
	}
}

// Leaves out the blocks inside it, which answer for their own pointers.
static void read_block(struct graph_reader *reader, const struct indexed_block *block)
{
	const struct indexed_block *end = reader->job->index->blocks + reader->job->index->count;
	struct range rest = { block->address,
			      block->address +
				      usable_size(reader->job->slack, reader->scanner, block) };
	for (const struct indexed_block *inner = block + 1;
	     inner < end && inner->address < rest.end; inner++) {
		scanner_scan(reader->scanner, (struct range){ rest.start, inner->address },
			     add_words, reader);
		rest.start = MAX(rest.start, inner->address + inner->size);
	}
	scanner_scan(reader->scanner, rest, add_words, reader);
}

static void read_blocks(struct graph_reader *reader, size_t part)
{
	const struct block_index *index = reader->job->index;
	unsigned shift = reader->job->graph.part_shift;
	uint32_t first = part << shift, end = MIN((part + 1) << shift, index->count);
	for (reader->source = first; reader->source < end; reader->source++) {
		if (index->blocks[reader->source].state != BLOCK_FREED)
			read_block(reader, &index->blocks[reader->source]);
	}
	resolve_words(reader);
	size_t *ends = reader->job->graph.edge_ends;
	for (uint32_t i = first + 1; i < end; i++)
		ends[i] = MAX(ends[i], ends[i - 1]);
}

static void read_roots(struct graph_reader *reader, size_t number)
{
	const struct graph_job *job = reader->job;
	uint64_t start = job->root_bounds[number], end = job->root_bounds[number + 1];
	reader->source = NO_ID;
	FOR_EACH_RANGE_WITHIN (root, job->roots, ((struct range){ start, end })) {
		scanner_scan(reader->scanner, root.range, add_words, reader);
	}
	if (number == 0)
		add_words(reader, FIRST_REGISTER_PLACE, job->snapshot->root_words,
			  job->snapshot->root_word_count);
	resolve_words(reader);
}

static void *read_parts(void *context)
{
	struct graph_reader *reader = context;
	struct pointer_graph *graph = &reader->job->graph;
	for (size_t part; (part = __atomic_fetch_add(&reader->job->next_part, 1,
						     __ATOMIC_RELAXED)) < graph->part_count;) {
		reader->reads_roots = part >= graph->first_root_part;
		if (!reader->reads_roots)
			read_blocks(reader, part);
		else
			read_roots(reader, part - graph->first_root_part);
		graph->parts[part] = reader->edges;
		reader->edges = (struct edges){ 0 };
		reader->edge_capacity = 0;
	}
	return NULL;
}

// So that blocks of average size fill about PART_SIZE, unless that makes too many parts.
static unsigned choose_part_shift(const struct block_index *index)
{
	uint64_t average = index->bytes / index->count + sizeof(*index->blocks);
	return g_bit_storage(MAX(PART_SIZE / average, index->count / MAX_PARTS) | 1) - 1;
}

// Divides them at page boundaries into parts of about equal size, and returns how many.
static size_t divide_roots(struct graph_job *job)
{
	uint64_t total = 0, size = 0;
	for (guint i = 0; i < job->roots->len; i++)
		total += range_at(job->roots, i).end - range_at(job->roots, i).start;
	uint64_t share = MAX(total / MAX_PARTS, PART_SIZE);
	size_t count = 1;
	for (guint i = 0; i < job->roots->len; i++) {
		struct range root = range_at(job->roots, i);
		for (size += root.end - root.start; size > share && count < MAX_PARTS;) {
			size -= share;
			job->root_bounds[count++] = (root.end - size) & -(uint64_t)HEAP_PAGE_SIZE;
		}
	}
	job->root_bounds[count] = UINT64_MAX;
	return count;
}

// A reader whose thread does not start leaves its share to the others.
static void run_readers(struct graph_job *job, struct scanner *scanner)
{
	size_t count = MIN(MIN(g_get_num_processors(), MAX_READERS), job->graph.part_count - 1);
	struct graph_reader readers[MAX_READERS] = { { .job = job, .scanner = scanner } };
	for (size_t i = 1; i < count; i++) {
		readers[i] =
			(struct graph_reader){ .job = job, .scanner = scanner_new(job->snapshot) };
		readers[i].thread = g_thread_try_new("leak-check", read_parts, &readers[i], NULL);
	}
	read_parts(&readers[0]);
	for (size_t i = 1; i < count; i++) {
		if (readers[i].thread)
			g_thread_join(readers[i].thread);
		scanner_absorb(scanner, readers[i].scanner);
	}
}

struct pointer_graph pointer_graph_read(const struct target *target,
					const struct block_index *index, const GArray *roots)
{
	if (!index->count)
		return (struct pointer_graph){ 0 };
	struct graph_job job = { .index = index,
				 .snapshot = target->snapshot,
				 .roots = roots,
				 .slack = slack_rule_of(target) };
	struct pointer_graph *graph = &job.graph;
	graph->part_shift = choose_part_shift(index);
	graph->first_root_part = ((index->count - 1) >> graph->part_shift) + 1;
	graph->part_count = graph->first_root_part + divide_roots(&job);
	graph->parts = g_new(struct edges, graph->part_count);
	graph->edge_ends = table_alloc(index->count, sizeof(*graph->edge_ends));
	graph->heuristics = table_alloc(index->count, sizeof(*graph->heuristics));
	run_readers(&job, target->scanner);
	return *graph;
}

void pointer_graph_clear(struct pointer_graph *graph)
{
	for (size_t i = 0; i < graph->part_count; i++) {
		g_free(graph->parts[i].all);
		g_free(graph->parts[i].places);
	}
	g_free(graph->parts);
	g_free(graph->edge_ends);
	g_free(graph->heuristics);
}

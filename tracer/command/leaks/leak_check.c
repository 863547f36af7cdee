// Marks the graph of pointers as memcheck does: reachable, then possible, then lost and indirect.
#include "tracer/command/leaks/leak_check.h"

#include "tracer/base/table.h"
#include "tracer/command/heap/runtime.h"
#include "tracer/command/leaks/block_index.h"
#include "tracer/command/leaks/interior.h"
#include "tracer/command/leaks/pointer_graph.h"
#include "tracer/command/leaks/roots.h"
#include "tracer/command/leaks/scanner.h"

enum { PREFETCH_DISTANCE = 8 };

struct node {
	uint8_t kind : 2; // An enum leak_kind. Starts as LEAK_LOST, and only rises.
	// Kept by the runtime or the allocator, which may well point into its middle.
	bool internal : 1;
	bool opaque : 1; // Its pointers are not followed.
	bool nested : 1;
};

struct checker {
	const struct heap *heap;
	const struct snapshot *snapshot;
	struct scanner *scanner;
	struct block_index index;
	struct pointer_graph graph;
	struct node *nodes; // One for each block of the index.
	uint32_t *pending; // A queue of the blocks whose edges are to be followed.
	size_t pending_count;
};

static void describe_blocks(struct checker *checker)
{
	const struct heap *heap = checker->heap;
	struct runtime_sites *sites = runtime_sites_new(model_catalog(heap->model));
	uint8_t *roles = table_alloc(heap->owners->len, sizeof(*roles));
	for (guint i = 0; i < heap->owners->len; i++) {
		const struct owner *owner = heap_owner(heap, i);
		if (owner->live_blocks)
			roles[i] = runtime_site_role(sites, heap_site(heap, owner->site)->info);
	}
	runtime_sites_free(sites);
	for (uint32_t i = 0; i < checker->index.count; i++) {
		const struct indexed_block *block = &checker->index.blocks[i];
		checker->nodes[i].internal =
			block->state != BLOCK_LIVE || roles[block->owner] >= ROLE_RUNTIME;
		checker->nodes[i].opaque = roles[block->owner] == ROLE_STDIO_BUFFER;
		checker->nodes[i].nested = block->outer != NO_ID;
	}
	g_free(roles);
}

static bool owns(struct checker *checker, struct edge edge)
{
	return edge.offset == 0 || checker->nodes[edge.target].internal ||
	       interior_owns(checker->snapshot, checker->scanner,
			     &checker->index.blocks[edge.target],
			     checker->graph.shapes[edge.target], edge.offset);
}

static void raise_to(struct checker *checker, uint32_t block, enum leak_kind kind)
{
	checker->nodes[block].kind = kind;
	checker->pending[checker->pending_count++] = block;
}

// For LEAK_REACHABLE only owning pointers count.
static inline void follow(struct checker *checker, struct edges edges, enum leak_kind kind)
{
	for (size_t i = 0; i < edges.count; i++) {
		if (checker->nodes[edges.all[i].target].kind < kind &&
		    (kind != LEAK_REACHABLE || owns(checker, edges.all[i])))
			raise_to(checker, edges.all[i].target, kind);
	}
}

static void follow_roots(struct checker *checker, enum leak_kind kind)
{
	for (size_t i = checker->graph.first_root_part; i < checker->graph.part_count; i++)
		follow(checker, checker->graph.parts[i], kind);
}

// Raises to `kind` all that the pending blocks lead to. A block in use keeps the one around it in
// use.
static void spread(struct checker *checker, enum leak_kind kind)
{
	const struct pointer_graph *graph = &checker->graph;
	for (size_t next = 0; next < checker->pending_count; next++) {
		const uint32_t *queue = checker->pending + next;
		if (next + 2 * PREFETCH_DISTANCE < checker->pending_count) {
			__builtin_prefetch(&graph->edge_ends[queue[2 * PREFETCH_DISTANCE]]);
			__builtin_prefetch(edges_from(graph, queue[PREFETCH_DISTANCE]).all);
		}
		uint32_t source = queue[0];
		if (!checker->nodes[source].opaque)
			follow(checker, edges_from(graph, source), kind);
		if (checker->nodes[source].nested && kind != LEAK_INDIRECT) {
			uint32_t outer = checker->index.blocks[source].outer;
			if (checker->nodes[outer].kind < kind)
				raise_to(checker, outer, kind);
		}
	}
	checker->pending_count = 0;
}

static void mark(struct checker *checker)
{
	uint32_t count = checker->index.count;
	follow_roots(checker, LEAK_REACHABLE);
	spread(checker, LEAK_REACHABLE);

	follow_roots(checker, LEAK_POSSIBLE);
	for (uint32_t i = 0; i < count; i++) {
		if (checker->nodes[i].kind == LEAK_REACHABLE)
			checker->pending[checker->pending_count++] = i;
	}
	spread(checker, LEAK_POSSIBLE);

	// Each block still unmarked leads a group, until a later leader turns out to point to it.
	// Marking the leader meanwhile leaves one block of each lost cycle as lost.
	for (uint32_t i = 0; i < count; i++) {
		if (checker->nodes[i].kind != LEAK_LOST || checker->nodes[i].internal)
			continue;
		raise_to(checker, i, LEAK_INDIRECT);
		spread(checker, LEAK_INDIRECT);
		checker->nodes[i].kind = LEAK_LOST;
	}
}

static struct verdict sum_up(const struct checker *checker)
{
	const struct heap *heap = checker->heap;
	g_autofree struct leak_group *amounts =
		table_alloc(heap->owners->len, LEAK_KIND_COUNT * sizeof(*amounts));
	for (uint32_t i = 0; i < checker->index.count; i++) {
		const struct indexed_block *block = &checker->index.blocks[i];
		enum leak_kind kind =
			checker->nodes[i].internal ? LEAK_REACHABLE : checker->nodes[i].kind;
		if (block->state == BLOCK_LIVE) {
			struct leak_group *sum =
				&amounts[(size_t)block->owner * LEAK_KIND_COUNT + kind];
			sum->blocks++;
			sum->bytes += block->size;
		}
	}
	GArray *groups = g_array_new(FALSE, FALSE, sizeof(struct leak_group));
	for (size_t i = 0; i < (size_t)heap->owners->len * LEAK_KIND_COUNT; i++) {
		const struct owner *owner = heap_owner(heap, (uint32_t)(i / LEAK_KIND_COUNT));
		struct leak_group group = { owner->site, owner->thread, i % LEAK_KIND_COUNT,
					    amounts[i].blocks, amounts[i].bytes };
		if (group.blocks)
			g_array_append_val(groups, group);
	}
	struct verdict verdict = { .group_count = groups->len };
	verdict.groups = (void *)g_array_free(groups, FALSE);
	return verdict;
}

bool leak_check(const struct model *model, uint32_t process, const struct snapshot *snapshot,
		struct verdict *ret, GError **error)
{
	struct checker checker = { .heap = model_heap(model, process),
				   .snapshot = snapshot,
				   .scanner = scanner_new(snapshot) };
	block_index_init(&checker.index, checker.heap);
	size_t count = checker.index.count;
	checker.nodes = table_alloc(count, sizeof(*checker.nodes));
	checker.pending = g_new(uint32_t, count);

	struct memory_survey survey =
		survey_memory(checker.heap, &checker.index, snapshot, checker.scanner);
	checker.graph = pointer_graph_read(&checker.index, survey.roots, snapshot, checker.scanner);
	describe_blocks(&checker);
	mark(&checker);
	bool ok = !count || scanner_check(checker.scanner, error);
	if (ok) {
		*ret = sum_up(&checker);
		ret->resident_heap_bytes = survey.resident_heap_bytes;
	}

	g_array_unref(survey.roots);
	g_free(checker.nodes);
	pointer_graph_clear(&checker.graph);
	g_free(checker.pending);
	block_index_clear(&checker.index);
	scanner_free(checker.scanner);
	return ok;
}

void verdict_clear(struct verdict *verdict)
{
	g_free((void *)verdict->groups);
	*verdict = (struct verdict){ 0 };
}

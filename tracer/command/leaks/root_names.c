// Finds the variable, frame or mapping that an address of the roots lies in.
#include "tracer/command/leaks/root_names.h"

#include <inttypes.h>

#include "tracer/command/leaks/stack_roots.h"
#include "tracer/command/leaks/stack_walk.h"
#include "tracer/command/leaks/thread_descriptor.h"
#include "tracer/command/leaks/variables.h"
#include "unwind/demangle.h"
#include "unwind/range_index.h"

static const char runtime[] = "the runtime";

// In data without symbols, pointers to one site's blocks that lie this close are one array.
enum { LARGEST_GAP_IN_ARRAY = 256 };

// What sets a root apart from the others. Threads of one name share their roots.
struct root_identity {
	enum root_kind kind;
	const struct loaded_image *image;
	const char *text; // A symbol, or the name of a mapping.
	const char *thread;
	uint64_t offset; // In the image: of a variable without a symbol, or of an instruction.
};

// A frame, or the part of a stack above the frames that are known.
struct stack_part {
	const char *thread;
	uint64_t instruction; // Or 0.
};

struct root_names {
	const struct check *check;
	const struct target *target;
	struct variables *variables;
	GArray *stack_parts; // A range index of struct stack_part.
	GArray *registers; // Likewise, by the place of a thread's registers.
	GPtrArray *identities; // By number.
	GHashTable *numbers; // From an identity to its number plus one.
	// The last answer, and the places for which it holds.
	uint32_t last;
	struct range extent;
	bool is_array; // It holds only for pointers to the blocks of `site`.
	uint32_t site;
};

static guint hash_identity(const void *key)
{
	const struct root_identity *root = key;
	return g_direct_hash(root->text) + 31 * g_direct_hash(root->thread) + (guint)root->offset;
}

static gboolean same_identity(const void *left, const void *right)
{
	const struct root_identity *a = left, *b = right;
	return a->kind == b->kind && a->image == b->image && a->text == b->text &&
	       a->thread == b->thread && a->offset == b->offset;
}

static uint32_t number_of(struct root_names *names, struct root_identity identity)
{
	guint number = GPOINTER_TO_UINT(g_hash_table_lookup(names->numbers, &identity));
	if (number)
		return number - 1;
	void *copy = g_memdup2(&identity, sizeof(identity));
	g_ptr_array_add(names->identities, copy);
	g_hash_table_insert(names->numbers, copy, GUINT_TO_POINTER(names->identities->len));
	return names->identities->len - 1;
}

static const char *thread_name(const struct root_names *names, const struct thread_snapshot *thread)
{
	const struct model *model = names->target->heap->model;
	return thread->id < model_thread_count(model) ? model_thread(model, thread->id)->name : "";
}

static void add_part(GArray *index, struct range memory, struct stack_part part)
{
	if (memory.start < memory.end)
		range_index_add(index, memory.start, memory.end, g_memdup2(&part, sizeof(part)));
}

// A thread mostly waits in the C library, and the registers that outlast that are its caller's.
static void add_thread(struct root_names *names, const struct thread_snapshot *thread)
{
	struct stack_walk walk = stack_walk(names->target, thread);
	const char *name = thread_name(names, thread);
	uint64_t caller = 0;
	struct range stack = thread_stack(names->target, thread, thread->frame.rsp);
	add_part(names->stack_parts, stack, (struct stack_part){ name, 0 });
	for (guint i = 0; i < walk.frames->len; i++) {
		struct stack_frame frame = g_array_index(walk.frames, struct stack_frame, i);
		const struct loaded_image *image =
			target_image_at(names->target, frame.instruction);
		if (!caller && image && !image->is_system)
			caller = frame.instruction;
		if (i == 0)
			frame.memory.start = thread->stack_pointer;
		add_part(names->stack_parts, frame.memory,
			 (struct stack_part){ name, frame.instruction });
	}
	add_part(names->registers, register_places(thread), (struct stack_part){ name, caller });
	g_array_unref(walk.frames);
}

struct root_names *root_names_new(const struct check *check)
{
	const struct target *target = &check->target;
	struct root_names *names = g_new(struct root_names, 1);
	*names = (struct root_names){ check,
				      target,
				      variables_new(target),
				      range_index_create(),
				      range_index_create(),
				      g_ptr_array_new_with_free_func(g_free),
				      .numbers = g_hash_table_new(hash_identity, same_identity) };
	for (size_t i = 0; i < target->snapshot->thread_count; i++) {
		const struct thread_snapshot *thread = &target->snapshot->threads[i];
		// The descriptor holds the thread's argument and its result.
		struct range descriptor = { thread->thread_pointer,
					    thread->thread_pointer + DESCRIPTOR_SIZE };
		if (thread->thread_pointer)
			add_part(names->stack_parts, descriptor,
				 (struct stack_part){ thread_name(names, thread), 0 });
		if (!thread->finished)
			add_thread(names, thread);
	}
	range_index_sort(names->stack_parts);
	range_index_sort(names->registers);
	return names;
}

static void free_parts(GArray *index)
{
	for (guint i = 0; i < index->len; i++)
		g_free((void *)g_array_index(index, struct indexed_range, i).value);
	g_array_unref(index);
}

void root_names_free(struct root_names *names)
{
	variables_free(names->variables);
	free_parts(names->stack_parts);
	free_parts(names->registers);
	g_hash_table_unref(names->numbers);
	g_ptr_array_unref(names->identities);
	g_free(names);
}

// The frames of one function are one root, wherever in it each is.
static struct root_identity identify_frame(const struct root_names *names, enum root_kind kind,
					   const struct stack_part *part)
{
	struct root_identity root = { kind, target_image_at(names->target, part->instruction),
				      .thread = part->thread };
	if (!root.image || !root.image->file)
		return (struct root_identity){ kind, .thread = part->thread };
	root.offset = part->instruction - root.image->bias;
	if (module_has_cfi(root.image->file, root.offset))
		root.offset = module_function_bounds(root.image->file, root.offset).start;
	return root;
}

// The cache of libc's malloc in a thread's storage leads to free blocks, and through their stale
// pointers to anything, so it must come last.
static struct root_identity identify_variable(const struct root_names *names,
					      const struct variable *variable)
{
	if (!variable->image)
		return (struct root_identity){ ROOT_TLS,
					       .thread = thread_name(names, variable->thread) };
	const struct loaded_image *image = variable->image;
	if (variable->thread && image->allocator && image->is_system)
		return (struct root_identity){ ROOT_UNKNOWN, .text = runtime };
	uint64_t start = variable->memory.start - image->bias;
	return (struct root_identity){ variable->thread ? ROOT_TLS : ROOT_GLOBAL, image,
				       variable->symbol,
				       .offset = !variable->symbol  ? variable->offset
						 : variable->thread ? 0
								    : start };
}

static bool is_older_heap(const struct word_map *untraced, uint64_t place)
{
	uint32_t word = untraced ? word_number(untraced, place) : NO_ID;
	return word != NO_ID && group_of(untraced, word)->kind == UNTRACED_OLDER_HEAP;
}

static struct root_identity identify_mapping(const struct root_names *names, uint64_t place)
{
	const char *older = names->target->heap->info.origin == ORIGIN_FORK
				    ? "memory from before the fork"
				    : "memory from before the attach";
	if (is_older_heap(names->check->untraced, place))
		return (struct root_identity){ ROOT_UNKNOWN, .text = older };
	const struct mapping *mapping = snapshot_mapping_at(names->target->snapshot, place);
	const char *name = mapping && *mapping->name ? mapping->name : "anonymous mappings";
	return (struct root_identity){ ROOT_MAPPING,
				       .text = catalog_intern(names->target->catalog, name) };
}

// Also sets the extent. Threads' storage and stacks may lie anywhere in a mapping, so that of a
// mapping is kept short.
static struct root_identity identify(struct root_names *names, uint64_t place)
{
	const struct indexed_range *part = range_index_find(names->registers, place);
	struct variable variable;
	names->extent = (struct range){ 0 };
	names->is_array = false;
	if (part)
		return identify_frame(names, ROOT_REGISTER, part->value);
	if (variable_at(names->variables, place, &variable)) {
		names->extent = variable.memory;
		names->is_array = variable.image && !variable.symbol;
		return identify_variable(names, &variable);
	}
	part = range_index_find(names->stack_parts, place);
	if (part && ((const struct stack_part *)part->value)->instruction)
		names->extent = (struct range){ part->start, part->end };
	if (part)
		return identify_frame(names, ROOT_STACK, part->value);
	names->extent = (struct range){ place, (place | (HEAP_PAGE_SIZE - 1)) + 1 };
	return identify_mapping(names, place);
}

uint32_t root_at(struct root_names *names, uint64_t place, uint32_t site)
{
	bool is_known = place >= names->extent.start && place < names->extent.end;
	if (!is_known || (names->is_array && site != names->site))
		names->last = number_of(names, identify(names, place));
	names->site = site;
	if (names->is_array)
		names->extent = (struct range){ place, place + LARGEST_GAP_IN_ARRAY };
	return names->last;
}

uint32_t named_root(struct root_names *names, enum root_kind kind, const char *name)
{
	return number_of(names, (struct root_identity){ kind, .text = name });
}

uint32_t runtime_root(struct root_names *names)
{
	return named_root(names, ROOT_UNKNOWN, runtime);
}

uint32_t root_count(const struct root_names *names)
{
	return names->identities->len;
}

bool root_is_own_variable(const struct root_names *names, uint32_t root)
{
	const struct root_identity *identity = names->identities->pdata[root];
	return identity->text && identity->image && !identity->image->is_system;
}

enum root_kind root_kind_of(const struct root_names *names, uint32_t root)
{
	return ((const struct root_identity *)names->identities->pdata[root])->kind;
}

struct function_search {
	uint64_t offset;
	const char *name;
};

static void match_function(const struct symbol *symbol, void *context)
{
	struct function_search *search = context;
	if (search->offset - symbol->offset < symbol->size && (!search->name || symbol->global))
		search->name = symbol->name;
}

// Symbols suffice, and debug information would take long to read while the process stands still.
static void append_symbol(GString *name, const struct root_identity *root, const char *symbol)
{
	g_autofree char *plain = symbol ? demangle(symbol) : NULL;
	if (plain)
		g_string_replace(g_string_append(name, plain), "[abi:cxx11]", "", 0);
	else
		g_string_append_printf(name, "%s+0x%" PRIx64, root->image->name, root->offset);
}

static void append_function(GString *name, const struct root_identity *root)
{
	struct function_search search = { root->offset, NULL };
	module_each_function(root->image->file, !root->image->is_system, match_function, &search);
	append_symbol(name, root, search.name);
}

const char *root_name(struct root_names *names, uint32_t number)
{
	const struct root_identity *root = names->identities->pdata[number];
	g_autoptr(GString) name = g_string_new(NULL);
	if (root->thread)
		g_string_printf(name, "thread %s%s", root->thread, root->image ? " in " : "");
	if (root->thread && root->image)
		append_function(name, root);
	else if (root->image)
		append_symbol(name, root, root->text);
	else if (root->text)
		g_string_append(name, root->text);
	return catalog_intern(names->target->catalog, name->str);
}

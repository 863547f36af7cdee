// Indexes the data symbols of modules, and finds each thread's copy of their thread-local storage.
#include "tracer/command/leaks/variables.h"

#include <link.h>

#include "tracer/base/for_each.h"
#include "tracer/base/ranges.h"
#include "unwind/range_index.h"

// A thread's second word points to its vector of blocks, by module number.
enum { WORD = sizeof(uint64_t), VECTOR_ENTRY_SIZE = 2 * WORD, MAX_MODULES = 1 << 16 };

struct symbol_tables {
	GArray *global; // Range indexes whose values are names.
	GArray *local;
};

struct thread_block {
	const struct loaded_image *image;
	const struct thread_snapshot *thread;
};

struct variables {
	const struct target *target;
	struct symbol_tables *tables; // By image.
	GArray *storage; // A range index of struct thread_block.
};

static void add_storage(struct variables *variables, uint64_t start, uint64_t size,
			struct thread_block block)
{
	range_index_add(variables->storage, start, start + size, g_memdup2(&block, sizeof(block)));
}

// With `number` 0, the module is the program, whose block lies just below the thread pointer.
static void add_module_storage(struct variables *variables, const struct loaded_image *image,
			       uint64_t number)
{
	const struct target *target = variables->target;
	uint64_t size = module_thread_local_size(image->file);
	for (size_t i = 0; size && i < target->snapshot->thread_count; i++) {
		const struct thread_snapshot *thread = &target->snapshot->threads[i];
		uint64_t start = thread->thread_pointer - size;
		if (number) {
			uint64_t vector = target_word(target, thread->thread_pointer + WORD);
			bool is_listed = number <= target_word(target, vector - VECTOR_ENTRY_SIZE);
			start = is_listed ? target_word(target, vector + number * VECTOR_ENTRY_SIZE)
					  : 0;
		}
		if (!thread->finished && start && start + size > start)
			add_storage(variables, start, size, (struct thread_block){ image, thread });
	}
}

// glibc tells debuggers its list of modules, and where in each entry the module's number is.
static void add_library_storage(struct variables *variables)
{
	const struct target *target = variables->target;
	uint64_t number_offset, list = target_runtime_variable(target, "_r_debug");
	if (!list ||
	    !target_published_offset(target, "_thread_db_link_map_l_tls_modid", &number_offset))
		return;
	uint64_t entry = target_word(target, list + offsetof(struct r_debug, r_map));
	for (size_t i = 0; entry && i < MAX_MODULES; i++) {
		const struct loaded_image *image = target_image_at(
			target, target_word(target, entry + offsetof(struct link_map, l_ld)));
		uint64_t number = target_word(target, entry + number_offset);
		if (i && image && image->file && number)
			add_module_storage(variables, image, number);
		entry = target_word(target, entry + offsetof(struct link_map, l_next));
	}
}

// glibc's descriptor has the first values of pthread_setspecific(), and just after them the
// pointers to the rest.
static void add_key_storage(struct variables *variables)
{
	enum { FIRST_VALUES_SIZE = 32 * 2 * WORD, POINTERS_SIZE = 32 * WORD };
	const struct snapshot *snapshot = variables->target->snapshot;
	uint64_t offset;
	if (!target_published_offset(variables->target, "_thread_db_pthread_specific", &offset))
		return;
	for (size_t i = 0; i < snapshot->thread_count; i++) {
		const struct thread_snapshot *thread = &snapshot->threads[i];
		if (!thread->finished && thread->thread_pointer)
			add_storage(variables, thread->thread_pointer + offset - FIRST_VALUES_SIZE,
				    FIRST_VALUES_SIZE + POINTERS_SIZE,
				    (struct thread_block){ NULL, thread });
	}
}

// The program lies below its libraries, unless it was started through the loader.
static const struct loaded_image *find_program(const struct target *target)
{
	FOR_EACH_IMAGE (image, target) {
		if (image->file && !*module_soname(image->file))
			return image;
	}
	return NULL;
}

struct variables *variables_new(const struct target *target)
{
	struct variables *variables = g_new(struct variables, 1);
	*variables = (struct variables){ target, g_new0(struct symbol_tables, target->images->len),
					 range_index_create() };
	const struct loaded_image *program = find_program(target);
	if (program)
		add_module_storage(variables, program, 0);
	add_library_storage(variables);
	add_key_storage(variables);
	range_index_sort(variables->storage);
	// The loader may put the next block into a block's padding.
	struct indexed_range *blocks = (void *)variables->storage->data;
	for (guint i = 1; i < variables->storage->len; i++)
		blocks[i - 1].end = MIN(blocks[i - 1].end, blocks[i].start);
	return variables;
}

void variables_free(struct variables *variables)
{
	for (guint i = 0; i < variables->target->images->len; i++) {
		g_clear_pointer(&variables->tables[i].global, g_array_unref);
		g_clear_pointer(&variables->tables[i].local, g_array_unref);
	}
	for (guint i = 0; i < variables->storage->len; i++)
		g_free((void *)g_array_index(variables->storage, struct indexed_range, i).value);
	g_array_unref(variables->storage);
	g_free(variables->tables);
	g_free(variables);
}

void variables_add_copies(const struct variables *variables, const struct loaded_image *image,
			  struct range offsets, GArray *set)
{
	FOR_EACH_ELEMENT (const struct indexed_range, copy, variables->storage) {
		if (((const struct thread_block *)copy->value)->image == image)
			ranges_add(set, copy->start + offsets.start,
				   MIN(copy->start + offsets.end, copy->end));
	}
}

static void add_symbol(const struct symbol *symbol, void *context)
{
	const struct symbol_tables *tables = context;
	if (symbol->size >= WORD)
		range_index_add(symbol->is_thread_local ? tables->local : tables->global,
				symbol->offset, symbol->offset + symbol->size, symbol->name);
}

// The runtime's variables are seldom the answer, and not worth the search for its debug file.
static const struct symbol_tables *tables_of(struct variables *variables,
					     const struct loaded_image *image)
{
	struct symbol_tables *tables =
		&variables->tables[image - (const struct loaded_image *)(void *)
						   variables->target->images->data];
	if (tables->global)
		return tables;
	*tables = (struct symbol_tables){ range_index_create(), range_index_create() };
	if (image->file)
		module_each_variable(image->file, !image->is_system, add_symbol, tables);
	range_index_sort(tables->global);
	range_index_sort(tables->local);
	return tables;
}

bool variable_at(struct variables *variables, uint64_t address, struct variable *ret)
{
	const struct indexed_range *storage = range_index_find(variables->storage, address);
	const struct thread_block *block = storage ? storage->value : NULL;
	const struct loaded_image *image =
		block ? block->image : target_image_at(variables->target, address);
	*ret = (struct variable){ image, .thread = block ? block->thread : NULL };
	if (!image)
		return block != NULL;
	const struct symbol_tables *tables = tables_of(variables, image);
	uint64_t base = block ? storage->start : image->bias;
	ret->offset = address - base;
	const struct indexed_range *symbol =
		range_index_find(block ? tables->local : tables->global, ret->offset);
	if (symbol) {
		ret->symbol = symbol->value;
		ret->memory = (struct range){ base + symbol->start, base + symbol->end };
	}
	return true;
}

// Follows the arenas of one process: their handles, their blocks and each thread's choice.
#include "tracer/command/heap/arenas.h"

#include "tracer/base/map.h"
#include "tracer/command/heap/runtime.h"

// Handles are addresses or small indexes, and two allocators may use the same index.
enum { MODULE_SHIFT = 47 };

struct arena {
	uint32_t module;
	struct map addresses;
	GArray *keys; // Of its handles.
};

// The maps hold pointers to struct arena.
struct arenas {
	const struct catalog *catalog;
	GHashTable *all; // It owns them.
	struct map by_key;
	struct map by_address;
	struct map chosen; // By thread, until its call ends.
	struct map defaults; // By thread.
};

static void destroy_arena(void *pointer)
{
	struct arena *arena = pointer;
	map_clear(&arena->addresses);
	g_array_unref(arena->keys);
	g_free(arena);
}

struct arenas *arenas_new(const struct catalog *catalog)
{
	struct arenas *arenas = g_new(struct arenas, 1);
	*arenas = (struct arenas){ catalog,
				   .all = g_hash_table_new_full(NULL, NULL, destroy_arena, NULL) };
	return arenas;
}

void arenas_free(struct arenas *arenas)
{
	if (!arenas)
		return;
	g_hash_table_unref(arenas->all);
	map_clear(&arenas->by_key);
	map_clear(&arenas->by_address);
	map_clear(&arenas->chosen);
	map_clear(&arenas->defaults);
	g_free(arenas);
}

static struct arena *find(const struct map *map, uint64_t key)
{
	const uint64_t *value = map_find(map, key);
	return value ? GSIZE_TO_POINTER(*value) : NULL;
}

static void store(struct map *map, uint64_t key, struct arena *arena)
{
	*map_insert(map, key) = GPOINTER_TO_SIZE(arena);
}

static void add_key(struct arenas *arenas, struct arena *arena, uint64_t key)
{
	if (find(&arenas->by_key, key) != arena)
		g_array_append_val(arena->keys, key);
	store(&arenas->by_key, key, arena);
}

// An arena from before an attach or a fork is first heard of when it is used.
static struct arena *find_or_add(struct arenas *arenas, uint64_t key, uint32_t module)
{
	struct arena *arena = find(&arenas->by_key, key);
	if (arena)
		return arena;
	arena = g_new(struct arena, 1);
	*arena = (struct arena){ module, .keys = g_array_new(FALSE, FALSE, sizeof(key)) };
	g_hash_table_add(arenas->all, arena);
	add_key(arenas, arena, key);
	return arena;
}

static GArray *take_addresses(struct arenas *arenas, struct arena *arena)
{
	GArray *addresses =
		g_array_sized_new(FALSE, FALSE, sizeof(uint64_t), (guint)arena->addresses.count);
	for (struct map_cursor entry = { 0 }; map_next(&arena->addresses, &entry);) {
		g_array_append_val(addresses, entry.key);
		map_remove(&arenas->by_address, entry.key);
	}
	map_clear(&arena->addresses);
	return addresses;
}

static void forget_choices(struct map *by_thread, const struct arena *arena)
{
	for (struct map_cursor entry = { 0 }; map_next(by_thread, &entry);) {
		if (entry.value == GPOINTER_TO_SIZE(arena))
			*map_find(by_thread, entry.key) = 0;
	}
}

// Returns the addresses that it had.
static GArray *remove_arena(struct arenas *arenas, struct arena *arena)
{
	GArray *addresses = take_addresses(arenas, arena);
	for (guint i = 0; i < arena->keys->len; i++) {
		uint64_t key = g_array_index(arena->keys, uint64_t, i);
		if (find(&arenas->by_key, key) == arena)
			map_remove(&arenas->by_key, key);
	}
	forget_choices(&arenas->chosen, arena);
	forget_choices(&arenas->defaults, arena);
	g_hash_table_remove(arenas->all, arena);
	return addresses;
}

GArray *arenas_apply(struct arenas *arenas, const struct call *call, uint32_t module)
{
	uint64_t key = (call->detail ^ (uint64_t)module << MODULE_SHIFT) & INT64_MAX;
	struct arena *chosen = find(&arenas->chosen, call->thread);
	if (chosen && call->size == ARENA_CHOSEN)
		return NULL;
	map_remove(&arenas->chosen, call->thread);
	if (chosen && call->size == ARENA_ALIASED)
		add_key(arenas, chosen, key);
	if (call->size == ARENA_ALIASED || call->size >= ARENA_UNCHANGED)
		return NULL;
	struct arena *arena = find_or_add(arenas, key, module);
	switch (call->size) {
	case ARENA_CHOSEN:
		store(&arenas->chosen, call->thread, arena);
		return NULL;
	case ARENA_MADE_DEFAULT:
		store(&arenas->defaults, call->thread, arena);
		return NULL;
	case ARENA_RESET:
		return take_addresses(arenas, arena);
	case ARENA_DESTROYED:
		return remove_arena(arenas, arena);
	default:
		// A new arena may have the handle of one that ended unseen, with its thread.
		g_array_unref(remove_arena(arenas, arena));
		return NULL;
	}
}

// An operator new passes its calls on: the runtime's to malloc, the program's to what it likes.
static bool leads_to(const struct catalog *catalog, const struct allocator_info *allocator,
		     uint32_t module, const GArray *hooked)
{
	if (allocator->module == module)
		return true;
	if (!g_str_has_prefix(allocator->symbol, "_Zn"))
		return false;
	if (!runtime_is_system_module(catalog, allocator->module))
		return true;
	for (guint i = 0; i < hooked->len; i++) {
		const struct allocator_info *other =
			catalog_allocator(catalog, g_array_index(hooked, uint32_t, i));
		if (other->module == module && g_str_equal(other->symbol, "malloc"))
			return true;
	}
	return false;
}

void arenas_note_call(struct arenas *arenas, const struct call *call, uint32_t allocator,
		      const GArray *hooked)
{
	struct arena *arena = find(&arenas->chosen, call->thread);
	if (arena) {
		map_remove(&arenas->chosen, call->thread);
	} else {
		arena = find(&arenas->defaults, call->thread);
		if (arena &&
		    !leads_to(arenas->catalog, catalog_allocator(arenas->catalog, allocator),
			      arena->module, hooked))
			arena = NULL;
	}
	// A block that is resized in place stays where it was.
	if (!call->result || call->result == call->pointer || call->result > INT64_MAX)
		return;
	struct arena *previous = find(&arenas->by_address, call->result);
	if (previous == arena)
		return;
	if (previous) {
		map_remove(&previous->addresses, call->result);
		map_remove(&arenas->by_address, call->result);
	}
	if (arena) {
		map_insert(&arena->addresses, call->result);
		store(&arenas->by_address, call->result, arena);
	}
}

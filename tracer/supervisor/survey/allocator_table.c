#include "tracer/supervisor/survey/allocator_table.h"

#include <glib.h>
#include <string.h>

// clang-format off
#define C(symbol, kind) { symbol, kind, FAMILY_MALLOC, ROLE_ALLOCATOR }
#define NEW(symbol, kind) { symbol, kind, FAMILY_NEW, ROLE_ALLOCATOR }
#define NEW_ARRAY(symbol, kind) { symbol, kind, FAMILY_NEW_ARRAY, ROLE_ALLOCATOR }
#define ANY(symbol, kind) { symbol, kind, FAMILY_ANY, ROLE_ALLOCATOR }
// clang-format on

const struct allocator_row allocator_table[] = {
	// C and POSIX
	C("malloc", KIND_MALLOC),
	C("valloc", KIND_MALLOC),
	C("pvalloc", KIND_MALLOC),
	C("calloc", KIND_CALLOC),
	C("realloc", KIND_REALLOC),
	C("reallocf", KIND_REALLOC),
	C("reallocarray", KIND_REALLOCARRAY),
	C("aligned_alloc", KIND_MEMALIGN),
	C("memalign", KIND_MEMALIGN),
	C("posix_memalign", KIND_POSIX_MEMALIGN),
	C("free", KIND_FREE),
	C("cfree", KIND_FREE),
	C("free_sized", KIND_FREE),
	C("free_aligned_sized", KIND_FREE),
	// C++: plain, nothrow, aligned and sized
	NEW("_Znwm", KIND_MALLOC),
	NEW("_ZnwmRKSt9nothrow_t", KIND_MALLOC),
	NEW("_ZnwmSt11align_val_t", KIND_ALIGNED_NEW),
	NEW("_ZnwmSt11align_val_tRKSt9nothrow_t", KIND_ALIGNED_NEW),
	NEW("_ZdlPv", KIND_FREE),
	NEW("_ZdlPvm", KIND_FREE),
	NEW("_ZdlPvRKSt9nothrow_t", KIND_FREE),
	NEW("_ZdlPvSt11align_val_t", KIND_FREE),
	NEW("_ZdlPvmSt11align_val_t", KIND_FREE),
	NEW("_ZdlPvSt11align_val_tRKSt9nothrow_t", KIND_FREE),
	NEW_ARRAY("_Znam", KIND_MALLOC),
	NEW_ARRAY("_ZnamRKSt9nothrow_t", KIND_MALLOC),
	NEW_ARRAY("_ZnamSt11align_val_t", KIND_ALIGNED_NEW),
	NEW_ARRAY("_ZnamSt11align_val_tRKSt9nothrow_t", KIND_ALIGNED_NEW),
	NEW_ARRAY("_ZdaPv", KIND_FREE),
	NEW_ARRAY("_ZdaPvm", KIND_FREE),
	NEW_ARRAY("_ZdaPvRKSt9nothrow_t", KIND_FREE),
	NEW_ARRAY("_ZdaPvSt11align_val_t", KIND_FREE),
	NEW_ARRAY("_ZdaPvmSt11align_val_t", KIND_FREE),
	NEW_ARRAY("_ZdaPvSt11align_val_tRKSt9nothrow_t", KIND_FREE),
	// jemalloc, also under the prefixes that Redis and Rust give it
	C("mallocx", KIND_MALLOC),
	C("rallocx", KIND_REALLOC),
	C("dallocx", KIND_FREE),
	C("sdallocx", KIND_FREE),
	C("je_mallocx", KIND_MALLOC),
	C("je_rallocx", KIND_REALLOC),
	C("je_dallocx", KIND_FREE),
	C("je_sdallocx", KIND_FREE),
	C("je_malloc", KIND_MALLOC),
	C("je_calloc", KIND_CALLOC),
	C("je_realloc", KIND_REALLOC),
	C("je_aligned_alloc", KIND_MEMALIGN),
	C("je_posix_memalign", KIND_POSIX_MEMALIGN),
	C("je_free", KIND_FREE),
	C("_rjem_mallocx", KIND_MALLOC),
	C("_rjem_rallocx", KIND_REALLOC),
	C("_rjem_dallocx", KIND_FREE),
	C("_rjem_sdallocx", KIND_FREE),
	C("_rjem_malloc", KIND_MALLOC),
	C("_rjem_calloc", KIND_CALLOC),
	C("_rjem_realloc", KIND_REALLOC),
	C("_rjem_aligned_alloc", KIND_MEMALIGN),
	C("_rjem_posix_memalign", KIND_POSIX_MEMALIGN),
	C("_rjem_free", KIND_FREE),
	// tcmalloc
	C("tc_malloc", KIND_MALLOC),
	C("tc_valloc", KIND_MALLOC),
	C("tc_pvalloc", KIND_MALLOC),
	C("tc_malloc_skip_new_handler", KIND_MALLOC),
	C("tc_calloc", KIND_CALLOC),
	C("tc_realloc", KIND_REALLOC),
	C("tc_memalign", KIND_MEMALIGN),
	C("tc_posix_memalign", KIND_POSIX_MEMALIGN),
	C("tc_free", KIND_FREE),
	C("tc_cfree", KIND_FREE),
	C("tc_free_sized", KIND_FREE),
	ANY("tc_new", KIND_MALLOC),
	ANY("tc_new_nothrow", KIND_MALLOC),
	ANY("tc_newarray", KIND_MALLOC),
	ANY("tc_newarray_nothrow", KIND_MALLOC),
	ANY("tc_delete", KIND_FREE),
	ANY("tc_delete_sized", KIND_FREE),
	ANY("tc_deletearray", KIND_FREE),
	ANY("tc_deletearray_sized", KIND_FREE),
	// mimalloc, whose mi_free also takes what mi_new gives
	ANY("mi_malloc", KIND_MALLOC),
	ANY("mi_malloc_small", KIND_MALLOC),
	ANY("mi_zalloc", KIND_MALLOC),
	ANY("mi_zalloc_small", KIND_MALLOC),
	ANY("mi_valloc", KIND_MALLOC),
	ANY("mi_pvalloc", KIND_MALLOC),
	ANY("mi_new", KIND_MALLOC),
	ANY("mi_new_nothrow", KIND_MALLOC),
	ANY("mi_calloc", KIND_CALLOC),
	ANY("mi_mallocn", KIND_CALLOC),
	ANY("mi_new_n", KIND_CALLOC),
	ANY("mi_calloc_aligned", KIND_CALLOC),
	ANY("mi_realloc", KIND_REALLOC),
	ANY("mi_rezalloc", KIND_REALLOC),
	ANY("mi_realloc_aligned", KIND_REALLOC),
	ANY("mi_new_realloc", KIND_REALLOC),
	ANY("mi_reallocn", KIND_REALLOCARRAY),
	ANY("mi_recalloc", KIND_REALLOCARRAY),
	ANY("mi_reallocarray", KIND_REALLOCARRAY),
	ANY("mi_memalign", KIND_MEMALIGN),
	ANY("mi_aligned_alloc", KIND_MEMALIGN),
	ANY("mi_posix_memalign", KIND_POSIX_MEMALIGN),
	ANY("mi_malloc_aligned", KIND_ALIGNED_NEW),
	ANY("mi_zalloc_aligned", KIND_ALIGNED_NEW),
	ANY("mi_new_aligned", KIND_ALIGNED_NEW),
	ANY("mi_free", KIND_FREE),
	ANY("mi_cfree", KIND_FREE),
	ANY("mi_free_size", KIND_FREE),
	ANY("mi_free_aligned", KIND_FREE),
	ANY("mi_free_size_aligned", KIND_FREE),
	// glibc's end of a thread, which frees cached blocks a second time
	{ "__malloc_arena_thread_freeres", .role = ROLE_INTERNAL },
	// jemalloc's start, which maps its tables of all blocks: they must not count as roots
	{ "jemalloc_constructor", .role = ROLE_INTERNAL },
	// The ways to seccomp, and to another tracer
	{ "ptrace", .role = ROLE_RESTRICTS },
	{ "prctl", .role = ROLE_RESTRICTS },
	{ "syscall", .role = ROLE_RESTRICTS },
	// The dynamic loader
	{ "_dl_debug_state", .role = ROLE_LOADER },
};

const size_t allocator_table_length = sizeof(allocator_table) / sizeof(*allocator_table);

const struct allocator_row *allocator_table_find(const char *symbol)
{
	static GHashTable *rows;
	static size_t longest;
	if (!rows) {
		rows = g_hash_table_new(g_str_hash, g_str_equal);
		for (size_t i = 0; i < allocator_table_length; i++) {
			g_hash_table_insert(rows, (char *)allocator_table[i].symbol,
					    (void *)&allocator_table[i]);
			longest = MAX(longest, strlen(allocator_table[i].symbol));
		}
	}
	// Most C++ names are too long to be worth hashing.
	return strnlen(symbol, longest + 1) <= longest ? g_hash_table_lookup(rows, symbol) : NULL;
}

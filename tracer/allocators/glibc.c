// glibc: its malloc beyond the standard functions, its loader, and the blocks that it keeps.
#include "tracer/allocators/notation.h"

static const struct entry_point entry_points[] = {
	// The end of a thread frees cached blocks a second time.
	{ "__malloc_arena_thread_freeres", .role = ROLE_INTERNAL },
	// These lead to seccomp, and to another tracer.
	{ "ptrace", .role = ROLE_RESTRICTS },
	{ "prctl", .role = ROLE_RESTRICTS },
	{ "syscall", .role = ROLE_RESTRICTS },
	// This would lock the tracer's mappings too.
	{ "mlockall", .role = ROLE_RESTRICTS },
	// These make the program's own mappings.
	{ "mmap", .role = ROLE_RESTRICTS },
	{ "munmap", .role = ROLE_RESTRICTS },
	{ "mremap", .role = ROLE_RESTRICTS },
	{ "brk", .role = ROLE_RESTRICTS },
	{ "_dl_debug_state", .role = ROLE_LOADER },
	{ 0 },
};

static const struct own_blocks own_blocks[] = {
	{ "_dl_", ROLE_RUNTIME },
	{ "allocate_dtv", ROLE_RUNTIME },
	{ "tls_get_addr_tail", ROLE_RUNTIME },
	{ "_IO_file_doallocate", ROLE_STDIO_BUFFER },
	{ "_IO_wfile_doallocate", ROLE_STDIO_BUFFER },
	{ "setlocale", ROLE_HOUSEKEEPING },
	{ "bindtextdomain", ROLE_HOUSEKEEPING },
	{ "__bindtextdomain", ROLE_HOUSEKEEPING },
	{ "textdomain", ROLE_HOUSEKEEPING },
	{ "__textdomain", ROLE_HOUSEKEEPING },
	// Only a debug file names these two, so they would differ between a run and its trace.
	{ "tzset_internal", ROLE_ORDINARY },
	{ "__tzset_parse_tz", ROLE_ORDINARY },
	{ "tzset", ROLE_HOUSEKEEPING },
	{ "__tzset", ROLE_HOUSEKEEPING },
	{ 0 },
};

const struct allocator_description glibc_description = {
	.name = "glibc",
	.landmark = "__libc_mallopt",
	.entry_points = entry_points,
	.own_blocks = own_blocks,
	// Tail calls hide the first few.
	.cache_flushers = LIST("tcache_thread_shutdown", "__malloc_arena_thread_freeres",
			       "__libc_thread_freeres", "start_thread"),
	.has_chunk_headers = true,
	.unowned_front = 16,
	.heap_walkers = LIST("mallinfo", "mallinfo2", "mallopt", "malloc_trim", "malloc_stats",
			     "malloc_info"),
};

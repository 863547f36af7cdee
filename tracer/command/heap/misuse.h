// Wrong calls and accesses that the event stream proves. What might have an innocent cause is left
// out.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/base/map.h"
#include "tracer/command/heap/blocks.h"
#include "tracer/command/heap/catalog.h"

enum misuse_kind {
	MISUSE_DOUBLE_FREE,
	MISUSE_INTERIOR_FREE,
	MISUSE_MISMATCHED_FREE,
	// These are accesses.
	MISUSE_USE_AFTER_FREE,
	MISUSE_OVERFLOW,
	MISUSE_UNDERFLOW,
};

// This holds wrong calls of one kind between the same sites. The details are those of the first.
struct misuse {
	enum misuse_kind kind;
	int64_t count;
	uint64_t pointer;
	uint64_t block_address;
	uint64_t block_size; // 0 if unknown, as for a large block that is freed twice.
	bool fatal; // The process died in this call.
	const struct thread_info *thread;
	const struct site_info *call;
	const struct site_info *allocation;
	const struct site_info *first_free; // NULL unless the block was freed.
	// The rest is for accesses, whose `pointer` is their address and whose `call` is their
	// stack. They may lack both other sites.
	const struct thread_info *allocating_thread;
	const struct thread_info *freeing_thread;
	uint64_t access_size;
	bool store;
	const char *routine; // See `call` in struct bad_access.
	bool is_system_call;
};

static inline bool misuse_is_access(const struct misuse *misuse)
{
	return misuse->kind >= MISUSE_USE_AFTER_FREE;
}

struct heap;

struct misuse_log {
	GArray *found; // Of struct misuse.
	struct map indexes; // From a hash of the kind and sites to an index in `found`, plus one.
	struct map last_by_thread; // The same index for each thread's latest misuse.
	struct map last_pointers; // The pointer of that call.
	struct map pointers; // Of all the misuses, as a set.
	uint64_t slots_searched;
};

void misuse_log_init(struct misuse_log *log);
void misuse_log_clear(struct misuse_log *log);

// `call` freed the live `block` with a function of another family.
void misuse_check_family(struct heap *heap, const struct call *call, struct block_record block);
// `call` freed no live block; `found` is what the table has at its pointer.
void misuse_check_pointer(struct heap *heap, const struct call *call, struct block_record found);
bool misuse_add_access(struct heap *heap, const struct bad_access *access, GError **error);
// Checks a CALL_FATAL.
void misuse_check_fatal(struct heap *heap, const struct call *call);

// When a thread ends, glibc passes the chunks in its cache to free() once more.
bool misuse_is_cache_flush(const struct heap *heap, const struct call *call);

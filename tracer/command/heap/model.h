// The heap model: turns the event stream into live blocks and totals, by the rules of
// docs/counting.md. Its memory follows live blocks, sites and threads, not the number of events.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/command/heap/catalog.h"
#include "tracer/protocol/event.h"

struct model;

struct model *model_new(void);
void model_free(struct model *model);

// Fails on an event that makes no sense, such as one with an undefined id; the model stays usable.
// Give the model each event first: whoever sees it afterwards may trust its ids.
bool model_consume(struct model *model, const struct event *event, GError **error);

struct block {
	uint64_t address;
	uint64_t size;
	uint32_t site; // Of two ids for one site, the first.
	uint32_t thread; // The one that allocated it.
};

// This tells what became of `call.pointer`.
enum release {
	RELEASE_NONE, // There was none, the call failed, or it is not a counted call or block.
	RELEASE_BLOCK, // `freed` left the live set.
	RELEASE_EARLIER, // A realloc whose block was already dropped, its address being reused.
	RELEASE_UNKNOWN, // Not a live block: from before an attach or a fork, or misuse.
};

struct call_effect {
	enum release release; // It comes before the allocation.
	struct block freed;
	bool allocated; // `call.result` joined the live set.
	bool failed; // A request for memory was refused.
};

// Together the two functions report every change to the live set, in order. Either may be NULL.
struct model_observer {
	// It is called after every call of every type.
	void (*called)(void *context, uint32_t process, const struct call *call,
		       const struct call_effect *effect);
	// It comes before `called` when a block that `call` does not name left the live set, and
	// counts as freed. Its address was reused (as during another thread's realloc), or its
	// outer block was freed.
	void (*dropped)(void *context, uint32_t process, const struct call *call,
			const struct block *block);
	void *context;
};

// Copies *observer. Observers may use the functions below.
void model_observe(struct model *model, const struct model_observer *observer);

// These take ids that the model has accepted. The results live as long as the model.
struct catalog *model_catalog(const struct model *model);
const struct trace_info *model_trace(const struct model *model);
uint32_t model_process_count(const struct model *model);
const struct process_info *model_process(const struct model *model, uint32_t process);
const struct thread_info *model_thread(const struct model *model, uint32_t thread);
// For the second id of one site, the result has the first id.
const struct site_info *model_site(const struct model *model, uint32_t process, uint32_t site);

// Sums the allocations over all processes, and live bytes over those that have not ended.
void model_progress(const struct model *model, uint64_t *ret_allocations, uint64_t *ret_live_bytes);

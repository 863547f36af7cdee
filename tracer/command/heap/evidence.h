// Signs, in the calls themselves, that an allocator has a function that we do not see.
//
// A bad free can leave the same signs. So each is counted only where no misuse explains it.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/command/heap/catalog.h"

struct heap;

// How often one sign was seen, and in which call first.
struct sign {
	uint64_t count;
	const struct site_info *first;
};

struct call_evidence {
	const struct heap *parent; // Of a forked process, which has its allocator.
	// Of struct heap, and shared by all processes: for each allocator that is not a common
	// library, the first process in which it left a sign.
	GPtrArray *precedents;
	struct sign unseen_allocations; // Frees of blocks that were never allocated.
	struct sign unseen_frees; // Allocations at the address of a live block.
	uint64_t last_unseen_pointer;
	uint64_t unexplained_bytes; // The allocator's resident memory, if it is far too much.
	bool has_blind_note;
	bool has_note_of_unseen_frees;
};

void evidence_add_note(struct heap *heap, const struct note *note);
// `call` has freed a pointer that is in no block, live or freed.
void evidence_add_unknown_free(struct heap *heap, const struct call *call);
// The process has died in `call`, so its pointer was no block of the allocator's either.
void evidence_withdraw_free(struct heap *heap, const struct call *call);
// `call` has returned the address of a live block.
void evidence_add_reuse(struct heap *heap, const struct call *call);
// The allocator has `bytes` in RAM.
void evidence_add_resident(struct heap *heap, uint64_t bytes);
// Calls the lost blocks of the verdict possibly lost, if the evidence puts them in doubt.
void evidence_judge_verdict(struct heap *heap);

// These also ask other processes with the same allocator. This one returns a few words for
// the verdict, or NULL if there is no sign. With one, a bad free may be innocent.
const char *evidence_reason(const struct heap *heap);
// Appends a note for each sign. They live as long as the catalog.
void evidence_describe(const struct heap *heap, GPtrArray *notes);

// One address space: its memory, its mappings, and the notes on its report.
#pragma once

#include "tracer/supervisor/process/state.h"

// Says, once, what makes the report incomplete. See struct note.
void space_note(struct space *space, bool blind, const char *format, ...) G_GNUC_PRINTF(3, 4);
// Adds a blind note that also puts lost blocks and bad frees in doubt. Takes `text`.
void space_note_unseen_frees(struct space *space, char *text);
// Likewise, for blocks that --check-accesses cannot check.
void space_note_unchecked(struct space *space, char *text);
// Sends the notes from before the command knew of the space.
void space_send_notes(struct space *space);

// Returns a thread through which /proc still shows the memory.
pid_t space_live_tid(const struct space *space);
// Returns a descriptor of the memory; -1 if it is denied, or /proc does not show our tracee there.
int space_open_memory(const struct space *space);
// Reads the mappings again, and follows the modules that came and went. Returns false if it cannot.
bool space_refresh(struct space *space);

// Returns how many bytes it could read.
size_t space_read(const struct space *space, uint64_t address, void *buffer, size_t size);
// Returns 0 if it cannot be read.
uint64_t space_peek(const struct space *space, uint64_t address);
// Writes to read-only memory too.
bool space_write(const struct space *space, uint64_t address, const void *buffer, size_t size);

#define space_poke(space, address, type, ...) \
	space_write(space, address, &(type){ __VA_ARGS__ }, sizeof(type))

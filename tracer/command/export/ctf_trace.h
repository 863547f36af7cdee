// The files of one process's CTF trace: its metadata, and one stream of packets.
//
// Readers key blocks by address alone, so each process is a trace of its own. No file stays open,
// since there may be thousands of processes.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// These are the ids in ctf_metadata.tsdl.
enum ctf_event {
	CTF_MALLOC,
	CTF_FREE,
	CTF_CALLOC,
	CTF_REALLOC,
	CTF_MEMALIGN,
	CTF_POSIX_MEMALIGN,
	CTF_BIN_INFO,
};

struct ctf_thread {
	int32_t tid;
	char name[17];
} __attribute__((packed));

struct ctf_trace {
	int root_fd; // The directory of the whole export is borrowed.
	char directory[32]; // It is relative to the root.
	pid_t pid;
	uint64_t time; // This is when the last event came, or the process started.
	GByteArray *packet; // It is NULL unless a packet is being filled.
};

// Writes the metadata into `trace->directory`, which exists. `wall_clock` is the date of time 0.
bool ctf_trace_begin(const struct ctf_trace *trace, uint64_t wall_clock, GError **error);
// Moves the files to another existing directory.
bool ctf_trace_move(struct ctf_trace *trace, const char *directory, GError **error);

// Starts an event. The caller appends its fields to the result.
GByteArray *ctf_trace_add(struct ctf_trace *trace, enum ctf_event id, uint64_t time,
			  const struct ctf_thread *thread, uint64_t caller);
// Writes and releases the packet, if there is one.
bool ctf_trace_flush(struct ctf_trace *trace, GError **error);

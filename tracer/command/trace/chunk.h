// The outer layer of a trace file: a header, then a stream of bytes in compressed, checksummed
// chunks. A file that was cut yields every whole chunk. See docs/trace-format.md.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { MAX_CHUNK_SIZE = 1 << 20 };

struct chunk_writer;

// Writes the header. `out` is borrowed, and its owner looks for write errors.
struct chunk_writer *chunk_writer_new(FILE *out);
void chunk_writer_destroy(struct chunk_writer *writer);

// The bytes of each call are compressed with statistics of their own.
void chunk_write(struct chunk_writer *writer, const uint8_t *data, size_t size);
// Ends the chunk, so that everything written so far can be read back.
void chunk_end(struct chunk_writer *writer);

struct chunk_reader;

// Checks the header. `in` is borrowed.
struct chunk_reader *chunk_reader_new(FILE *in, GError **error);
void chunk_reader_destroy(struct chunk_reader *reader);

uint32_t chunk_reader_version(const struct chunk_reader *reader);

// Gives the next chunk, which is valid until the next call. *ret_size is 0 when no whole chunk is
// left.
bool chunk_read(struct chunk_reader *reader, const uint8_t **ret_data, size_t *ret_size,
		GError **error);
// Returns whether the file ends with the chunk last read.
bool chunk_reader_at_end(struct chunk_reader *reader);

// Numbers and strings as bytes, in either direction.
//
// Each function takes the value to write and returns the value read, or when writing the value it
// was given. So `x = wire_number(wire, x)` describes a field once for the writer and the reader.
// Once a read has failed, the rest yield zeros.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/base/varint.h"
#include "tracer/command/trace/chunk.h"

enum { MAX_STRING_SIZE = 8 << 20 };

struct wire {
	GByteArray *out; // NULL when reading. A writer needs no other field.
	struct chunk_reader *in;
	const uint8_t *next;
	size_t left;
	GPtrArray *scratch; // What the strings and arrays that were read live in.
	size_t scratch_size;
	bool stopped; // By the end of the input, or by `error`.
	GError *error;
};

void wire_init_reading(struct wire *wire, struct chunk_reader *in);
void wire_deinit_reading(struct wire *wire);
// Frees the strings and arrays read so far.
void wire_release(struct wire *wire);
// Stops reading, because the input holds `what`.
void wire_reject(struct wire *wire, const char *what);

uint64_t wire_number(struct wire *wire, uint64_t value);
uint32_t wire_bounded(struct wire *wire, uint32_t value, uint32_t max);
// In place.
void wire_bytes(struct wire *wire, uint8_t *data, size_t size);
// What is read has a NUL after its *size bytes. Bytes past MAX_STRING_SIZE are not written.
const char *wire_blob(struct wire *wire, const char *data, uint32_t *size);
const char *wire_string(struct wire *wire, const char *text);
// May be NULL.
const char *wire_optional_string(struct wire *wire, const char *text);

struct wire_array {
	size_t element_size; // At most 64.
	uint32_t max_count;
	// Codes *element in place.
	void (*code)(struct wire *wire, void *element);
};

const void *wire_array(struct wire *wire, const struct wire_array *type, const void *elements,
		       size_t *count);

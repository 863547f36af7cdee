// Numbers, strings and arrays as bytes, in either direction, for the link and for trace files.
//
// A function that lists a structure's fields with the WIRE_ macros both writes and reads it. The
// macros use the variable `wire`, and store only when reading. Once a read has failed, the rest
// yield zeros.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/base/varint.h"

enum { TRACE_VERSION = 2, MAX_STRING_SIZE = 8 << 20, MAX_TABLE_ROWS = 1 << 25 };

// What an id names. Those that count across a whole trace move up when traces are merged.
enum id_space { ID_MODULE, ID_ALLOCATOR, ID_FRAME, ID_PROCESS, ID_THREAD, ID_SITE, ID_SPACE_COUNT };

// Gives the next bytes of a file; *ret_size is 0 at its end.
typedef bool wire_source(void *file, const uint8_t **ret_data, size_t *ret_size, GError **error);

struct wire {
	GByteArray *out; // NULL when reading. A writer needs to set no other field.
	bool on_link; // The bytes pass between our own processes, so no limit applies to them.
	bool over_limit; // Something was written that the reader of a file would refuse.

	const uint8_t *next;
	size_t left;
	wire_source *source; // NULL if `next` is all that there is.
	void *file;
	uint32_t version; // Of the format being read.
	uint32_t first_ids[ID_SPACE_COUNT]; // Added to the ids that are read.
	GPtrArray *scratch; // What the strings and arrays that were read live in.
	size_t scratch_size;
	bool stopped; // By the end of the input, or by `error`.
	GError *error;
};

// Prepares to read the current version. The caller then sets `next` and `left`, or `source`.
void wire_init_reading(struct wire *wire);
void wire_deinit_reading(struct wire *wire);
// Frees the strings and arrays read so far.
void wire_release(struct wire *wire);
// Stops reading, because the input holds `what`.
void wire_reject(struct wire *wire, const char *what);

// Returns whether the fields that came with `version` are there. Those that are not stay zero.
static inline bool wire_has_version(const struct wire *wire, uint32_t version)
{
	return wire->out || wire->version >= version;
}

// Each of these takes the value to write, and returns the value read or written.
uint64_t wire_number(struct wire *wire, uint64_t value);
uint32_t wire_bounded(struct wire *wire, uint32_t value, uint32_t max);
uint32_t wire_id(struct wire *wire, enum id_space space, uint32_t id);
// What is read has a NUL after its *size bytes. Bytes past MAX_STRING_SIZE are not written.
const char *wire_text(struct wire *wire, const char *data, uint32_t *size);
const char *wire_string(struct wire *wire, const char *text);
const char *wire_optional_string(struct wire *wire, const char *text);

typedef void element_codec(struct wire *wire, void *element);
const void *wire_array(struct wire *wire, const void *elements, size_t *count, size_t element_size,
		       uint32_t max_count, element_codec *code);

// Copies `size` bytes out of `data`, or into it.
void wire_bytes(struct wire *wire, uint8_t *data, size_t size);
// Returns the id that `id` of the file being read has in the merged stream.
uint32_t wire_merged_id(const struct wire *wire, enum id_space space, uint32_t id);

#define WIRE_FIELD(field, coding)                              \
	({                                                     \
		typeof(field) coded = (typeof(field))(coding); \
		if (!wire->out)                                \
			(field) = coded;                       \
	})

#define WIRE_NUMBER(field) WIRE_FIELD(field, wire_number(wire, field))
#define WIRE_SIGNED(field) WIRE_FIELD(field, unzigzag(wire_number(wire, zigzag(field))))
#define WIRE_UP_TO(field, max) WIRE_FIELD(field, wire_bounded(wire, field, max))
#define WIRE_FLAG(field) WIRE_UP_TO(field, 1)
#define WIRE_PID(field) WIRE_UP_TO(field, INT32_MAX)
#define WIRE_ID(field, space) WIRE_FIELD(field, wire_id(wire, space, field))
#define WIRE_STRING(field) WIRE_FIELD(field, wire_string(wire, field))
#define WIRE_OPTIONAL_STRING(field) WIRE_FIELD(field, wire_optional_string(wire, field))
#define WIRE_TEXT(field, size)                                      \
	({                                                          \
		uint32_t length = size;                             \
		WIRE_FIELD(field, wire_text(wire, field, &length)); \
		WIRE_FIELD(size, length);                           \
	})
#define WIRE_ARRAY(field, count, max, code)                                                       \
	({                                                                                        \
		size_t length = count;                                                            \
		WIRE_FIELD(field, wire_array(wire, field, &length, sizeof(*(field)), max, code)); \
		WIRE_FIELD(count, length);                                                        \
	})

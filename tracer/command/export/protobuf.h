// The two wire types of protocol buffers that pprof's messages need.
#pragma once

#include <glib.h>
#include <stdint.h>

// Appends a bare number, as in a packed field. A negative one goes as its two's complement.
void protobuf_varint(GString *out, uint64_t value);
void protobuf_number(GString *out, unsigned field, uint64_t value);
// Appends a string, a packed field or a message. Empties `content` for its next use.
void protobuf_nest(GString *out, unsigned field, GString *content);

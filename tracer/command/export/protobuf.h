// The two wire types of protocol buffers that pprof's messages need.
#pragma once

#include <glib.h>
#include <stdint.h>

// A bare number, as in a packed repeated field. Negative numbers go as their two's complement.
void protobuf_varint(GString *out, uint64_t value);
void protobuf_number(GString *out, unsigned field, uint64_t value);
// A string, a packed field or a message. Empties `content` for its next use.
void protobuf_nest(GString *out, unsigned field, GString *content);

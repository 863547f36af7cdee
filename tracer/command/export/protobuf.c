// Appends fields to a protocol buffer.
#include "tracer/command/export/protobuf.h"

#include "tracer/base/varint.h"

enum { WIRE_VARINT = 0, WIRE_LENGTH_DELIMITED = 2 };

void protobuf_varint(GString *out, uint64_t value)
{
	uint8_t bytes[MAX_VARINT_SIZE];
	g_string_append_len(out, (const char *)bytes, (gssize)varint_encode(value, bytes));
}

void protobuf_number(GString *out, unsigned field, uint64_t value)
{
	protobuf_varint(out, field << 3 | WIRE_VARINT);
	protobuf_varint(out, value);
}

void protobuf_nest(GString *out, unsigned field, GString *content)
{
	protobuf_varint(out, field << 3 | WIRE_LENGTH_DELIMITED);
	protobuf_varint(out, content->len);
	g_string_append_len(out, content->str, (gssize)content->len);
	g_string_truncate(content, 0);
}

// Writes and reads the basic values of the wire, and enforces the limits of trace files.
#include "tracer/protocol/wire.h"

#include <inttypes.h>
#include <string.h>

#include "tracer/base/error.h"

enum { MAX_RECORD_STRINGS_SIZE = 64 << 20 };

void wire_init_reading(struct wire *wire)
{
	*wire = (struct wire){ .version = TRACE_VERSION,
			       .scratch = g_ptr_array_new_with_free_func(g_free) };
}

void wire_deinit_reading(struct wire *wire)
{
	g_ptr_array_unref(wire->scratch);
	g_clear_error(&wire->error);
}

void wire_release(struct wire *wire)
{
	g_ptr_array_set_size(wire->scratch, 0);
	wire->scratch_size = 0;
}

void wire_reject(struct wire *wire, const char *what)
{
	if (!wire->stopped)
		fail(&wire->error, "it is damaged: it holds %s", what);
	wire->stopped = true;
}

static bool has_input(struct wire *wire)
{
	if (wire->left == 0 && !wire->stopped)
		wire->stopped = !wire->source ||
				!wire->source(wire->file, &wire->next, &wire->left, &wire->error) ||
				wire->left == 0;
	return !wire->stopped;
}

static void write_number(GByteArray *out, uint64_t value)
{
	uint8_t bytes[MAX_VARINT_SIZE];
	g_byte_array_append(out, bytes, varint_encode(value, bytes));
}

static uint64_t read_number(struct wire *wire)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64 && has_input(wire); shift += 7) {
		uint8_t byte = *wire->next++;
		wire->left--;
		value |= (uint64_t)(byte & ~VARINT_CONTINUES) << shift;
		if (byte < VARINT_CONTINUES)
			return value;
	}
	wire_reject(wire, "an overlong number");
	return 0;
}

uint64_t wire_number(struct wire *wire, uint64_t value)
{
	if (!wire->out)
		return read_number(wire);
	write_number(wire->out, value);
	return value;
}

uint32_t wire_bounded(struct wire *wire, uint32_t value, uint32_t max)
{
	uint64_t number = wire_number(wire, value);
	if (number <= max || wire->on_link)
		return (uint32_t)number;
	if (wire->out) {
		wire->over_limit = true;
		return value;
	}
	g_autofree char *what = g_strdup_printf("%" PRIu64 " where the limit is %u", number, max);
	wire_reject(wire, what);
	return 0;
}

// An id too large to move stays too large, for the consumer to refuse.
uint32_t wire_merged_id(const struct wire *wire, enum id_space space, uint32_t id)
{
	return id == UINT32_MAX ? id : MIN((uint64_t)id + wire->first_ids[space], UINT32_MAX - 1);
}

// NO_ID wraps to 0, which takes one byte.
uint32_t wire_id(struct wire *wire, enum id_space space, uint32_t id)
{
	return wire_merged_id(wire, space, wire_bounded(wire, id + 1, UINT32_MAX) - 1);
}

void wire_bytes(struct wire *wire, uint8_t *data, size_t size)
{
	if (wire->out) {
		g_byte_array_append(wire->out, data, size);
		return;
	}
	while (size > 0 && has_input(wire)) {
		size_t part = MIN(size, wire->left);
		data = mempcpy(data, wire->next, part);
		size -= part;
		wire->next += part;
		wire->left -= part;
	}
	memset(data, 0, size);
}

const char *wire_text(struct wire *wire, const char *data, uint32_t *size)
{
	*size = wire_bounded(wire, MIN(*size, MAX_STRING_SIZE), MAX_STRING_SIZE);
	if (wire->out) {
		g_byte_array_append(wire->out, (const uint8_t *)data, *size);
		return data;
	}
	wire->scratch_size += *size;
	if (wire->scratch_size > MAX_RECORD_STRINGS_SIZE && !wire->on_link)
		wire_reject(wire, "a record with over 64 MiB of strings");
	char *copy = g_malloc(*size + 1);
	g_ptr_array_add(wire->scratch, copy);
	wire_bytes(wire, (uint8_t *)copy, *size);
	copy[*size] = '\0';
	return copy;
}

const char *wire_string(struct wire *wire, const char *text)
{
	uint32_t size = text ? strnlen(text, MAX_STRING_SIZE) : 0;
	return wire_text(wire, text, &size);
}

const char *wire_optional_string(struct wire *wire, const char *text)
{
	return wire_bounded(wire, text != NULL, 1) ? wire_string(wire, text) : NULL;
}

// The array grows as elements arrive, so a false count costs no memory.
static const void *read_elements(struct wire *wire, size_t *count, size_t element_size,
				 element_codec *code)
{
	GArray *array = g_array_new(false, true, element_size);
	while (array->len < *count && !wire->stopped) {
		size_t i = array->len;
		code(wire, g_array_set_size(array, i + 1)->data + i * element_size);
	}
	*count = array->len;
	void *elements = g_array_free(array, false);
	g_ptr_array_add(wire->scratch, elements);
	return elements;
}

const void *wire_array(struct wire *wire, const void *elements, size_t *count, size_t element_size,
		       uint32_t max_count, element_codec *code)
{
	*count = wire_bounded(wire, *count, max_count);
	if (!wire->out)
		return *count ? read_elements(wire, count, element_size, code) : NULL;
	// The cast is sound, because nothing is stored while writing.
	for (size_t i = 0; i < *count; i++)
		code(wire, (char *)elements + i * element_size);
	return elements;
}

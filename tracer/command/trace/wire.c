#include "tracer/command/trace/wire.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "tracer/base/error.h"

enum { MAX_RECORD_STRINGS_SIZE = 64 << 20 };

union any_element {
	char bytes[64];
	max_align_t alignment;
};

void wire_init_reading(struct wire *wire, struct chunk_reader *in)
{
	*wire = (struct wire){ .in = in, .scratch = g_ptr_array_new_with_free_func(g_free) };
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
		wire->stopped = !chunk_read(wire->in, &wire->next, &wire->left, &wire->error) ||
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
	if (wire->out || number <= max)
		return (uint32_t)number;
	g_autofree char *what = g_strdup_printf("%" PRIu64 " where the limit is %u", number, max);
	wire_reject(wire, what);
	return 0;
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

const char *wire_blob(struct wire *wire, const char *data, uint32_t *size)
{
	*size = wire_bounded(wire, MIN(*size, MAX_STRING_SIZE), MAX_STRING_SIZE);
	if (wire->out) {
		g_byte_array_append(wire->out, (const uint8_t *)data, *size);
		return data;
	}
	wire->scratch_size += *size;
	if (wire->scratch_size > MAX_RECORD_STRINGS_SIZE)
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
	return wire_blob(wire, text, &size);
}

const char *wire_optional_string(struct wire *wire, const char *text)
{
	return wire_bounded(wire, text != NULL, 1) ? wire_string(wire, text) : NULL;
}

static void write_elements(struct wire *wire, const struct wire_array *type, const char *elements,
			   size_t count)
{
	union any_element copy;
	for (size_t i = 0; i < count; i++) {
		const void *element = elements + i * type->element_size;
		type->code(wire, memcpy(&copy, element, type->element_size));
	}
}

// The array grows as elements arrive, so a false count costs no memory.
static const void *read_elements(struct wire *wire, const struct wire_array *type, size_t *count)
{
	GArray *array = g_array_new(false, true, type->element_size);
	while (array->len < *count && !wire->stopped) {
		size_t i = array->len;
		char *element = g_array_set_size(array, i + 1)->data + i * type->element_size;
		type->code(wire, element);
	}
	*count = array->len;
	void *elements = g_array_free(array, false);
	g_ptr_array_add(wire->scratch, elements);
	return elements;
}

const void *wire_array(struct wire *wire, const struct wire_array *type, const void *elements,
		       size_t *count)
{
	g_assert(type->element_size <= sizeof(union any_element));
	*count = wire_bounded(wire, *count, type->max_count);
	if (!wire->out)
		return read_elements(wire, type, count);
	write_elements(wire, type, elements, *count);
	return elements;
}

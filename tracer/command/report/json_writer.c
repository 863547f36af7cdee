// Commas, escapes and buffering for JSON.
#include "tracer/command/report/json_writer.h"

#include <inttypes.h>

#include "tracer/base/digits.h"
#include "tracer/command/profile/profile.h"

enum { FLUSH_SIZE = 1 << 16 };

struct json_writer json_writer_begin(FILE *out, bool in_html)
{
	return (struct json_writer){ .out = out, .buffer = g_string_new(NULL), .in_html = in_html };
}

static void flush(struct json_writer *json)
{
	fwrite(json->buffer->str, 1, json->buffer->len, json->out);
	g_string_truncate(json->buffer, 0);
}

void json_writer_finish(struct json_writer *json)
{
	g_string_append_c(json->buffer, '\n');
	flush(json);
	g_string_free(json->buffer, true);
}

static GString *begin_value(struct json_writer *json, const char *key)
{
	if (json->buffer->len > FLUSH_SIZE)
		flush(json);
	GString *buffer = json->buffer;
	if (json->needs_comma)
		g_string_append_c(buffer, ',');
	json->needs_comma = true;
	if (key) {
		g_string_append_c(buffer, '"');
		g_string_append(buffer, key);
		g_string_append_c(buffer, '"');
		g_string_append_c(buffer, ':');
	}
	return buffer;
}

void json_open(struct json_writer *json, const char *key, char bracket)
{
	GString *buffer = begin_value(json, key);
	g_string_append_c(buffer, bracket);
	json->needs_comma = false;
}

bool json_open_if(struct json_writer *json, const char *key, char bracket, bool known)
{
	if (known)
		json_open(json, key, bracket);
	else
		json_null(json, key);
	return known;
}

void json_close(struct json_writer *json, char bracket)
{
	g_string_append_c(json->buffer, bracket);
	json->needs_comma = true;
}

void json_null(struct json_writer *json, const char *key)
{
	g_string_append(begin_value(json, key), "null");
}

void json_bool(struct json_writer *json, const char *key, bool value)
{
	g_string_append(begin_value(json, key), value ? "true" : "false");
}

void json_number(struct json_writer *json, const char *key, int64_t value)
{
	char text[1 + MAX_DECIMAL_DIGITS] = "-";
	const char *end = put_decimal(text + (value < 0), magnitude(value));
	g_string_append_len(begin_value(json, key), text, end - text);
}

void json_measured(struct json_writer *json, const char *key, int64_t value, bool measured)
{
	if (measured)
		json_number(json, key, value);
	else
		json_null(json, key);
}

void json_string(struct json_writer *json, const char *key, const char *text)
{
	if (!text) {
		json_null(json, key);
		return;
	}
	g_autofree char *repaired =
		g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);
	GString *buffer = begin_value(json, key);
	g_string_append_c(buffer, '"');
	for (const char *at = repaired ?: text; *at; at++) {
		if (*at == '"' || *at == '\\')
			g_string_append_c(buffer, '\\');
		if ((unsigned char)*at < ' ' || (*at == '<' && json->in_html))
			g_string_append_printf(buffer, "\\u%04x", *at);
		else
			g_string_append_c(buffer, *at);
	}
	g_string_append_c(buffer, '"');
}

void json_address(struct json_writer *json, const char *key, uint64_t address)
{
	g_string_append_printf(begin_value(json, key), "\"0x%" PRIx64 "\"", address);
}

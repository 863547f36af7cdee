// Streams JSON, for the JSON report and for the page's data alike.
//
// Nothing is built as a tree, which for a million sites would take gigabytes. Each function writes
// a member of an object, or with a NULL key an element of an array. Keys are written as they are.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json_writer {
	FILE *out;
	GString *buffer;
	bool needs_comma;
	bool in_html; // No "<" is written, so the text cannot end the element that holds it.
};

struct json_writer json_writer_begin(FILE *out, bool in_html);
// Writes what is left, and a newline. The caller checks `out` for write errors.
void json_writer_finish(struct json_writer *json);

// `bracket` is one of '{' and '[', or of '}' and ']'.
void json_open(struct json_writer *json, const char *key, char bracket);
// Writes null instead, unless the value is `known`. Returns `known`.
bool json_open_if(struct json_writer *json, const char *key, char bracket, bool known);
void json_close(struct json_writer *json, char bracket);

void json_null(struct json_writer *json, const char *key);
void json_bool(struct json_writer *json, const char *key, bool value);
void json_number(struct json_writer *json, const char *key, int64_t value);
// Writes null unless the value was measured.
void json_measured(struct json_writer *json, const char *key, int64_t value, bool measured);
// Writes null for NULL. Bytes that are not UTF-8 become U+FFFD.
void json_string(struct json_writer *json, const char *key, const char *text);
// Writes a hex string, since an address may not fit a double.
void json_address(struct json_writer *json, const char *key, uint64_t address);

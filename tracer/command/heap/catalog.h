// What all processes of a trace share: modules, allocator functions and frames, by their ids.
//
// A frame is symbolized when it is first asked for. What the catalog returns lives as long as it
// does, but see catalog_renew_names(). Callers pass only ids below the counts; the model checks
// those in events.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/protocol/event.h"

struct catalog;

struct catalog *catalog_new(void);
void catalog_free(struct catalog *catalog);

// Each copies its argument, whose id must be the current count, and fails on nonsense.
bool catalog_add_module(struct catalog *catalog, const struct module_info *module, GError **error);
bool catalog_add_allocator(struct catalog *catalog, const struct allocator_info *allocator,
			   GError **error);
bool catalog_add_frame(struct catalog *catalog, const struct frame_info *frame, GError **error);

uint32_t catalog_module_count(const struct catalog *catalog);
uint32_t catalog_allocator_count(const struct catalog *catalog);
uint32_t catalog_frame_count(const struct catalog *catalog);

const struct module_info *catalog_module(const struct catalog *catalog, uint32_t id);
const struct allocator_info *catalog_allocator(const struct catalog *catalog, uint32_t id);
// Cheap: its locations may still be empty.
const struct frame_info *catalog_frame(const struct catalog *catalog, uint32_t id);
// Returns the frame with at least one location, innermost first. Their fields may be unknown.
const struct frame_info *catalog_symbolize(struct catalog *catalog, uint32_t id);

#define EMBEDDED_SUPPRESSIONS "__lsan_default_suppressions"

// Returns the text of the module's EMBEDDED_SUPPRESSIONS function, which is read on first use. It
// is NULL if there is none, and "" if only running the function could tell.
const char *catalog_module_suppressions(struct catalog *catalog, uint32_t id);
// A hurried catalog hardly waits for debuginfod, and names frames from what it has meanwhile. This
// frees the locations of such frames, so that they are symbolized again.
void catalog_renew_names(struct catalog *catalog, bool is_hurried);

// Returns NULL for NO_ID.
const char *catalog_module_path(const struct catalog *catalog, uint32_t module);
// Returns the path without its directory, or "" for NO_ID.
const char *catalog_module_name(const struct catalog *catalog, uint32_t module);

// Appends the function of one of the frame's locations, or else "libfoo.so+0x1a2b", as safe text.
void catalog_append_name(const struct catalog *catalog, const struct frame_info *frame,
			 const struct location *location, GString *out);

// Returns a copy of `text` that lives as long as the catalog, or NULL for NULL.
const char *catalog_intern(struct catalog *catalog, const char *text);
// Does the same, but returns "" for NULL.
const char *catalog_intern_or_empty(struct catalog *catalog, const char *text);

// Checks a verdict against the model, and keeps a copy of it.
#pragma once

#include <glib.h>

#include "tracer/protocol/event.h"

struct heap;

// Returns NULL, with an error, if the verdict names something that is not defined.
struct verdict *verdict_copy(const struct heap *heap, const struct verdict *verdict,
			     GError **error);
// Frees the arrays of a verdict that has its own. The names of its roots are the catalog's.
void verdict_clear(struct verdict *verdict);
void verdict_free(struct verdict *verdict);

// Returns the site that the heap's verdict means by `id`, and the process that defined it.
const struct site_info *verdict_site(const struct heap *heap, uint32_t id,
				     const struct heap **ret_origin);

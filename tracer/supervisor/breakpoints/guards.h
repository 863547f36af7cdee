// Gives the breakpoints of an allocator their guards, for --check-accesses.
#pragma once

#include "tracer/supervisor/breakpoints/breakpoints.h"

// The image's breakpoints have been added, and none of its code has run.
void guards_add_image(struct space *space, const struct image *image);
void guards_remove_image(struct space *space, const struct image *image);

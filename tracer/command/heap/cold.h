// Cold memory: the live bytes that lie on pages where no access to their site was counted.
#pragma once

#include "tracer/base/map.h"

struct heap;

// Adds each site's cold bytes to `by_site`, under the first id of the site. The heap must still
// have its blocks.
void cold_measure(const struct heap *heap, struct map *by_site);

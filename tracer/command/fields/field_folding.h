// Makes one table of each site's fields from those that the supervisor has read.
#pragma once

#include "tracer/command/heap/model.h"

// Folds arrays to their element, and names members where DWARF allows. The result's sites are known
// by their first ids, and its arrays are added to `storage`, which must free with g_free().
void fold_fields(const struct model *model, uint32_t process, struct data_layout *layout,
		 GPtrArray *storage);

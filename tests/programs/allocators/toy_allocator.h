// The toy allocator's own functions.
#pragma once

#include <stddef.h>

void *toy_take(size_t size);
void toy_give(void *block);
size_t toy_count(void);

// Reads /tmp/perf-PID.map, in which a JIT compiler names the code that it has generated.
//
// Each line is "START SIZE NAME", with both numbers in hex. The file only grows, or is written
// anew, and a later line replaces earlier ones for the same addresses.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "unwind/symbolize.h"

struct perf_map;

struct perf_map *perf_map_create(void);
void perf_map_destroy(struct perf_map *map);

// Reads what the process of the live thread `tid` has added since the last call. Returns whether
// there was anything. As in perf, a file that belongs to another user is ignored, and so is one
// that an earlier process with the same id left behind.
bool perf_map_update(struct perf_map *map, pid_t tid);

// Returns NULL if no line covers `address`. All code of one function, whichever tier compiled it,
// gives the same pointer, which lives as long as the map.
const struct location *perf_map_find(const struct perf_map *map, uint64_t address);

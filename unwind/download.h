// Fetches a debug file from the servers in DEBUGINFOD_URLS, on a thread of its own, so that the
// caller decides how long it can wait.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct download;

// Returns NULL if there is no server to ask. The caller's signal mask passes to the thread.
struct download *download_start(const char *build_id);
// `download` may be NULL. One that is under way runs to its end.
void download_release(struct download *download);

// Returns whether it has ended. Waits for up to *patience microseconds, and takes the time spent
// off that; without limit if `patience` is NULL.
bool download_await(struct download *download, int64_t *patience);
// Returns a new descriptor of the file, or -1 if the download has not ended or found nothing.
int download_open(struct download *download);

// Reads the pages of a shared mapping that the process does not have mapped in just now: the kernel
// has reclaimed them, or a fork has left them out. They may hold pointers all the same.
#pragma once

#include "tracer/protocol/snapshot.h"

// It reads the file behind the mapping, so that no page becomes the process's.
struct shared_pages {
	const struct mapping *mapping; // The one that `fd` is for.
	int fd; // Or -1.
};

enum shared_read {
	SHARED_READ,
	SHARED_SKIP, // There is nothing worth reading.
	SHARED_UNOPENED, // The file is out of reach, but the mapping is small enough to be read
			 // itself.
};

// Reads into `ret` the pages at the start of `*range`, which lies in the mapping. It moves the
// range's end to the end of what it has read, or of what is to be skipped.
enum shared_read shared_pages_read(struct shared_pages *pages, const struct snapshot *snapshot,
				   const struct mapping *mapping, struct range *range, void *ret);
void shared_pages_clear(struct shared_pages *pages);

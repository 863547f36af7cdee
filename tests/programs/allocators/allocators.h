// Lets a program leak one block from each of many calls, and say what the report must show.
#pragma once

#include <stdio.h>
#include <stdlib.h>

static void *volatile held;

// Prints the line of the call and the size of its block, which is then lost.
#define LEAK(size, call)                                             \
	do {                                                         \
		held = (void *)(call);                               \
		CHECK(held);                                         \
		held = NULL;                                         \
		printf("%d %lu\n", __LINE__, (unsigned long)(size)); \
	} while (0)

#define CHECK(condition)                                                   \
	do {                                                               \
		if (!(condition)) {                                        \
			fprintf(stderr, "%d: %s\n", __LINE__, #condition); \
			exit(1);                                           \
		}                                                          \
	} while (0)

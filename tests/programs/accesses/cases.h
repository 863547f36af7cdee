// Runs the case that the argument names, or else all of a program's cases in turn.
//
// A case with a bug says what must be found in it: BUG(name, KIND, ACCESS, OFFSET, BLOCK_SIZE).
// Offsets are from the start of the block, and are those of the first wrong byte for a routine.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void case_function(void);

static struct {
	const char *name;
	case_function *run;
} cases[200];
static int case_count;

#define CASE(function)                                                \
	static void function(void);                                   \
	__attribute__((constructor)) static void add_##function(void) \
	{                                                             \
		cases[case_count].name = #function;                   \
		cases[case_count++].run = function;                   \
	}                                                             \
	__attribute__((noinline)) static void function(void)
#define BUG(function, ...) CASE(function)

// The compiler must neither see through a pointer nor drop a result.
#define HIDE(value)                                               \
	({                                                        \
		__typeof__((value) + 0) hidden = (value);         \
		__asm__ volatile("" : "+r"(hidden) : : "memory"); \
		hidden;                                           \
	})
#define USE(value) ((void)HIDE(value))
#define CHECK(condition) \
	((condition) ? (void)0 : (printf("failed at line %d\n", __LINE__), exit(1)))

// The block is filled with 'x', and has no terminator.
static inline char *filled(size_t size)
{
	return (char *)memset(HIDE((char *)malloc(size)), 'x', size);
}

// Its last byte is the terminator.
static inline char *text_of(size_t size)
{
	char *text = filled(size);
	text[size - 1] = '\0';
	return text;
}

static inline char *freed(char *block)
{
	free(HIDE(block));
	return block;
}

int main(int argc, char **argv)
{
	for (int i = 0; i < case_count; i++) {
		if (argc < 2 || strcmp(argv[1], cases[i].name) == 0)
			cases[i].run();
	}
	puts("ran on");
	return 0;
}

// An allocator that nobody has listed. Beside the standard names it has toy_take() and toy_give(),
// which do not pass through them. With HIDDEN_STATE its code does not show that.
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/programs/allocators/toy_allocator.h"

enum { ARENA_SIZE = 1 << 28, HEADER_SIZE = 16, CLASSES = 256 };

struct state {
	char *next;
	size_t live_blocks;
	void *free_lists[CLASSES];
};

static struct state shared_state;

#ifdef HIDDEN_STATE
// Each way in has a pointer of its own to the state.
static struct state *volatile standard_state = &shared_state, *volatile own_state = &shared_state;
#else
#define standard_state (&shared_state)
#define own_state (&shared_state)
#endif

static inline __attribute__((always_inline)) void *take(struct state *state, size_t size)
{
	size_t class = (size + 15) / 16 + !size;
	void **block = class < CLASSES ? state->free_lists[class] : NULL;
	state->live_blocks++;
	if (block) {
		state->free_lists[class] = *block;
		return block;
	}
	if (!state->next)
		state->next = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	*(size_t *)state->next = class;
	state->next += HEADER_SIZE + 16 * class;
	return state->next - 16 * class;
}

static size_t class_of(const void *block)
{
	return ((const size_t *)block)[-2];
}

static inline __attribute__((always_inline)) void give(struct state *state, void *block)
{
	if (!block || class_of(block) >= CLASSES)
		return;
	state->live_blocks--;
	*(void **)block = state->free_lists[class_of(block)];
	state->free_lists[class_of(block)] = block;
}

void *malloc(size_t size)
{
	return take(standard_state, size);
}

void free(void *ptr)
{
	give(standard_state, ptr);
}

void *calloc(size_t nmemb, size_t size)
{
	return memset(take(standard_state, nmemb * size), 0, nmemb * size);
}

void *realloc(void *ptr, size_t size)
{
	void *block = take(standard_state, size);
	if (ptr)
		memcpy(block, ptr, 16 * class_of(ptr) < size ? 16 * class_of(ptr) : size);
	give(standard_state, ptr);
	return block;
}

void *toy_take(size_t size)
{
	return take(own_state, size);
}

void toy_give(void *block)
{
	give(own_state, block);
}

size_t toy_count(void)
{
	return shared_state.live_blocks;
}

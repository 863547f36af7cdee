// So many blocks, and such large roots, that the leak check reads them in parts.
#include <stdlib.h>

enum { PAGE_WORDS = 512, PAGES = 10000, LIST_LENGTH = 150000 };

static void *volatile roots[PAGES][PAGE_WORDS] __attribute__((aligned(4096)));
static void *volatile list;

static __attribute__((noinline)) void keep_at_page_ends(void)
{
	for (int page = 0; page < PAGES; page++) {
		roots[page][0] = calloc(1, 8);
		roots[page][PAGE_WORDS - 1] = calloc(1, 8);
	}
}

static inline __attribute__((always_inline)) void build_list(void)
{
	for (int i = 0; i < LIST_LENGTH; i++) {
		void **node = calloc(1, 8);
		*node = list;
		list = node;
	}
}

static __attribute__((noinline)) void lose_list(void)
{
	build_list();
	list = NULL;
}

static __attribute__((noinline)) void keep_list(void)
{
	build_list();
}

int main(void)
{
	lose_list();
	keep_list();
	keep_at_page_ends();
	return 0;
}

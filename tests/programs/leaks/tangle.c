// Loses a large cycle with random shortcuts, a block that leads into it, a leaf that hangs from
// each of its first blocks, and a pair of blocks on the way from one of them to another. With an
// argument, nothing leads into it.
// flags: -O0
#include <stdint.h>
#include <stdlib.h>

enum { BLOCKS = 100000, LEAVES = 1000, STRIDE = 37813 };

struct node {
	struct node *next, *shortcut, *other;
};

static uintptr_t disguised[BLOCKS];

static struct node *node(long index)
{
	return (struct node *)~disguised[index % BLOCKS];
}

static struct node *make_entry(void)
{
	return calloc(1, sizeof(struct node));
}

static struct node *make_member(void)
{
	return calloc(1, sizeof(struct node));
}

static struct node *make_leaf(void)
{
	return calloc(1, sizeof(struct node));
}

static void build(int has_entry)
{
	struct node *entry = has_entry ? make_entry() : NULL;
	for (long i = 0; i < BLOCKS; i++)
		disguised[i] = ~(uintptr_t)make_member();
	for (long i = 0; i < BLOCKS; i++)
		*node(i) = (struct node){ node(i + STRIDE), node(random()),
					  i < LEAVES ? make_leaf() : NULL };
	node(0)->other->next = node(1)->other;
	node(1)->other->next = node(BLOCKS / 2);
	if (entry)
		entry->next = node(7);
}

static void wipe_stack(void)
{
	volatile char bytes[4096] = { 0 };
	(void)bytes;
}

int main(int argc, char **argv)
{
	(void)argv;
	build(argc == 1);
	wipe_stack();
	return 0;
}

// Loses a vendor's table and a table of its own, whose children come from one site; a child that
// both hold; a cycle with a tail; and one plain block.
// flags: -O0
#include <stdlib.h>

static void **make(size_t size)
{
	return calloc(1, size);
}

#define MAKER(name, size)          \
	static void **(name)(void) \
	{                          \
		return make(size); \
	}

MAKER(vendor_table, 96)
MAKER(own_table, 104)
MAKER(make_child, 1000)
MAKER(make_grandchild, 30)
MAKER(make_common, 50)
MAKER(make_ring_node, 200)
MAKER(make_tail, 9)
MAKER(make_plain, 7)

static void lose_tables(void)
{
	void **tables[2] = { vendor_table(), own_table() };
	for (int i = 0; i < 13; i++) {
		void **child = make_child();
		child[0] = make_grandchild();
		tables[i / 10][i % 10] = child;
	}
	tables[0][11] = tables[1][11] = make_common();
}

static void lose_cycle(void)
{
	void **nodes[3];
	for (int i = 0; i < 3; i++)
		nodes[i] = make_ring_node();
	for (int i = 0; i < 3; i++)
		nodes[i][0] = nodes[(i + 1) % 3];
	nodes[2][1] = make_tail();
}

int main(void)
{
	lose_tables();
	lose_cycle();
	make_plain();
	return 0;
}

// Accesses structures in the ways that --layout must name and fold. The counts follow from ROUNDS.
#include <stdlib.h>

enum { ROUNDS = 7, PARTICLES = 5000, FEW = 10, NODES = 100 };

struct vector {
	int x, y;
};

struct particle {
	struct vector position;
	char flag;
	short age;
	int history[4];
	long never;
	double written;
	char label[32];
};

struct node {
	struct node *next;
	long value;
	struct particle *owner;
};

struct buffer {
	long length;
	char text[100000];
};

struct node *list;
volatile long sink;

#define ALONE __attribute__((noinline))
#define BARRIER() __asm__ volatile("" ::: "memory")

ALONE static struct particle *make_many(void)
{
	struct particle *particles = calloc(PARTICLES, sizeof(*particles));
	BARRIER();
	return particles;
}

ALONE static struct particle *make_few(void)
{
	struct particle *particles = calloc(FEW, sizeof(*particles));
	BARRIER();
	return particles;
}

ALONE void step(struct particle *particles, int count, int slot)
{
	for (int i = 0; i < count; i++) {
		particles[i].position.y += particles[i].flag; // moves
		BARRIER();
		particles[i].age = (short)i;
		particles[i].written = i;
		sink = particles[i].history[(slot + i) % 2];
	}
}

ALONE static void make_node(void)
{
	struct node *node = malloc(sizeof(*node));
	node->next = list;
	BARRIER();
	node->value = 1;
	list = node;
}

ALONE void walk(void)
{
	for (const struct node *node = list; node; node = node->next)
		sink += node->value;
}

ALONE static struct buffer *make_buffer(void)
{
	struct buffer *buffer = calloc(1, sizeof(*buffer));
	BARRIER();
	return buffer;
}

ALONE void append(struct buffer *buffer)
{
	buffer->text[buffer->length++] = 'x';
}

int main(void)
{
	struct particle *many = make_many(), *few = make_few();
	struct buffer *buffer = make_buffer();
	for (volatile int i = 0; i < NODES; i++) // An unrolled loop would have two sites.
		make_node();
	for (int round = 0; round < ROUNDS; round++) {
		step(many, PARTICLES, round);
		step(few, FEW, round);
		walk();
	}
	for (size_t i = 0; i < sizeof(buffer->text); i++)
		append(buffer);
	free(many);
	free(few);
	free(buffer);
	return 0;
}

// Each function named from_* allocates blocks that one kind of root holds. With LIBRARY defined it
// is a library with a thread-local variable of its own.
// flags: -O0
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef LIBRARY

static __thread void *library_cache;

void from_library(void)
{
	library_cache = calloc(1, 700);
}

#else

void from_library(void);

struct node {
	struct node *next;
	void *value;
};

struct node **registry;
static void *left, *right;
static __thread void *scratch;
static pthread_barrier_t started;

static void *make_value(void)
{
	return calloc(1, 1000);
}

static struct node *make_node(void)
{
	return calloc(1, sizeof(struct node));
}

static void from_registry(void)
{
	registry = calloc(4, sizeof(*registry));
	for (int i = 0; i < 40; i++) {
		struct node *node = make_node();
		*node = (struct node){ registry[i % 4], make_value() };
		registry[i % 4] = node;
	}
}

static void from_both(void)
{
	struct node *shared = calloc(1, 300);
	shared->value = make_value();
	left = right = shared;
}

static void from_thread_local(void)
{
	scratch = calloc(1, 400);
}

static void from_mapping(void)
{
	void **page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	*page = calloc(1, 600);
}

// Its copy of the registry's address takes nothing from the variable.
static void *from_stack(void *copy)
{
	void *volatile request = calloc(1, 500);
	pthread_setname_np(pthread_self(), "worker");
	pthread_barrier_wait(&started);
	pause();
	return request ? copy : NULL;
}

int main(void)
{
	pthread_t thread;
	from_registry();
	from_both();
	from_thread_local();
	from_mapping();
	from_library();
	pthread_barrier_init(&started, NULL, 2);
	pthread_create(&thread, NULL, from_stack, registry);
	pthread_barrier_wait(&started);
	return 0;
}

#endif

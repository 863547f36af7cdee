// The only pointers to the kept blocks lie in shared pages that the process does not have mapped
// in, in a stack that it gave to a thread and now uses for data, and in the C library's
// environment. That thread has lost 100 bytes. The argument names a file to make.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SHARED_SIZE = 64 << 20, STACK_SIZE = 1 << 18, PAGE = 4096 };

static void keep_in_absent_page(int file, size_t size)
{
	void **shared = mmap(NULL, size, PROT_READ | PROT_WRITE,
			     MAP_SHARED | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
	shared[size / sizeof(*shared) / 2] = malloc(1234);
	madvise(shared, size, MADV_DONTNEED);
}

static void *lose(void *unused)
{
	void *volatile slots[64];
	slots[0] = calloc(1, 100);
	(void)slots;
	return unused;
}

static void keep_in_former_stack(void)
{
	void **stack =
		mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, STACK_SIZE);
	pthread_create(&thread, &attributes, lose, NULL);
	pthread_join(thread, NULL);
	stack[100] = malloc(77);
}

static void keep_in_environment(void)
{
	for (int i = 0; i < 40; i++) {
		char text[16];
		snprintf(text, sizeof(text), "NAME_%d", i / 2);
		setenv(text, i % 2 ? "second" : "first", 1);
	}
	setenv("A", "1", 1);
	setenv("B", "2", 1);
	setenv("A", "3", 1);
	unsetenv("B");
}

int main(int argc, char **argv)
{
	FILE *file = fopen(argv[argc - 1], "w+");
	if (!file || ftruncate(fileno(file), SHARED_SIZE))
		return 2;
	keep_in_absent_page(fileno(file), SHARED_SIZE);
	keep_in_absent_page(-1, 2 * PAGE);
	keep_in_former_stack();
	keep_in_environment();
	return fclose(file);
}

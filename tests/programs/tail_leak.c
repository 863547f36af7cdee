// A thread leaks from a tail call, so the stack has no frame of the program's. With an argument,
// main() leaks too.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static void *volatile sink;

static void *allocate(void *size)
{
	return malloc((size_t)size);
}

static void *copy(void *text)
{
	return strdup(text);
}

static void *idle(void *argument)
{
	return argument;
}

static void run(void *(*body)(void *), void *argument)
{
	pthread_t thread;
	pthread_create(&thread, NULL, body, argument);
	pthread_join(thread, NULL);
}

int main(int count, char **arguments)
{
	run(allocate, (void *)100);
	run(copy, "text");
	run(idle, NULL);
	if (count > 1)
		sink = strcmp(arguments[1], "strdup") ? malloc(24) : strdup(arguments[1]);
	sink = NULL;
	return 0;
}

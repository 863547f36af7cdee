// The process exits in a signal handler or a coroutine, whose stack is an array in a frame or a
// block, as the two arguments say. serve() has not returned, and still holds its 500 bytes.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

static ucontext_t scheduler, task;

static void quit(void)
{
	exit(0);
}

static void on_signal(int number)
{
	exit(number != SIGTERM);
}

// The only pointer stays deep in the dead part of the stack.
__attribute__((noinline)) static void lose(void)
{
	void *volatile slots[1024];
	slots[0] = calloc(1, 100);
	(void)slots;
}

__attribute__((noinline)) static void serve(int by_signal)
{
	char *volatile request = malloc(500);
	if (by_signal) {
		lose();
		raise(SIGTERM);
	} else {
		swapcontext(&scheduler, &task);
	}
	free(request);
}

int main(int argc, char **argv)
{
	char local[65536];
	int by_signal = argc > 2 && !strcmp(argv[1], "signal");
	stack_t stack = { .ss_sp = strcmp(argv[argc - 1], "frame") ? malloc(sizeof(local)) : local,
			  .ss_size = sizeof(local) };
	if (by_signal) {
		sigaltstack(&stack, NULL);
		sigaction(SIGTERM,
			  &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK },
			  NULL);
	} else {
		getcontext(&task);
		task.uc_stack = stack;
		makecontext(&task, quit, 0);
	}
	serve(by_signal);
	return argc + (stack.ss_sp != NULL);
}

// Moves the command to a thread with a full stack if the first thread's is too small.
#include "tracer/base/own_stack.h"

#include <glib.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

enum { USUAL_STACK = 8 << 20 };

struct moved_call {
	int (*body)(void *);
	void *argument;
	sigset_t mask;
	int result;
};

static void *make_call(void *pointer)
{
	struct moved_call *call = pointer;
	pthread_sigmask(SIG_SETMASK, &call->mask, NULL);
	call->result = call->body(call->argument);
	return NULL;
}

int run_with_usual_stack(int (*body)(void *), void *argument)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_STACK, &limit) != 0 || limit.rlim_cur >= USUAL_STACK)
		return body(argument);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, USUAL_STACK);
	pthread_setattr_default_np(&attributes);
	pthread_attr_destroy(&attributes);

	// Every signal is for the new thread.
	struct moved_call call = { .body = body, .argument = argument };
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &call.mask);
	pthread_t thread;
	if (pthread_create(&thread, NULL, make_call, &call) == 0)
		pthread_join(thread, NULL);
	else
		make_call(&call);
	return call.result;
}

// Stops at a breakpoint below the kind of frame that its argument names.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#define FRAME static __attribute__((noinline, used))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

// Weak, so that its callers keep to the ABI and align their stacks.
void stop(void);
__attribute__((weak, noinline)) void stop(void)
{
	__asm__ volatile("int3; nop");
}

FRAME void leaf(void)
{
	stop();
	KEEP(0);
}

static volatile size_t length = 100;

FRAME void realigned(void)
{
	_Alignas(128) char aligned[128];
	char variable[length];

	KEEP(aligned);
	KEEP(variable);
	leaf();
	KEEP(variable);
}

FRAME int compare(const void *a, const void *b)
{
	leaf();
	return *(const char *)a - *(const char *)b;
}

FRAME void sorting(void)
{
	char letters[] = "ba";

	qsort(letters, 2, 1, compare);
	KEEP(letters);
}

FRAME ssize_t write_cookie(void *cookie, const char *text, size_t size)
{
	KEEP(cookie);
	KEEP(text);
	leaf();
	return (ssize_t)size;
}

FRAME void printing(void)
{
	FILE *file = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_cookie });

	setbuf(file, NULL);
	fprintf(file, "%2000f", 1.5);
	KEEP(0);
}

FRAME void handler(int number)
{
	leaf();
	KEEP(number);
}

FRAME void signalling(void)
{
	static char stack[1 << 16];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
	KEEP(0);
}

FRAME void in_vdso(void)
{
	signal(SIGSEGV, handler);
	clock_gettime(CLOCK_MONOTONIC_COARSE, (struct timespec *)length);
	KEEP(0);
}

FRAME void *thread_main(void *argument)
{
	leaf();
	return argument;
}

FRAME void threading(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, thread_main, NULL);
	pthread_join(thread, NULL);
}

FRAME void exiting(void)
{
	atexit(leaf);
	exit(0);
}

static inline __attribute__((always_inline)) void run_copy(const char *code)
{
	void *page = mmap(NULL, strlen(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	((void (*)(void (*)(void)))memcpy(page, code, strlen(code) + 1))(leaf);
	KEEP(0);
}

FRAME void generated(void)
{
	// push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
	run_copy("\x55\x48\x89\xe5\xff\xd7\x5d\xc3");
}

FRAME void trampoline(void)
{
	// This is Python's: sub $8, %rsp; call *%rdi; add $8, %rsp; ret
	run_copy("\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3");
}

// Its CFA is based on rbx, as in the loader's lazy binding.
void based_on_rbx(void (*callee)(void));
__asm__(".pushsection .text; .type based_on_rbx, @function; based_on_rbx: .cfi_startproc;"
	"push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16;"
	"mov %rsp, %rbx; .cfi_def_cfa_register %rbx; and $-64, %rsp; call *%rdi;"
	"mov %rbx, %rsp; pop %rbx; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc; .popsection");

FRAME void unusual(void)
{
	based_on_rbx(leaf);
	KEEP(0);
}

// Neither has CFI or keeps to the ABI, as in V8. The second pops its caller's arguments.
void misaligned(void (*callee)(void));
__asm__(".pushsection .text; .type misaligned, @function; .type popping, @function;"
	"misaligned: push %rbx; push $0; call popping; pop %rbx; pop %rbx; ret;"
	"popping: push %rbp; mov %rsp, %rbp; push $0; call *%rdi; pop %rsi; leave;"
	"pop %rcx; add %rsi, %rsp; push %rcx; ret; .popsection");

FRAME void handwritten(void)
{
	misaligned(leaf);
	KEEP(0);
}

// They have no CFI, and save rbp by a move, as GCC 16 does. The second never returns.
void moving(void (*callee)(void));
__asm__(".pushsection .text; .type moving, @function; .type moving_for_good, @function;"
	"moving: sub $24, %rsp; mov %rbp, 8(%rsp); mov %rdi, %rbp; mov $1, %esi; test %esi, %esi;"
	"jz 1f; call moving_for_good; 1: mov 8(%rsp), %rbp; add $24, %rsp; ret;"
	"moving_for_good: sub $40, %rsp; mov %rbp, 16(%rsp); xor %ebp, %ebp; call *%rdi; hlt;"
	".popsection");

FRAME void saving_by_move(void)
{
	char needs_rbp[length];

	moving(leaf);
	KEEP(needs_rbp);
}

#ifdef __GLIBC__
FRAME void coroutine(void)
{
	static char stack[1 << 16];
	ucontext_t context;

	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&context, leaf, 0);
	setcontext(&context);
}
#endif

static const struct {
	const char *name;
	void (*run)(void);
} shapes[] = {
	{ "realigned", realigned },	{ "sorting", sorting },
	{ "printing", printing },	{ "signalling", signalling },
	{ "in_vdso", in_vdso },		{ "threading", threading },
	{ "exiting", exiting },		{ "generated", generated },
	{ "trampoline", trampoline },	{ "unusual", unusual },
	{ "handwritten", handwritten }, { "saving_by_move", saving_by_move },
#ifdef __GLIBC__
	{ "coroutine", coroutine },
#endif
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc > 1 && i < sizeof(shapes) / sizeof(*shapes); i++) {
		if (strcmp(argv[1], shapes[i].name) == 0)
			shapes[i].run();
	}
	return 1;
}

// Counts the instructions that the tracer's copies of some short functions run, and prints each
// function's name with its count.
// flags: -Wl,-z,now -fPIE -pie
#include "code_breakpoint.h"
#include <dlfcn.h>

enum { CACHE_SPAN = 4 << 20, WARM_UP = 50 };

long global;

// Each gets a small block, a large one and a variable. `cmp` frees the flags.
#define SAMPLE(name, body)                                              \
	ASM_FUNC(name, ".cfi_startproc\n" body "\ncmp %eax,%eax; ret\n" \
		       ".cfi_endproc");                                 \
	void name(void *small, void *large, void *variable)

SAMPLE(first_run, "");
SAMPLE(nothing, "");
SAMPLE(small_load, "mov 8(%rdi),%rax");
SAMPLE(large_load, "mov 8192(%rsi),%rax");
SAMPLE(stack_load, "mov (%rdx),%rax");
SAMPLE(load_between_flags, "stc; mov 8(%rdi),%rax; setc %al");
SAMPLE(four_loads, "mov (%rdi),%rax; mov 8(%rdi),%rax; mov 16(%rdi),%rax; mov 24(%rdi),%rax");
SAMPLE(global_update, "incq global(%rip)");
SAMPLE(scratch_registers, "mov %rax,%r10; add %rcx,%r10; shl %r10; mov %r10,%rax");
SAMPLE(leaf_call, "call 1f; cmp %eax,%eax; jmp 2f; 1: ret; 2:");
SAMPLE(framed_call, "call 1f; cmp %eax,%eax; jmp 2f; 1: push %rax; add $8,%rsp; ret; 2:");
SAMPLE(plt_call, "push %rax; call toascii@PLT; pop %rax");
SAMPLE(switch_jump, "lea 1f(%rip),%rax; add $0,%rax; jmp *%rax; 1:");
SAMPLE(last_run, "");

typedef void sample(void *, void *, void *);
#define NAMED(name)         \
	{                   \
#name, name \
	}

static const struct {
	const char *name;
	sample *run;
} samples[] = {
	NAMED(nothing),	      NAMED(small_load),	 NAMED(large_load),
	NAMED(stack_load),    NAMED(load_between_flags), NAMED(four_loads),
	NAMED(global_update), NAMED(scratch_registers),	 NAMED(leaf_call),
	NAMED(framed_call),   NAMED(plt_call),		 NAMED(switch_jump),
};

// No copy but their own may hold these addresses.
static sample *volatile first_sample = nothing, *volatile after_samples = last_run;
static void *small, *large;

// Returns how many instructions it runs from `start` to `end`.
NOINLINE static uint64_t sweep(sample *run, const char *start, const char *end)
{
	uint64_t before, after;
	CHECK_EQ(read(breakpoint, &before, sizeof(before)), sizeof(before));
	for (const char *address = start; address < end; address++) {
		move_breakpoint(address, true);
		run(small, large, &after);
	}
	ioctl(breakpoint, PERF_EVENT_IOC_DISABLE, 0);
	CHECK_EQ(read(breakpoint, &after, sizeof(after)), sizeof(after));
	return after - before;
}

// The copy of a function follows a tag that holds its address.
NOINLINE static char *copy_of(sample *function)
{
	char *tag = memmem(find_cache(), CACHE_SPAN, &function, sizeof(function));
	CHECK(tag);
	return tag;
}

int main(void)
{
	const size_t count = sizeof(samples) / sizeof(*samples);
	if (!open_breakpoint(0))
		return skip("hardware breakpoints");
	// Accesses near the start of a page do not share a probe.
	do
		small = malloc(64);
	while ((uintptr_t)small % PAGE < 64 || (uintptr_t)small % PAGE > PAGE - 64);
	large = malloc(4 * PAGE);
	// All that is not to be counted is translated before the samples or after them.
	((int (*)(int))dlsym(RTLD_DEFAULT, "toascii"))(0);
	const char *nowhere = find_cache();
	sweep(first_run, nowhere, nowhere + 1);
	for (size_t i = 0; i < count; i++)
		sweep(samples[i].run, nowhere, nowhere + WARM_UP);
	sweep(after_samples, nowhere, nowhere + 1);
	const char *start = copy_of(first_sample), *end = copy_of(after_samples);
	for (size_t i = 0; i < count; i++)
		printf("%s %lu\n", samples[i].name, sweep(samples[i].run, start, end));
	return 0;
}

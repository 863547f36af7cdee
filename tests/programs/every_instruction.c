// Usage: every_instruction interrupted|calm [everywhere]
// Takes a signal at every instruction of the tracer's copy of some code, one instruction a round.
// The handler must see a state that the original passes through, and the round must end as ever.
//
// The code is that of tests/random_code.py. With `everywhere` it is mixed_sequence(), and the
// signal also comes in the agent and in the allocator's copy. The true states come from
// single-stepping, which the tracer lets happen in place. A hardware breakpoint sends the signal.
// For each sequence, it prints how many states there are, how many were seen, and in how many
// signals. flags: -Wl,-z,now
#include "arena.h"
#include "code_breakpoint.h"

enum { GPRS = REG_RIP, MAX_STATES = 2048, TRAP_FLAG = 0x100, WINDOW = 512 };
enum { UNIT_SPAN = 12 << 10, CACHE_SPAN = 1 << 20 };

extern void (*const sequences[])(void);
char *heap;
uint64_t registers[17];
uint64_t globals[32];

void mixed_sequence(void);
void run_sequence(void (*sequence)(void), long flags);

// The forms that random code lacks: indirect calls, string instructions, loops and the allocator.
ASM_FUNC(mixed_sequence, ".cfi_startproc\n"
			 "push %rbx; .cfi_adjust_cfa_offset 8\n"
			 "mov heap(%rip),%rbx; add $4090,%rbx\n"
			 "lea 2f(%rip),%r10; mov %r10,32(%rbx); stc; call *%r10; call *32(%rbx)\n"
			 "mov %rbx,%rsi; lea 64(%rbx),%rdi; mov $3,%ecx; rep movsq; lodsb\n"
			 "mov $2,%ecx; 1: adc %rcx,(%rbx); loop 1b; jrcxz 3f; ud2\n"
			 "2: adc %r11,8(%rbx); ret\n"
			 "3: xor %eax,%eax; xlat; lock xadd %r10,(%rbx)\n"
			 "mov $24,%edi; call *malloc@GOTPCREL(%rip)\n"
			 "mov %rax,%rdi; call free@PLT\n"
			 "pop %rbx; .cfi_adjust_cfa_offset -8; ret\n"
			 ".cfi_endproc");

// Every register starts with the same value each time.
ASM_FUNC(run_sequence, ".irp r,rbx,rbp,r12,r13,r14,r15,rdi; push %\\r; .endr; push %rsi\n"
		       ".irp r,rax,rbx,rcx,rdx,rsi,rdi,rbp,r8,r9,r10,r11,r12,r13,r14,r15\n"
		       "mov $0x1234,%\\r; .endr\n"
		       "popf; call *(%rsp); push $0; popf\n"
		       ".irp r,rdi,r15,r14,r13,r12,rbp,rbx; pop %\\r; .endr; ret\n"
		       "run_sequence_end:");
extern const char run_sequence_end[];

// Flags are not compared, since dead ones may differ. Live ones show in the round's result.
static struct state {
	greg_t registers[GPRS + 1];
	greg_t top_of_stack;
	bool was_seen;
} states[MAX_STATES];
static int state_count;
static long interruptions;
static char *cache;

static bool is_in_driver(const void *context)
{
	return (uintptr_t)REG(context, RIP) - (uintptr_t)run_sequence <
	       (uintptr_t)run_sequence_end - (uintptr_t)run_sequence;
}

static void record_state(int signal, siginfo_t *info, void *context)
{
	if (is_in_driver(context))
		return;
	CHECK(state_count < MAX_STATES);
	struct state *state = &states[state_count++];
	*state = (struct state){ .top_of_stack = *(greg_t *)REG(context, RSP) };
	memcpy(state->registers, &REG(context, R8), sizeof(state->registers));
}

// A pushed copy of the flags has the trap flag only while the true states are recorded.
static bool is_same(greg_t true_value, greg_t value)
{
	return true_value == value || true_value == (value | TRAP_FLAG);
}

static bool matches(const struct state *state, const void *context)
{
	for (int i = 0; i < GPRS; i++) {
		if (!is_same(state->registers[i], (&REG(context, R8))[i]))
			return false;
	}
	// In libc, the word may be one that has not been written yet.
	return state->registers[REG_RIP] > (greg_t)heap ||
	       is_same(state->top_of_stack, *(greg_t *)REG(context, RSP));
}

static void check_state(int signal, siginfo_t *info, void *context)
{
	ioctl(breakpoint, PERF_EVENT_IOC_DISABLE, 0);
	CHECK((uintptr_t)REG(context, RIP) - (uintptr_t)cache >= CACHE_SPAN);
	bool is_on_path = false, is_true = false;
	for (struct state *state = states; state < states + state_count; state++) {
		if (state->registers[REG_RIP] != REG(context, RIP))
			continue;
		is_on_path = true;
		if (matches(state, context))
			is_true = state->was_seen = true;
	}
	if (is_on_path && !is_true)
		fail(__FILE__, __LINE__, "a false state, after the start",
		     REG(context, RIP) - states[0].registers[REG_RIP], 0);
	interruptions += is_on_path;
}

// Returns a digest of all that the sequence leaves.
NOINLINE static uint64_t run_round(void (*sequence)(void), long flags)
{
	uint64_t state = 1;
	volatile uint64_t *const areas[] = { registers, globals,
					     (uint64_t *)(heap + PAGE - WINDOW / 2) };
	const size_t words[] = { 17, 32, WINDOW / 8 };
	for (int area = 0; area < 3; area++) {
		for (size_t i = 0; i < words[area]; i++)
			areas[area][i] = next_random(&state);
	}
	run_sequence(sequence, flags);
	for (int area = 0; area < 3; area++) {
		for (size_t i = 0; i < words[area]; i++)
			state = state * 31 + areas[area][i];
	}
	return state;
}

// The copy of a function follows a tag that holds its address.
static void sweep(void (*sequence)(void), bool interrupts, bool everywhere)
{
	state_count = 0;
	uint64_t result = run_round(sequence, TRAP_FLAG);
	char *start = everywhere ? cache : memmem(cache, CACHE_SPAN, &sequence, sizeof(sequence));
	CHECK(start);
	for (int offset = 0; offset < (everywhere ? CACHE_SPAN : UNIT_SPAN); offset++) {
		move_breakpoint(start + offset, interrupts);
		CHECK_EQ(run_round(sequence, 0), result);
	}
	ioctl(breakpoint, PERF_EVENT_IOC_DISABLE, 0);
	int seen = 0;
	for (int i = 0; i < state_count; i++)
		seen += states[i].was_seen;
	printf("%d %d %ld\n", state_count, seen, interruptions);
	interruptions = 0;
}

int main(int argc, char **argv)
{
	bool interrupts = strcmp(argv[1], "interrupted") == 0, everywhere = argc > 2;
	if (!open_breakpoint(1))
		return skip("hardware breakpoints");
	on_signal(SIGTRAP, record_state, 0);
	on_signal(SIGIO, check_state, SA_RESTART);
	cache = find_cache();
	CHECK(cache);
	heap = make_arena();
	// Each signal adds a copy that starts where it came, so the copies to sweep are made first.
	for (int i = 0; sequences[i]; i++)
		run_round(sequences[i], 0);
	run_round(mixed_sequence, 0);
	for (int i = 0; sequences[i] && !everywhere; i++)
		sweep(sequences[i], interrupts, false);
	if (everywhere)
		sweep(mixed_sequence, interrupts, true);
	return 0;
}

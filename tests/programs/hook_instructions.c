// Usage: hook_instructions malloc|new count|interrupt
// Counts the instructions that the agent runs for one block's allocation and free, or takes a
// signal at each of them in turn. It prints how many instructions or signals there were, and how
// many blocks it allocated.
// flags: -lstdc++
#include "code_breakpoint.h"
#include "tracer/agent/offsets.h"

enum { SIZE = 40, WARM_UP = 2000 };

void *operator_new(size_t size) __asm__("_Znwm");
void operator_delete(void *block, size_t size) __asm__("_ZdlPvm");

static bool uses_new;
static long blocks, signals;

NOINLINE static void use_block(void)
{
	volatile char *block = uses_new ? operator_new(SIZE) : malloc(SIZE);
	*block = 1;
	if (uses_new)
		operator_delete((char *)block, SIZE);
	else
		free((char *)block);
	blocks++;
}

static void count_signal(int signal, siginfo_t *info, void *context)
{
	ioctl(breakpoint, PERF_EVENT_IOC_DISABLE, 0);
	signals++;
}

// Returns the hits of one round with the breakpoint at `address`. In the default mode a round's
// system calls pass through the agent too, so one without a block tells what to take off.
NOINLINE static uint64_t run_round(const char *address, bool has_block)
{
	uint64_t before, after;
	CHECK_EQ(read(breakpoint, &before, sizeof(before)), sizeof(before));
	move_breakpoint(address, true);
	if (has_block)
		use_block();
	ioctl(breakpoint, PERF_EVENT_IOC_DISABLE, 0);
	CHECK_EQ(read(breakpoint, &after, sizeof(after)), sizeof(after));
	return after - before;
}

int main(int argc, char **argv)
{
	static uint16_t hits[AGENT_CODE_SIZE];
	uses_new = strcmp(argv[1], "new") == 0;
	const char *agent = find_cache();
	CHECK(agent);
	if (!open_breakpoint(0))
		return skip("hardware breakpoints");
	long instructions = 0;
	for (int offset = -WARM_UP; offset < AGENT_CODE_SIZE; offset++) {
		const char *address = agent + (offset < 0 ? 0 : offset);
		uint64_t all = run_round(address, true),
			 other = all ? run_round(address, false) : 0;
		if (offset >= 0 && all > other) {
			hits[offset] = all;
			instructions += all - other;
		}
	}
	bool interrupts = strcmp(argv[2], "interrupt") == 0;
	on_signal(SIGIO, count_signal, SA_RESTART);
	for (int offset = 0; interrupts && offset < AGENT_CODE_SIZE; offset++) {
		for (int period = 1; period <= hits[offset]; period++) {
			close(breakpoint);
			CHECK(open_breakpoint(period));
			run_round(agent + offset, true);
		}
	}
	printf("%ld %ld\n", interrupts ? signals : instructions, blocks);
	return 0;
}

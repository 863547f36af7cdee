// Usage: scribbler PART SEED COUNT
// Again and again, overwrites COUNT words in one part of the tracer's memory with nonsense, and
// carries on allocating, with threads, children and signals. A COUNT of 0 unmaps the part's first
// page instead. Exits with 7 if it survives.
#include "tests/stress/stress.h"
#include "tracer/agent/abi.h"
#include <linux/futex.h>

enum { ROUNDS = 12, MAX_PAGES = 1 << 14, PAGE_WORDS = PAGE / 8 };

static uint64_t seed;

static uint64_t random_below(uint64_t limit)
{
	return (next_random(&seed) >> 16) % limit;
}

// A value near the true one gets past more checks than a random one.
static void spoil(volatile uint64_t *word)
{
	uint64_t noise = next_random(&seed), old = *word;
	const uint64_t choices[] = {
		noise,
		noise >> random_below(64),
		old ^ UINT64_C(1) << random_below(64),
		UINT64_MAX,
		old + random_below(256) - 128,
		old ^ UINT64_C(1) << random_below(20),
		(uintptr_t)word,
		0,
	};
	*word = choices[random_below(sizeof choices / sizeof *choices)];
}

// Most of the memory is unused, so this keeps to pages that are there and prefers words in use.
static void scribble(struct range range, int count)
{
	static uint64_t pages[MAX_PAGES];
	size_t present = 0;
	unsigned char state;
	for (uint64_t at = range.start & -PAGE;
	     at < range.end && present < MAX_PAGES && !mincore((void *)at, PAGE, &state);
	     at += PAGE) {
		if (state & 1)
			pages[present++] = at;
	}
	while (present && count--) {
		uint64_t page = pages[random_below(present)], *word = NULL;
		uint64_t start = page > range.start ? page : range.start;
		uint64_t end = page + PAGE < range.end ? page + PAGE : range.end;
		for (int tries = random_below(4) ? 100 : 1; tries-- && !(word && *word);)
			word = (uint64_t *)start + random_below((end - start) / 8);
		spoil(word);
	}
}

// Not through the C library, for whose translation the agent might need the mailbox itself.
static inline __attribute__((always_inline)) void call_kernel(long number, void *word, long how)
{
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(word), "S"(how), "d"(1)
			 : "rcx", "r11", "memory");
}

// Well-formed, but about any byte of the C library as any kind of code, or about nothing at all.
static void forge_requests(struct channel_file_header *header, int count)
{
	struct mailbox *mailbox =
		&((struct channel *)((char *)header + CHANNEL_FILE_HEADER_SIZE))->mailbox;
	while (count--) {
		uint64_t pc = (uintptr_t)qsort + random_below(1 << 20);
		// The later kinds mostly end the tracing.
		uint32_t request = random_below(random_below(300) ? REQUEST_FILTER : 20);
		enum code_context code_context =
			request < REQUEST_UNWIND_RULE ? random_below(4) : CONTEXT_NATIVE;
		uint64_t arguments[] = { tag_pc(pc, code_context),
					 random_below(2) ? pc + PAGE : (uintptr_t)&count };
		if (random_below(4) == 0)
			spoil(&arguments[random_below(2)]);
		*mailbox = (struct mailbox){ .request = request,
					     .arguments = { arguments[0], arguments[1] } };
		STORE(mailbox->state, MAILBOX_ASKED);
		flag_request(header, 0);
		ADD(header->requests.count, 1);
		call_kernel(SYS_futex, &header->requests.count, FUTEX_WAKE);
		while (LOAD(mailbox->state) != MAILBOX_IDLE)
			call_kernel(SYS_sched_yield, NULL, 0);
	}
}

static uint64_t agent_base(void)
{
	char line[512];
	FILE *maps = fopen("/proc/self/maps", "r");
	while (fgets(line, sizeof line, maps)) {
		if (strstr(line, " r-xp ") && strstr(line, "memfd:ptrace-mtrace"))
			return strtoull(line, NULL, 16);
	}
	return 0;
}

static struct range find_part(const char *name)
{
	const uint64_t base = agent_base(), data = base - AGENT_DATA_SIZE,
		       channel = base + CHANNEL_FILE_OFFSET + CHANNEL_FILE_HEADER_SIZE,
		       gs = gs_base_of(base, 0);
	const struct {
		const char *name;
		uint64_t start, size;
	} parts[] = {
		{ "bells", base + CHANNEL_FILE_OFFSET, sizeof(struct channel_file_header) },
		{ "requests", base + CHANNEL_FILE_OFFSET, 0 },
		{ "positions", channel, offsetof(struct channel, mailbox) },
		{ "mailbox", channel + offsetof(struct channel, mailbox), sizeof(struct mailbox) },
		{ "rings", channel + CHANNEL_HEADER_SIZE, GIB },
		{ "agent", data + PAGE, offsetof(struct agent, chunks[2]) - PAGE },
		{ "lock", data + offsetof(struct agent, generation.lock), 8 },
		{ "jumps", data + offsetof(struct agent, code), AGENT_DATA_SIZE },
		{ "thread", gs - THREAD_SIZE, offsetof(struct agent_thread, inner_jumps) },
		{ "recorder", gs + THREAD_FIELD(recorder), offsetof(struct recorder, recent) },
		{ "memo", gs + THREAD_FIELD(memo), -THREAD_FIELD(memo) },
		{ "tables", base + ARENA_OFFSET, GIB },
		{ "directory", gs + SHADOW_DIRECTORY, SHADOW_DIRECTORY_SIZE },
		{ "cells", base + CELLS_OFFSET, GIB },
		{ "counters", gs, GIB },
		{ "accessors", gs + SHADOW_DIRECTORY - 4 * PAGE, 4 * PAGE },
	};
	for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
		uint64_t start = parts[i].start, end = start + parts[i].size;
		if (strcmp(name, parts[i].name) == 0)
			return (struct range){ start, start < base && end > base ? base : end };
	}
	exit(1);
}

static void tick(int sig, siginfo_t *info, void *context)
{
}

int main(int argc, char **argv)
{
	static int never;
	struct range range = find_part(argv[1]);
	int count = atoi(argv[3]);
	seed = strtoull(argv[2], NULL, 10);
	if (random_below(2))
		start_thread(churn_until, (intptr_t)&never);
	on_signal(SIGALRM, tick, SA_RESTART);
	alarm_every(random_below(2) * 2000);
	for (int round = 0; round < ROUNDS; round++) {
		churn(round, 50);
		if (strcmp(argv[1], "requests") == 0)
			forge_requests((struct channel_file_header *)range.start, count);
		else if (count)
			scribble(range, count);
		else
			munmap((void *)(range.start & -PAGE), PAGE);
		KEEP(malloc(random_below(100000)));
		if (random_below(ROUNDS) == 0 && fork() == 0)
			continue;
		usleep(500);
	}
	return 7;
}

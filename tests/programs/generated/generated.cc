// Usage: generated SEED STEPS [GENERATION FIRST_PID]
// The seed chooses a program: which features it has, and what each of its threads and processes
// does at each step. Every process ends by printing its ledger, from which the right report is
// known. It also checks its own blocks, signals and masks, and prints FAIL if it was harmed.
// flags: -Wl,-z,now -static-libstdc++
#include "ledger.h"
#include "tests/programs/await_tracer.h"
#include <dlfcn.h>
#include <semaphore.h>
#include <spawn.h>
#include <utility>

#ifndef PLUGINS
#define PLUGINS "first", "second"
#endif

enum Feature { THREADS, HANDOVER, FORKS, SPAWNS, SIGNALS, TIMER, LIBRARIES, UNWINDING, LEAKS };
enum { SLOTS = 8, MAX_GENERATION = 2, MAX_NESTING = 3, BRIEF_STEPS = 12 };

// What one thread is doing. Its blocks are released however it ends.
struct Actor {
	uint64_t state;
	int nesting;
	Block blocks[SLOTS];

	unsigned pick(unsigned count)
	{
		return (next_random(&state) >> 16) % count;
	}

	Block &any_block()
	{
		return blocks[pick(SLOTS)];
	}

	// Most are small, some span pages, and a few get a mapping of their own.
	size_t any_size()
	{
		return 16 * (1 + pick(pick(8) ? 16 : pick(8) ? 800 : 20000));
	}

	~Actor()
	{
		for (Block &block : blocks)
			block.release();
	}
};

static const char *program;
static unsigned features, generation;
static pid_t first_pid;
static pthread_t first_thread;
static long signals_sent, signals_received;
static int unjoined_threads;
static Block shared_blocks[SLOTS];
// It guards `shared_blocks`, and keeps a fork from copying one of libc's locks while it is held.
static pthread_mutex_t world = PTHREAD_MUTEX_INITIALIZER;
static __thread uint64_t own_mask;
static __thread volatile bool handler_may_allocate;

struct Locked {
	Locked()
	{
		pthread_mutex_lock(&world);
	}

	~Locked()
	{
		pthread_mutex_unlock(&world);
	}
};

static void act(Actor &actor, long steps);
[[noreturn]] static void end_process(Actor &actor);

static bool has(Feature feature)
{
	return features >> feature & 1;
}

// Blocks.

static void allocate(Actor &actor)
{
	static void *(*const sites[])(size_t) = { site_malloc, site_calloc, site_aligned, site_new,
						  site_new_array };
	Block &block = actor.any_block();
	Site site = Site(actor.pick(REALLOC));
	size_t size = actor.any_size();
	block.release();
	block.adopt(sites[site](size), size, site);
}

static void release(Actor &actor)
{
	actor.any_block().release();
}

static void resize(Actor &actor)
{
	actor.any_block().resize(actor.any_size());
}

static void touch(Actor &actor)
{
	const Block &block = actor.any_block();
	block.verify();
	block.fill();
}

static void ask_too_much(Actor &)
{
	CHECK(!site_malloc(PTRDIFF_MAX));
	ADD(ledger.failed_calls, 1);
}

static void hand_over(Actor &actor)
{
	Locked locked;
	std::swap(actor.any_block(), shared_blocks[actor.pick(SLOTS)]);
}

// A stale pointer rightly keeps a block reachable. So leaks are made, by realloc in place, from
// blocks that were set aside before anything had been freed, and that nothing else ever pointed to.
enum { DOOMED_COUNT = 12, DOOMED_SIZE = 48 };
static void *doomed[DOOMED_COUNT];
static int doomed_taken;

NOINLINE static void set_doomed_blocks_aside()
{
	// libc's string routines leave pointers to a few vectors beyond the blocks that they work
	// on.
	static void *volatile margins[2];
	margins[0] = malloc(1024);
	for (void *&block : doomed)
		block = calloc(1, DOOMED_SIZE);
	margins[1] = malloc(1024);
}

NOINLINE static void lose_pair()
{
	int first = ADD(doomed_taken, 2) - 2;
	if (first >= DOOMED_COUNT)
		return;
	void *volatile *head = (void **)site_lost(doomed[first], DOOMED_SIZE);
	*head = site_indirect(doomed[first + 1], DOOMED_SIZE);
	doomed[first] = doomed[first + 1] = nullptr;
	count_allocation(LOST, DOOMED_SIZE);
	count_allocation(INDIRECT, DOOMED_SIZE);
	ADD(ledger.sites[LOST].stores, 1);
}

// Runs `work`, and wipes what it has left in the scratch registers and on the stack.
NOINLINE static void without_a_trace(void (*work)())
{
	enum { DEEPER_THAN_A_SIGNAL_FRAME = 24 << 10 };
	work();
	__asm__ volatile(".irp r, eax, ecx, edx, esi, edi, r8d, r9d, r10d, r11d\n"
			 "xor %%\\r, %%\\r\n"
			 ".endr" ::
				 : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11");
	explicit_bzero(alloca(DEEPER_THAN_A_SIGNAL_FRAME), DEEPER_THAN_A_SIGNAL_FRAME);
}

static void leak(Actor &)
{
	without_a_trace(lose_pair);
}

static void use_library(Actor &actor)
{
	static const char *const paths[] = { PLUGINS };
	unsigned which = actor.pick(2);
	Site site = Site(FIRST_PLUGIN + which);
	Block &block = actor.any_block();
	size_t size = actor.any_size();
	block.release();
	Locked locked;
	void *library = dlopen(paths[which], RTLD_NOW);
	CHECK(library);
	block.adopt(((void *(*)(size_t))dlsym(library, site_names[site]))(size), size, site);
	dlclose(library);
}

// Leaving frames.

NOINLINE static void descend_and_throw(Actor &outer, unsigned depth)
{
	Actor inner = { next_random(&outer.state), MAX_NESTING };
	allocate(inner);
	if (depth == 0)
		throw depth;
	descend_and_throw(inner, depth - 1);
}

static void throw_and_catch(Actor &actor)
{
	try {
		descend_and_throw(actor, actor.pick(4));
	} catch (unsigned) {
		allocate(actor);
	}
}

NOINLINE static void descend_and_jump(Actor &actor, unsigned depth, jmp_buf out)
{
	allocate(actor);
	if (depth == 0)
		longjmp(out, 1);
	descend_and_jump(actor, depth - 1, out);
	KEEP(depth);
}

static void jump_out(Actor &actor)
{
	jmp_buf out;
	if (!setjmp(out))
		descend_and_jump(actor, actor.pick(4), out);
}

// Signals.

static uint64_t bit_of(int signal)
{
	return UINT64_C(1) << (signal - 1);
}

static uint64_t handled_signals()
{
	return bit_of(SIGALRM) | bit_of(SIGRTMIN);
}

static void set_mask(uint64_t mask)
{
	uint64_t before;
	CHECK_EQ(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &before, sizeof(mask)), 0);
	CHECK_EQ(before, own_mask);
	own_mask = mask;
}

static void change_mask(Actor &actor)
{
	set_mask(next_random(&actor.state) &
		 (handled_signals() | bit_of(SIGUSR1) | bit_of(SIGTRAP) | bit_of(SIGSTKFLT)));
}

static void handle(int signal, siginfo_t *, void *)
{
	if (signal == SIGRTMIN)
		ADD(signals_received, 1);
	if (!handler_may_allocate)
		return;
	handler_may_allocate = false;
	Actor actor = { (uint64_t)signal, MAX_NESTING };
	allocate(actor);
}

// Real-time signals are queued, so each must arrive.
static void signal_first_thread(Actor &)
{
	Locked locked;
	if (pthread_kill(first_thread, SIGRTMIN) == 0)
		ADD(signals_sent, 1);
}

static void allocate_in_handler(Actor &actor)
{
	handler_may_allocate = true;
	if (actor.pick(2))
		raise(SIGALRM);
	for (int i = 0; i < 50; i++)
		touch(actor);
	handler_may_allocate = false;
}

// Threads.

enum Fate { RETURNS, EXITS, DETACHED, CANCELLED, OUTLIVES, FATE_COUNT };

struct Thread {
	pthread_t id;
	Fate fate;
	uint64_t seed, mask;
	int nesting;
	sem_t started;
};

static void await(sem_t *semaphore)
{
	while (sem_wait(semaphore) != 0)
		CHECK_EQ(errno, EINTR);
}

static void live_as(Actor &actor, Fate fate)
{
	act(actor, BRIEF_STEPS);
	set_mask(handled_signals());
	if (fate == EXITS)
		pthread_exit(nullptr);
	if (fate == OUTLIVES)
		ADD(unjoined_threads, -1);
	pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr);
	while (fate == CANCELLED || fate == OUTLIVES)
		pause();
}

static void *run_thread(void *argument)
{
	Thread *thread = (Thread *)argument;
	Fate fate = thread->fate;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
	enter_thread();
	own_mask = thread->mask;
	{
		Actor actor = { thread->seed, thread->nesting };
		sem_post(&thread->started);
		live_as(actor, fate);
	}
	if (fate == DETACHED)
		ADD(unjoined_threads, -1);
	return nullptr;
}

static void start(Actor &actor, Thread &thread)
{
	static int outliving;
	thread = { {},
		   Fate(actor.pick(FATE_COUNT)),
		   next_random(&actor.state),
		   own_mask,
		   actor.nesting + 2 };
	if (thread.fate == OUTLIVES && ADD(outliving, 1) > 3)
		thread.fate = DETACHED;
	if (thread.fate == DETACHED || thread.fate == OUTLIVES)
		ADD(unjoined_threads, 1);
	sem_init(&thread.started, 0, 0);
	Locked locked;
	CHECK_EQ(pthread_create(&thread.id, nullptr, run_thread, &thread), 0);
}

static void finish(Thread &thread)
{
	await(&thread.started);
	if (thread.fate == CANCELLED) {
		Locked locked;
		CHECK_EQ(pthread_cancel(thread.id), 0);
	}
	if (thread.fate == DETACHED || thread.fate == OUTLIVES)
		CHECK_EQ(pthread_detach(thread.id), 0);
	else
		CHECK_EQ(join_thread(thread.id),
			 thread.fate == CANCELLED ? PTHREAD_CANCELED : nullptr);
}

// Each new thread starts as soon as an old one is gone, and so takes its stack and descriptor.
static void run_threads(Actor &actor)
{
	Thread threads[3];
	unsigned width = 1 + actor.pick(3), count = width + actor.pick(3);
	for (unsigned i = 0; i < count + width; i++) {
		if (i >= width)
			finish(threads[i % width]);
		if (i < count)
			start(actor, threads[i % width]);
		if (actor.pick(2))
			allocate(actor);
	}
}

// Processes.

struct Command {
	char seed[24], steps[24], generation[24], first[24];
	char *words[6];

	explicit Command(Actor &actor)
	    : words{ (char *)program, seed, steps, generation, first, nullptr }
	{
		sprintf(seed, "%u", actor.pick(1 << 30));
		sprintf(steps, "%d", BRIEF_STEPS);
		sprintf(generation, "%u", ::generation + 1);
		sprintf(first, "%d", first_pid);
	}
};

static void await_child(pid_t child)
{
	int status = -1;
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status == SIGTERM ? 0 : status, 0);
}

static void begin_process()
{
	open_ledger();
	first_thread = pthread_self();
	signals_sent = signals_received = unjoined_threads = 0;
	if (has(TIMER))
		alarm_every(1000);
}

static void fork_child(Actor &actor)
{
	pid_t child;
	{
		Locked locked;
		child = fork();
	}
	if (child == 0) {
		generation++;
		begin_process();
		act(actor, BRIEF_STEPS);
		end_process(actor);
	}
	allocate(actor);
	await_child(child);
}

static void spawn_child(Actor &actor)
{
	Command command(actor);
	pid_t child;
	CHECK_EQ(posix_spawn(&child, program, nullptr, nullptr, command.words, environ), 0);
	allocate(actor);
	await_child(child);
}

static void *exec_command(void *command)
{
	execv(program, ((Command *)command)->words);
	CHECK(!"execv");
	return nullptr;
}

// The ledger is printed once nothing can change it. Detached threads may still be on their way out.
static void end_process(Actor &actor)
{
	while (LOAD(unjoined_threads))
		usleep(100);
	alarm_every(0);
	set_mask(0);
	set_mask(handled_signals());
	CHECK_EQ(signals_received, signals_sent);
	unsigned way = actor.pick(8);
	if (way < 2 && has(SPAWNS) && generation < MAX_GENERATION) {
		Command command(actor);
		print_ledger(R"({"exec": true})");
		way ? exec_command(&command)
		    : join_thread(start_thread(exec_command, (intptr_t)&command));
	}
	if (way == 2 && getpid() != first_pid) {
		print_ledger(R"({"signal": 15})");
		raise(SIGTERM);
	}
	print_ledger(R"({"exit_code": 0})", getpid() == first_pid);
	(way == 3 ? _exit : exit)(0);
	abort();
}

static void act(Actor &actor, long steps)
{
	bool may_branch = actor.nesting < MAX_NESTING;
	bool may_breed = may_branch && generation < MAX_GENERATION;
	const struct {
		void (*perform)(Actor &);
		int weight;
	} actions[] = {
		{ allocate, 24 },
		{ release, 8 },
		{ resize, 8 },
		{ touch, 8 },
		{ ask_too_much, 1 },
		{ hand_over, 12 * has(HANDOVER) },
		{ leak, 3 * has(LEAKS) },
		{ use_library, 2 * has(LIBRARIES) },
		{ throw_and_catch, 2 * has(UNWINDING) },
		{ jump_out, 2 * has(UNWINDING) },
		{ change_mask, 4 },
		{ signal_first_thread, 6 * has(SIGNALS) },
		{ allocate_in_handler, 4 * has(SIGNALS) },
		{ run_threads, (actor.nesting ? 1 : 6) * (may_branch && has(THREADS)) },
		{ fork_child, may_breed && has(FORKS) },
		{ spawn_child, may_breed && has(SPAWNS) },
	};
	int total = 0;
	for (const auto &action : actions)
		total += action.weight;
	while (steps--) {
		const auto *action = actions;
		for (int lot = actor.pick(total); lot >= action->weight; action++)
			lot -= action->weight;
		action->perform(actor);
	}
}

int main(int argc, char **argv)
{
	await_tracer();
	unsetenv("AWAIT_TRACER");
	program = argv[0];
	generation = argc > 3 ? atoi(argv[3]) : 0;
	first_pid = argc > 4 ? atoi(argv[4]) : getpid();
	Actor actor = { strtoull(argv[1], nullptr, 0) * 0x9e3779b97f4a7c15 };
	features = actor.pick(1 << 16) | (actor.pick(1 << 16) & ~(1 << SPAWNS | 1 << FORKS));
	on_signal(SIGALRM, handle, SA_RESTART);
	on_signal(SIGRTMIN, handle, SA_RESTART);
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &own_mask, nullptr, sizeof(own_mask));
	if (has(LEAKS))
		without_a_trace(set_doomed_blocks_aside);
	begin_process();
	act(actor, atol(argv[2]));
	end_process(actor);
}

// Unwinds real programs, built in many ways, by libunwind and by rules alone.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/scratch.h"
#include "unwind/remote.h"
#include "unwind/symbolize.h"

enum { CAPACITY = 64 };

static const struct build {
	const char *name;
	const char *command;
} builds[] = {
	{ "pie", "gcc -O2" },
	{ "unoptimised-non-pie", "gcc -O0 -no-pie" },
	{ "static", "gcc -O2 -static" },
	{ "static-pie", "gcc -O2 -static-pie" },
	{ "lld", "clang -O2 -fuse-ld=lld" },
	{ "cet-lto", "gcc -O2 -flto -fcf-protection -fno-plt" },
	{ "debug-frame", "gcc -O2 -g -fno-asynchronous-unwind-tables" },
	{ "no-cfi", "gcc -O2 -fno-asynchronous-unwind-tables" },
	{ "musl", "musl-gcc -O2" },
	{ "musl-static", "musl-gcc -O2 -static" },
};

static const struct shape {
	const char *name;
	const char *functions; // A pattern.
	const char *except_builds;
} shapes[] = {
	{ "realigned", "stop leaf realigned main *_start ", "no-cfi" },
	{ "sorting", "stop leaf compare *qsort* sorting main *_start ", "" },
	{ "printing", "stop leaf write_cookie *fprintf printing main *_start ", "" },
	{ "signalling", "stop leaf handler * signalling main *_start ", "" },
	{ "in_vdso", "stop leaf handler *clock_gettime in_vdso main *_start ", "" },
	{ "threading", "stop leaf thread_main *", "" },
	{ "exiting", "stop leaf *exit exiting main *_start ", "" },
	{ "generated", "stop leaf ? generated main *_start ", "" },
	{ "trampoline", "stop leaf ? trampoline main *_start ", "" },
	{ "unusual", "stop leaf based_on_rbx unusual main *_start ", "debug-frame" },
	{ "handwritten", "stop leaf popping misaligned handwritten main *_start ", "" },
	{ "saving_by_move", "stop leaf moving_for_good moving saving_by_move main *_start ", "" },
	{ "coroutine", "stop leaf *", "musl musl-static" },
};

// Returns the thread that reached the breakpoint.
static pid_t run_to_breakpoint(const char *program, const char *shape, pid_t *ret_pid)
{
	pid_t pid = fork();
	int status;

	if (pid == 0) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execl(program, program, shape, NULL);
		_exit(127);
	}
	*ret_pid = pid;
	waitpid(pid, &status, 0);
	ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
	ptrace(PTRACE_CONT, pid, 0, 0);
	for (;;) {
		pid_t tid = waitpid(-1, &status, __WALL);
		long signal = WSTOPSIG(status);

		g_assert_true(WIFSTOPPED(status));
		if (status >> 8 == SIGTRAP)
			return tid;
		ptrace(PTRACE_CONT, tid, 0, signal == SIGTRAP || signal == SIGSTOP ? 0 : signal);
	}
}

static struct remote_frame frame_of(pid_t tid)
{
	struct user_regs_struct live;

	g_assert_cmpint(ptrace(PTRACE_GETREGS, tid, 0, &live), ==, 0);
	return (struct remote_frame){
		.pc = live.rip,
		.registers = { [GPR_RSP] = live.rsp, [GPR_RBP] = live.rbp, [GPR_RBX] = live.rbx },
		.exact = true,
	};
}

static bool read_word(uint64_t address, uint64_t *ret, void *memory_fd)
{
	return pread(*(int *)memory_fd, ret, sizeof(*ret), (off_t)address) == sizeof(*ret);
}

static void assert_rules_agree(const struct remote_frame *frames, size_t count, int memory_fd)
{
	for (const struct remote_frame *frame = frames; frame < frames + count; frame++) {
		struct unwind_frame state = { frame->pc, frame->registers[GPR_RSP],
					      frame->registers[GPR_RBP] };
		enum unwind_step step = unwind_step(frame->rule, &state, read_word, &memory_fd);

		if (step == STEP_COMPLEX)
			continue;
		g_assert_cmpint(step, ==, frame + 1 < frames + count ? STEP_CALLER : STEP_COMPLETE);
		if (step == STEP_CALLER) {
			g_assert_cmphex(state.pc, ==, frame[1].pc);
			g_assert_cmphex(state.rsp, ==, frame[1].registers[GPR_RSP]);
			g_assert_cmphex(state.rbp, ==, frame[1].registers[GPR_RBP]);
		}
	}
}

static char *function_names(const struct maps *maps, const struct remote_frame *frames,
			    size_t count)
{
	GString *names = g_string_new("");

	for (size_t i = 0; i < count; i++) {
		uint64_t address = frames[i].pc - !frames[i].exact;
		const struct image *image = maps_image_at(maps, address);
		struct location found[MAX_INLINE_DEPTH] = { 0 };
		size_t depth = image ? symbolize(image->module, address - image->bias, found) : 1;

		g_string_append_printf(names, "%s ", found[depth - 1].function ?: "?");
	}
	return g_string_free(names, false);
}

static bool only_ptrace_reads;

static void check_shape(struct module_cache *cache, const char *program, const struct shape *shape)
{
	pid_t pid;
	pid_t tid = run_to_breakpoint(program, shape->name, &pid);
	g_autofree char *memory_path = g_strdup_printf("/proc/%d/mem", pid);
	int memory_fd = open(memory_path, O_RDONLY);
	struct maps *maps = maps_create(cache);
	struct unwinder *unwinder = unwinder_create(maps, pid, only_ptrace_reads ? -1 : memory_fd);
	struct remote_frame first = frame_of(tid);
	struct remote_frame frames[CAPACITY];
	bool complete;

	g_assert_true(maps_refresh(maps, tid, memory_fd, NULL));
	g_assert_cmpuint(unwind_remote(unwinder, &first, 2, frames, &complete), ==, 2);
	g_assert_false(complete);

	size_t count = unwind_remote(unwinder, &first, CAPACITY, frames, &complete);
	g_autofree char *names = function_names(maps, frames, count);

	g_test_message("%s: %s", shape->name, names);
	g_assert_true(g_pattern_match_simple(shape->functions, names));
	g_assert_true(complete);
	g_assert_cmpuint(unwind_remote(unwinder, &first, count, frames, &complete), ==, count);
	g_assert_true(complete);
	assert_rules_agree(frames, count, memory_fd);

	unwinder_destroy(unwinder);
	maps_destroy(maps);
	close(memory_fd);
	kill(pid, SIGKILL);
	while (waitpid(-1, NULL, __WALL) != pid)
		continue;
}

static struct module_cache *shared_cache;

static void test_build(const void *data)
{
	const struct build *build = data;
	g_autofree char *program = scratch_path(build->name);

	shell("%s -pthread -o %s \"$PROGRAMS/stack_shapes.c\"", build->command, build->name);
	for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
		g_auto(GStrv) exceptions = g_strsplit(shapes[i].except_builds, " ", 0);

		// The unwinder's context is that of the main thread.
		if (only_ptrace_reads && g_str_equal(shapes[i].name, "threading"))
			continue;
		if (!g_strv_contains((const char *const *)exceptions, build->name))
			check_shape(shared_cache, program, &shapes[i]);
	}
}

// Its filter cannot be taken off again, so this test comes last.
static void test_beneath_the_cache(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { G_N_ELEMENTS(rules), rules };

	g_assert_cmpint(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), ==, 0);
	g_assert_cmpint(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), ==, 0);
	only_ptrace_reads = true;
	test_build(&builds[0]);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(builds); i++) {
		g_autofree char *path = g_strconcat("/remote/", builds[i].name, NULL);

		g_test_add_data_func(path, &builds[i], test_build);
	}
	g_test_add_func("/remote/beneath-the-cache", test_beneath_the_cache);
	shared_cache = module_cache_create();

	int status = run_tests_in_scratch();

	module_cache_destroy(shared_cache);
	return status;
}

// Describes a stopped process to the command: its mappings, and the roots of each thread.
#include "tracer/supervisor/control/take_snapshot.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tracer/base/pagemap.h"
#include "tracer/base/procfs.h"
#include "tracer/base/ranges.h"
#include "tracer/base/text.h"
#include "tracer/protocol/snapshot.h"
#include "tracer/supervisor/control/active_calls.h"
#include "tracer/supervisor/control/copies.h"
#include "tracer/supervisor/control/exit_frames.h"
#include "tracer/supervisor/control/program.h"
#include "tracer/supervisor/control/unseen_notes.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/registry.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"
#include "tracer/supervisor/process/unwinding.h"
#include "tracer/supervisor/process/uplink.h"
#include "unwind/remote.h"

enum { VECTOR_STATE_WORDS = 512, PATIENCE_MILLISECONDS = 100 };

bool snapshot_is_timely(const struct space *space)
{
	FOR_EACH_THREAD (thread, space) {
		struct call_stack calls;
		thread_read_calls(thread, &calls);
		if (calls.depth && calls.calls[0].pointer && calls.calls[0].hook.kind != KIND_FREE)
			return false;
	}
	return true;
}

static bool may_be_ending_process(const struct thread *thread)
{
	uint64_t call = thread->regs.orig_rax;
	return call == SYS_exit_group || call == SYS_tgkill || call == SYS_kill ||
	       thread->space->latest_fault.tid == thread->tid;
}

// The roots of a thread that ends its process begin at the caller of exit() or its like.
static bool add_exit_roots(struct thread *thread, GArray *words, struct thread_snapshot *snapshot)
{
	static const enum gpr preserved[] = {
		GPR_RBX, GPR_RBP, GPR_R12, GPR_R13, GPR_R14, GPR_R15
	};
	struct remote_frame frames[THREAD_FRAMES];
	size_t skipped =
		count_exit_frames(thread->space->maps, frames, unwind_thread(thread, frames));
	if (!skipped)
		return false;
	const uint64_t *registers = frames[skipped].registers;
	snapshot->stack_pointer = registers[GPR_RSP];
	snapshot->frame =
		(struct unwind_frame){ frames[skipped].pc, registers[GPR_RSP], registers[GPR_RBP] };
	snapshot->is_exact = frames[skipped].exact;
	for (size_t i = 0; i < G_N_ELEMENTS(preserved); i++)
		g_array_append_val(words, registers[preserved[i]]);
	return true;
}

static void add_register_roots(struct thread *thread, GArray *words,
			       struct thread_snapshot *snapshot)
{
	uint64_t values[VECTOR_STATE_WORDS];
	thread_registers(thread, values);
	values[GPR_COUNT] = thread->regs.gs_base;
	g_array_append_vals(words, values, GPR_COUNT + 1);
	// A system call is made by a function call, which keeps nothing in vectors or red zone.
	if (is_in_syscall(thread))
		return;
	snapshot->stack_pointer -= RED_ZONE;
	struct iovec state = { values, sizeof(values) };
	if (ptrace(PTRACE_GETREGSET, thread->tid, NT_X86_XSTATE, &state) == 0)
		g_array_append_vals(words, values, state.iov_len / sizeof(*values));
}

static void add_thread(struct thread *thread, bool finished, GArray *threads, GArray *words)
{
	struct thread_snapshot snapshot = {
		.stack_pointer = thread->regs.rsp,
		.stack_top = thread->stack_top,
		.thread_pointer = thread->regs.fs_base,
		.finished = finished,
		.id = thread->id,
		.frame = { thread->regs.rip, thread->regs.rsp, thread->regs.rbp },
		.is_exact = true,
		.first_root_word = words->len,
	};
	bool is_exiting = threads == thread->space->past_threads;
	if (!finished && !(is_exiting && may_be_ending_process(thread) &&
			   add_exit_roots(thread, words, &snapshot)))
		add_register_roots(thread, words, &snapshot);
	for (size_t i = 0; !finished && i <= thread->suspensions->len; i++) {
		struct call_stack calls;
		thread_read_suspended_calls(thread, i, &calls);
		if (calls.depth && calls.calls[0].hook.kind != KIND_FREE)
			g_array_append_val(words, calls.calls[0].pointer);
	}
	snapshot.root_word_count = words->len - snapshot.first_root_word;
	g_array_append_val(threads, snapshot);
}

void snapshot_note_exit(struct thread *thread, bool finished)
{
	struct space *space = thread->space;
	// Stacks are reused, and one entry for each is enough.
	for (size_t i = space->past_threads->len; i--;) {
		const struct thread_snapshot *past =
			&g_array_index(space->past_threads, struct thread_snapshot, i);
		if (past->finished && past->stack_top == thread->stack_top &&
		    past->thread_pointer == thread->regs.fs_base)
			g_array_remove_index_fast(space->past_threads, i);
	}
	add_thread(thread, finished, space->past_threads, space->past_registers);
}

static void add_mappings(const struct space *space, GArray *mappings)
{
	g_autoptr(GArray) ours = agent_spans(space);
	size_t count;
	const struct mapping *all = maps_mappings(space->maps, &count);
	for (size_t i = 0; i < count; i++) {
		if (!ranges_contain(ours, all[i].start))
			g_array_append_val(mappings, all[i]);
	}
}

static void note_missing_allocators(struct space *space)
{
	const struct supervisor *supervisor = space->supervisor;
	const GArray *wanted = supervisor->options->allocators;
	for (size_t i = 0; program_is(supervisor->program, space->pid) && i < wanted->len; i++) {
		if (!registry_has_custom_allocator(supervisor->registry, i))
			space_note(space, true,
				   "No function is named '%s', so --allocator had no effect. It "
				   "may be inlined, or its symbol stripped.",
				   g_array_index(wanted, struct custom_allocator, i).name);
	}
}

void snapshot_note_start(struct space *space)
{
	pid_t tid = space_live_tid(space);
	g_autofree char *status = proc_read(tid, "status", NULL);
	space->rss_at_start = text_labelled_number(status, "VmRSS:") * 1024;
	if (!space->agent)
		return;
	g_autoptr(GArray) ours = agent_spans(space);
	int pagemap = proc_open(tid, "pagemap", O_RDONLY);
	// Above the threads' offset lie their counters, which are vast, and empty in a new child.
	for (guint i = 0;
	     i < ours->len && range_at(ours, i).start < space->agent->base + THREADS_OFFSET; i++) {
		uint64_t bytes = pagemap_present_bytes(pagemap, range_at(ours, i));
		space->rss_at_start -= MIN(bytes, space->rss_at_start);
	}
	close(pagemap);
}

static void send_snapshot(struct space *space, const struct snapshot *snapshot, int uses)
{
	struct uplink *uplink = space->supervisor->uplink;
	uplink_send(uplink, (struct message){ MESSAGE_SNAPSHOT, .event.process = space->id,
					      .number = uses, .snapshot = *snapshot,
					      .fds = { snapshot->memory_fd, snapshot->pagemap_fd },
					      .fd_count = snapshot->pagemap_fd >= 0 ? 2 : 1 });
	uplink_push(uplink);
	while (uses & SNAPSHOT_HELD && !uplink_may_go_on(uplink)) {
		uplink_receive(uplink, PATIENCE_MILLISECONDS);
		program_check_continued(space->supervisor);
	}
}

// A copy lacks the pages of files, so RSS is measured by the process's own page map.
static bool send_copy(struct space *space, struct snapshot snapshot, const GArray *mappings)
{
	struct copy_files copy;
	if (!copy_make(space, mappings, snapshot.pagemap_fd, &copy))
		return false;
	snapshot.memory_fd = copy.memory;
	send_snapshot(space, &snapshot, SNAPSHOT_MEASURED);
	snapshot.tid = copy.pid;
	snapshot.pagemap_fd = copy.pagemap;
	send_snapshot(space, &snapshot, SNAPSHOT_CHECKED | SNAPSHOT_OF_COPY);
	close(copy.memory);
	close(copy.pagemap);
	return true;
}

// `uses` are those that the snapshot has if no copy is made.
static void describe(struct space *space, int uses)
{
	g_autoptr(GArray) threads = g_array_copy(space->past_threads);
	g_autoptr(GArray) words = g_array_copy(space->past_registers);
	g_autoptr(GArray) mappings = g_array_new(false, false, sizeof(struct mapping));
	FOR_EACH_THREAD (thread, space) {
		if (thread->state == THREAD_FROZEN) {
			thread_announce_name(thread);
			add_thread(thread, false, threads, words);
		}
	}
	add_mappings(space, mappings);
	struct snapshot snapshot = {
		.tid = space_live_tid(space),
		.memory_fd = space->memory_fd,
		.pagemap_fd = proc_open(space_live_tid(space), "pagemap", O_RDONLY),
		.mappings = (const struct mapping *)(void *)mappings->data,
		.mapping_count = mappings->len,
		.has_called_exit =
			space->held_at_exit && space->held_at_exit->regs.orig_rax == SYS_exit_group,
		.threads = (const struct thread_snapshot *)(void *)threads->data,
		.thread_count = threads->len,
		.root_words = (const uint64_t *)(void *)words->data,
		.root_word_count = words->len,
	};
	if (!(uses & SNAPSHOT_CHECKED) || !send_copy(space, snapshot, mappings))
		send_snapshot(space, &snapshot, uses);
	if (snapshot.pagemap_fd >= 0)
		close(snapshot.pagemap_fd);
}

void snapshot_take_first(struct space *space)
{
	if (space_refresh(space))
		describe(space, SNAPSHOT_MEASURED | SNAPSHOT_AT_START);
}

// A process that is exiting is held in any case, since its memory is about to go.
void snapshot_take(struct space *space)
{
	if (!space_refresh(space))
		return;
	note_missing_allocators(space);
	note_unseen_entries(space);
	bool checks = !space->supervisor->options->skips_leak_check;
	describe(space, SNAPSHOT_MEASURED | (checks ? SNAPSHOT_CHECKED : 0) |
				(checks || space->held_at_exit ? SNAPSHOT_HELD : 0));
}

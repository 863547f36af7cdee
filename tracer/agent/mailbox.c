// Talks to the supervisor and the command through shared memory, and notices when they are gone.
#include <linux/futex.h>
#include <sys/syscall.h>

#include "tracer/agent/agent.h"
#include "tracer/protocol/doorbell.h"

enum { POLLS = 4000, POLLS_IN_QUEUE = 400 };

static struct channel_file_header *file_header(void)
{
	return pointer_to(agent_base() + CHANNEL_FILE_OFFSET);
}

// Returns what the listener was doing.
static enum bell_watch sound_bell(struct bell *bell, bool urgently)
{
	__atomic_add_fetch(&bell->count, 1, __ATOMIC_SEQ_CST);
	uint32_t watch = __atomic_load_n(&bell->watched, __ATOMIC_SEQ_CST);
	if (watch == BELL_AWAITED &&
	    __atomic_compare_exchange_n(&bell->watched, &watch, BELL_POLLED, false,
					__ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
		kernel_call(SYS_futex, (uintptr_t)&bell->watched, FUTEX_WAKE, 1, 0);
	else if (urgently || watch != BELL_POLLED)
		kernel_call(SYS_futex, (uintptr_t)&bell->count, FUTEX_WAKE, 1, 0);
	return watch;
}

static void doze(uint32_t *word, uint32_t value)
{
	int64_t timeout[2] = { 0, 50000000 };
	kernel_call(SYS_futex, (uintptr_t)word, FUTEX_WAIT, value, (uintptr_t)timeout);
}

bool supervisor_lives(void)
{
	const struct cache_header *header = pointer_to(agent_base() + AGENT_CODE_SIZE);
	if (agent.supervised && load_acquire(&header->lifeline[0]) & FUTEX_OWNER_DIED)
		agent.supervised = false;
	return agent.supervised;
}

static bool is_worth_polling(const struct mailbox *mailbox)
{
	return !load_acquire(&file_header()->is_contended) &&
	       mailbox->processor != load_acquire(&file_header()->supervisor_processor);
}

static enum bell_watch announce(const struct ring_writer *writer, bool urgently)
{
	flag_request(file_header(), writer->channel_number);
	return sound_bell(&file_header()->requests, urgently);
}

static bool is_in_queue(const struct ring_writer *writer)
{
	uint32_t bit = writer->channel_number % ASKING_BITS;
	return load_acquire(&file_header()->asking[bit / 64]) >> bit % 64 & 1;
}

// While the supervisor serves others, they need this processor more than we do.
static bool poll_for_answer(const struct ring_writer *writer, enum bell_watch watch)
{
	const struct mailbox *mailbox = &writer->channel->mailbox;
	for (uint32_t i = 0; i < POLLS && watch != BELL_UNWATCHED && is_worth_polling(mailbox);
	     i++) {
		if (load_acquire(&mailbox->state) == MAILBOX_IDLE)
			return true;
		if (i == POLLS_IN_QUEUE && watch == BELL_POLLED && is_in_queue(writer))
			break;
		__builtin_ia32_pause();
	}
	return false;
}

static bool await_answer(const struct ring_writer *writer)
{
	struct mailbox *mailbox = &writer->channel->mailbox;
	if (poll_for_answer(writer, announce(writer, false)))
		return true;
	uint32_t expected = MAILBOX_ASKED;
	__atomic_compare_exchange_n(&mailbox->state, &expected, MAILBOX_ASLEEP, false,
				    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	while (load_acquire(&mailbox->state) != MAILBOX_IDLE) {
		if (!supervisor_lives())
			return false;
		doze(&mailbox->state, MAILBOX_ASLEEP);
		// The program may have overwritten the flag or the bell.
		if (load_acquire(&mailbox->state) != MAILBOX_IDLE)
			announce(writer, true);
	}
	return true;
}

COLD uint64_t ask(struct agent_thread *thread, enum request request, uint64_t first,
		  uint64_t second)
{
	if (!supervisor_lives())
		return 0;
	struct mailbox *mailbox = &thread->recorder.ring.channel->mailbox;
	mailbox->request = request;
	mailbox->processor = current_processor();
	mailbox->arguments[0] = first;
	mailbox->arguments[1] = second;
	store_release(&mailbox->state, MAILBOX_ASKED);
	if (!await_answer(&thread->recorder.ring))
		return 0;
	if (mailbox->forget_end) {
		lock();
		table_forget_code(&agent.unwind_rules, mailbox->forget_start, mailbox->forget_end);
		agent.memo_seed += UINT64_C(0x9e3779b97f4a7c15);
		unlock();
	}
	if (mailbox->forget_jumps)
		forget_jumps();
	return mailbox->answer;
}

void host_alert_reader(struct recorder *recorder)
{
	(void)recorder;
	if (supervisor_lives())
		sound_bell(&file_header()->records, false);
}

bool host_wait_for_reader(struct recorder *recorder)
{
	if (load_acquire(&file_header()->reserves_are_open) &&
	    load_acquire(&thread_of(recorder)->stop))
		return false;
	sound_bell(&file_header()->records, true);
	doze(&recorder->ring.channel->writer_waits, 1);
	return supervisor_lives();
}

// Moves channel files between being polled, being slept on and being left to a doorbell.
#include "tracer/supervisor/process/listener.h"

#include <pthread.h>

#include "tracer/base/for_each.h"
#include "tracer/protocol/doorbell.h"

enum { NANOSECONDS_PER_MICROSECOND = 1000 };

struct listener {
	GPtrArray *polled; // Of struct mailboxes.
	struct mailboxes *latest; // It is among those, or NULL.
	GAsyncQueue *rung;
	pthread_t thread;
};

struct mailboxes {
	struct listener *listener;
	struct channel_file *file;
	struct doorbell *doorbell; // A short process ends before it needs one.
	bool is_polled;
};

// These two are shared with the signal handler, which runs only within listener_await().
static struct bell *volatile awaited;
static volatile sig_atomic_t took_child_signal;

// Changing the futex's word also ends a sleep that is just about to begin.
static void end_sleep(int signal)
{
	took_child_signal |= signal == SIGCHLD;
	store_release(&awaited->watched, BELL_POLLED);
}

struct listener *listener_create(void)
{
	struct listener *listener = g_new(struct listener, 1);
	*listener = (struct listener){ .polled = g_ptr_array_new(),
				       .rung = g_async_queue_new(),
				       .thread = pthread_self() };
	struct sigaction action = { .sa_handler = end_sleep };
	sigfillset(&action.sa_mask);
	sigaction(SIGCHLD, &action, NULL);
	sigaction(BELL_SIGNAL, &action, NULL);
	return listener;
}

static struct bell *bell_of(const struct mailboxes *mailboxes)
{
	return &mailboxes->file->header->requests;
}

// An agent flags its request before it reads this, and we read the flags after we have set it.
static void set_watch(const struct mailboxes *mailboxes, enum bell_watch watch)
{
	__atomic_store_n(&bell_of(mailboxes)->watched, watch, __ATOMIC_SEQ_CST);
}

static void start_polling(struct mailboxes *mailboxes)
{
	if (!mailboxes->is_polled)
		g_ptr_array_add(mailboxes->listener->polled, mailboxes);
	mailboxes->is_polled = true;
	set_watch(mailboxes, BELL_POLLED);
}

static void stop_polling(struct listener *listener, guint index)
{
	struct mailboxes *mailboxes = g_ptr_array_remove_index_fast(listener->polled, index);
	mailboxes->is_polled = false;
	if (listener->latest == mailboxes)
		listener->latest = NULL;
}

struct mailboxes *listener_add(struct listener *listener, struct channel_file *file)
{
	struct mailboxes *mailboxes = g_rc_box_new0(struct mailboxes);
	mailboxes->listener = listener;
	mailboxes->file = channel_file_ref(file);
	start_polling(mailboxes);
	return listener->latest = mailboxes;
}

struct mailboxes *mailboxes_ref(struct mailboxes *mailboxes)
{
	return g_rc_box_acquire(mailboxes);
}

static void release(void *pointer)
{
	struct mailboxes *mailboxes = pointer;
	struct listener *listener = mailboxes->listener;
	doorbell_destroy(mailboxes->doorbell);
	listener_answer_doorbells(listener);
	guint index;
	if (g_ptr_array_find(listener->polled, mailboxes, &index))
		stop_polling(listener, index);
	channel_file_unref(mailboxes->file);
}

void mailboxes_unref(struct mailboxes *mailboxes)
{
	g_rc_box_release_full(mailboxes, release);
}

// This runs on a doorbell's thread.
static void answer_bell(void *pointer)
{
	struct mailboxes *mailboxes = pointer;
	g_async_queue_push(mailboxes->listener->rung, mailboxes);
	pthread_kill(mailboxes->listener->thread, BELL_SIGNAL);
}

void listener_answer_doorbells(struct listener *listener)
{
	for (struct mailboxes *rung; (rung = g_async_queue_try_pop(listener->rung));)
		start_polling(rung);
}

static size_t asking_words(const struct channel_file *file)
{
	return (MIN(file->channels->len, ASKING_BITS) + 63) / 64;
}

static bool poll_file(const struct channel_file *file, bool (*serve)(struct channel_lease *))
{
	bool served = false;
	for (size_t i = 0; i < asking_words(file); i++) {
		uint64_t *word = &file->header->asking[i];
		uint64_t asking =
			load_acquire(word) ? __atomic_exchange_n(word, 0, __ATOMIC_SEQ_CST) : 0;
		for (; asking; asking &= asking - 1) {
			for (size_t number = 64 * i + __builtin_ctzll(asking);
			     number < file->channels->len; number += ASKING_BITS)
				served |= serve(file->channels->pdata[number]);
		}
	}
	return served;
}

bool listener_poll(struct listener *listener, bool (*serve)(struct channel_lease *channel))
{
	bool served = false;
	FOR_EACH (struct mailboxes *, mailboxes, listener->polled) {
		if (poll_file(mailboxes->file, serve)) {
			listener->latest = mailboxes;
			served = true;
		}
	}
	return served;
}

static bool is_asking(const struct channel_file *file)
{
	for (size_t i = 0; i < asking_words(file); i++) {
		if (__atomic_load_n(&file->header->asking[i], __ATOMIC_SEQ_CST))
			return true;
	}
	return false;
}

static bool leave_to_doorbell(struct mailboxes *mailboxes)
{
	if (!mailboxes->doorbell)
		mailboxes->doorbell = doorbell_create(bell_of(mailboxes), answer_bell, mailboxes);
	set_watch(mailboxes, BELL_UNWATCHED);
	return !is_asking(mailboxes->file);
}

bool listener_rest(struct listener *listener, bool keeps_latest)
{
	bool is_quiet = true;
	for (guint i = listener->polled->len; i--;) {
		struct mailboxes *mailboxes = listener->polled->pdata[i];
		if (keeps_latest && mailboxes == listener->latest)
			continue;
		if (!leave_to_doorbell(mailboxes))
			is_quiet = false;
		else if (mailboxes->doorbell)
			stop_polling(listener, i);
	}
	return is_quiet;
}

bool listener_is_polling(const struct listener *listener)
{
	return listener->polled->len;
}

bool listener_has_latest(const struct listener *listener)
{
	return listener->latest;
}

bool listener_await(struct listener *listener, int64_t microseconds)
{
	const struct mailboxes *latest = listener->latest;
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, BELL_SIGNAL);
	awaited = bell_of(latest);
	took_child_signal = false;
	set_watch(latest, BELL_AWAITED);
	pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
	if (!is_asking(latest->file))
		futex_wait(&awaited->watched, BELL_AWAITED,
			   (long)microseconds * NANOSECONDS_PER_MICROSECOND);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	set_watch(latest, BELL_POLLED);
	listener_answer_doorbells(listener);
	return took_child_signal;
}

// What /proc says about a thread. Each fails quietly if the thread is gone.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

// Returns false if /proc is missing or shows another pid namespace, where our ids mean other
// processes.
bool proc_is_ours(void);

int proc_open(pid_t tid, const char *name, int flags);
// The caller frees it. "" on failure; `ret_size` may be NULL.
char *proc_read(pid_t tid, const char *name, size_t *ret_size);
// Returns where a link leads, for g_free(), or NULL.
char *proc_read_link(pid_t tid, const char *name);
char *proc_thread_name(pid_t tid);

// These three read the text of a status file. The first returns what follows `field`, or NULL.
const char *status_line(const char *status, const char *field);
// Returns the number at the end of that line, or 0.
uint64_t status_number(const char *status, const char *field, unsigned base);
// Returns the letter of the state, or 'X' as for a dead thread.
char status_state(const char *status);
bool proc_is_zombie(pid_t tid);
bool proc_is_traced_by_us(pid_t tid);
// Returns whether the kernel runs it for io_uring or vhost. It never runs any code of its process.
bool proc_is_kernel_worker(pid_t tid);
// Returns whether `signal` is in the set on the line `field` of the thread's status.
bool proc_has_signal(pid_t tid, const char *field, int signal);

static inline uint64_t signal_bit(int signal)
{
	return UINT64_C(1) << (signal - 1);
}

#define STOP_SIGNALS \
	(signal_bit(SIGSTOP) | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) | signal_bit(SIGTTOU))

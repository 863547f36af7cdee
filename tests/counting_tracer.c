// Linked around the whole tracer, this counts what the supervisor does, for tests that must not
// measure time. At the end it writes the counts as JSON to the file that COUNTS names. With
// OLD_KERNEL set, the tracer finds no PROCMAP_QUERY.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap asks for these names.

enum counted { STOPS, INJECTED_STOPS, UNITS, DECODES, FORMS, LISTED_MAPPINGS, COUNTED_KINDS };

static unsigned long *counts;
static pid_t command;

__attribute__((constructor)) static void start_counting(void)
{
	counts = mmap(NULL, COUNTED_KINDS * sizeof(*counts), PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	command = getpid();
}

__attribute__((destructor)) static void write_counts(void)
{
	FILE *file = getpid() == command ? fopen(getenv("COUNTS"), "w") : NULL;
	if (!file)
		return;
	fprintf(file,
		"{\"stops\": %lu, \"injected_stops\": %lu, \"units\": %lu, \"decodes\": %lu,"
		" \"forms\": %lu, \"listed_mappings\": %lu}\n",
		counts[STOPS], counts[INJECTED_STOPS], counts[UNITS], counts[DECODES],
		counts[FORMS], counts[LISTED_MAPPINGS]);
	fclose(file);
}

// All of these functions take their arguments in registers, and six words pass those on.
#define WORDS long a, long b, long c, long d, long e, long f
#define WRAP(name, action)                               \
	long __real_##name(WORDS), __wrap_##name(WORDS); \
	long __wrap_##name(WORDS)                        \
	{                                                \
		action;                                  \
		return __real_##name(a, b, c, d, e, f);  \
	}

static void count_request(int request)
{
	counts[STOPS] += request == PTRACE_CONT || request == PTRACE_SYSCALL;
	counts[INJECTED_STOPS] += request == PTRACE_SYSCALL;
}

static int is_refused(long number)
{
	return number == SYS_ioctl && getenv("OLD_KERNEL") && (errno = ENOTTY);
}

WRAP(ptrace, count_request((int)a))
WRAP(discover, counts[UNITS]++)
WRAP(decode, counts[DECODES]++)
WRAP(legacy_form, counts[FORMS]++)
// This is called once for each mapping that the supervisor learns of.
WRAP(g_string_chunk_insert_const, counts[LISTED_MAPPINGS] += getpid() != command)
WRAP(syscall, if (is_refused(a)) return -1)

// NOLINTEND(bugprone-reserved-identifier)

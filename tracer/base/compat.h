// Supplies what the headers of glibc 2.28, musl and GLib 2.68 lack. The Makefile includes it in
// every source but the agent's, so that a tracer built on an old system knows a new kernel too.
#pragma once

#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define gettid() ((pid_t)syscall(SYS_gettid))
#define tgkill(tgid, tid, signal) syscall(SYS_tgkill, tgid, tid, signal)

#ifndef SYS_clone3
#define SYS_pidfd_open 434
#define SYS_clone3 435
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10
#endif

#define HWCAP2_FSGSBASE 2 // The header that RHEL 8 has for it does not compile.

#if GLIB_VERSION_MAX_ALLOWED < G_ENCODE_VERSION(2, 70)
#define g_steal_fd(fd) __atomic_exchange_n(fd, -1, __ATOMIC_RELAXED)
#endif

#ifndef W_STOPCODE
#define W_STOPCODE(signal) ((signal) << 8 | 0x7f)
#endif

// NOLINTBEGIN(bugprone-reserved-identifier): these are the C library's names.
#ifndef PTRACE_GET_SYSCALL_INFO
#define PTRACE_GET_SYSCALL_INFO 0x420e
#define PTRACE_SYSCALL_INFO_ENTRY 1
struct __ptrace_syscall_info {
	uint8_t op;
	uint32_t arch;
	uint64_t instruction_pointer;
	uint64_t stack_pointer;
	struct {
		uint64_t nr;
		uint64_t args[6];
	} entry;
};
#endif

#ifndef PTRACE_GET_RSEQ_CONFIGURATION
#define PTRACE_GET_RSEQ_CONFIGURATION 0x420f
struct __ptrace_rseq_configuration {
	uint64_t rseq_abi_pointer;
	uint32_t rseq_abi_size;
	uint32_t signature;
	uint32_t flags;
	uint32_t pad;
};
#endif
// NOLINTEND(bugprone-reserved-identifier)

#if !defined(__GLIBC__) || __GLIBC_MINOR__ < 32
static inline const char *sigabbrev_np(int signal)
{
	static const char *const names[] = {
		NULL,	  "HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",
		"FPE",	  "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM",
		"STKFLT", "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",
		"XCPU",	  "XFSZ", "VTALRM", "PROF", "WINCH", "POLL", "PWR",  "SYS",
	};

	return (size_t)signal < sizeof(names) / sizeof(*names) ? names[signal] : NULL;
}
#endif

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

// Checks the buffers of a system call before it is made. As under memcheck, the whole of a buffer
// must be the program's, however little of it the kernel comes to fill.
#include <sys/syscall.h>

#include "tracer/agent/check.h"

enum buffer_kind {
	NO_BUFFER,
	BYTES, // The argument `length` counts its elements, which have `size` bytes each.
	STRUCTURE, // It has `size` bytes.
	PATH,
	VECTOR, // It is an array of struct iovec, which the argument `length` counts.
	MESSAGE, // It is a struct msghdr.
};

struct buffer {
	uint8_t kind; // enum buffer_kind
	uint8_t argument;
	uint8_t length;
	bool store;
	uint16_t size;
};

enum { STAT_SIZE = 144, TIME_SIZE = 16, MAX_VECTOR_LENGTH = 1024, MAX_PATH_BYTES = 4096 };

// clang-format off
#define READS(argument, length) { BYTES, argument, length, false, 1 }
#define FILLS(argument, length) { BYTES, argument, length, true, 1 }
#define FILLS_EACH(argument, length, size) { BYTES, argument, length, true, size }
#define READS_ONE(argument, size) { STRUCTURE, argument, 0, false, size }
#define FILLS_ONE(argument, size) { STRUCTURE, argument, 0, true, size }
#define NAMES(argument) { PATH, argument, 0, false, 0 }
#define GATHERS(argument) { VECTOR, argument, (argument) + 1, false, 0 }
#define SCATTERS(argument) { VECTOR, argument, (argument) + 1, true, 0 }
#define CALL(name, ...) [SYS_##name] = { #name, { __VA_ARGS__ } }
// clang-format on

static const struct checked_syscall {
	char name[16];
	struct buffer buffers[2];
} syscalls[] = {
	CALL(read, FILLS(1, 2)),
	CALL(pread64, FILLS(1, 2)),
	CALL(readv, SCATTERS(1)),
	CALL(preadv, SCATTERS(1)),
	CALL(preadv2, SCATTERS(1)),
	CALL(write, READS(1, 2)),
	CALL(pwrite64, READS(1, 2)),
	CALL(writev, GATHERS(1)),
	CALL(pwritev, GATHERS(1)),
	CALL(pwritev2, GATHERS(1)),
	CALL(recvfrom, FILLS(1, 2)),
	CALL(recvmsg, { MESSAGE, 1, 0, true, 0 }),
	CALL(sendto, READS(1, 2)),
	CALL(sendmsg, { MESSAGE, 1, 0, false, 0 }),
	CALL(setsockopt, READS(3, 4)),
	CALL(getdents64, FILLS(1, 2)),
	CALL(getrandom, FILLS(0, 1)),
	CALL(getcwd, FILLS(0, 1)),
	CALL(poll, FILLS_EACH(0, 1, 8)),
	CALL(ppoll, FILLS_EACH(0, 1, 8)),
	CALL(epoll_wait, FILLS_EACH(1, 2, 12)),
	CALL(epoll_pwait, FILLS_EACH(1, 2, 12)),
	CALL(pipe, FILLS_ONE(0, 8)),
	CALL(pipe2, FILLS_ONE(0, 8)),
	CALL(socketpair, FILLS_ONE(3, 8)),
	CALL(wait4, FILLS_ONE(1, 4)),
	CALL(uname, FILLS_ONE(0, 390)),
	CALL(getrusage, FILLS_ONE(1, 144)),
	CALL(nanosleep, READS_ONE(0, TIME_SIZE)),
	CALL(clock_nanosleep, READS_ONE(2, TIME_SIZE)),
	CALL(fstat, FILLS_ONE(1, STAT_SIZE)),
	CALL(stat, NAMES(0), FILLS_ONE(1, STAT_SIZE)),
	CALL(lstat, NAMES(0), FILLS_ONE(1, STAT_SIZE)),
	CALL(newfstatat, NAMES(1), FILLS_ONE(2, STAT_SIZE)),
	CALL(statx, NAMES(1), FILLS_ONE(4, 256)),
	CALL(readlink, NAMES(0), FILLS(1, 2)),
	CALL(readlinkat, NAMES(1), FILLS(2, 3)),
	CALL(open, NAMES(0)),
	CALL(openat, NAMES(1)),
	CALL(creat, NAMES(0)),
	CALL(access, NAMES(0)),
	CALL(faccessat, NAMES(1)),
	CALL(execve, NAMES(0)),
	CALL(chdir, NAMES(0)),
	CALL(chmod, NAMES(0)),
	CALL(chown, NAMES(0)),
	CALL(truncate, NAMES(0)),
	CALL(mkdir, NAMES(0)),
	CALL(mkdirat, NAMES(1)),
	CALL(rmdir, NAMES(0)),
	CALL(unlink, NAMES(0)),
	CALL(unlinkat, NAMES(1)),
	CALL(link, NAMES(0), NAMES(1)),
	CALL(symlink, NAMES(0), NAMES(1)),
	CALL(rename, NAMES(0), NAMES(1)),
	CALL(renameat, NAMES(1), NAMES(3)),
	CALL(renameat2, NAMES(1), NAMES(3)),
};

static void check_vector(struct agent_thread *thread, const struct checked_place *place,
			 uint64_t vector, uint64_t count, bool store)
{
	if (!vector || count > MAX_VECTOR_LENGTH)
		return;
	check_range(thread, place, vector, 16 * count, false);
	for (uint64_t at = vector; at < vector + 16 * count; at += 16)
		check_range(thread, place, peek(at), peek(at + 8), store);
}

static void check_buffer(struct agent_thread *thread, const struct checked_place *place,
			 struct buffer buffer)
{
	enum { MESSAGE_VECTOR = 16, MESSAGE_COUNT = 24, MESSAGE_USED = 48 };
	static const uint8_t registers[] = { GPR_RDI, GPR_RSI, GPR_RDX, GPR_R10, GPR_R8 };
	uint64_t at = thread->registers[registers[buffer.argument]];
	// Some lengths are ints, and the kernel moves less than 2 GiB at once.
	uint64_t length = (uint32_t)thread->registers[registers[buffer.length]];
	if (!at || (buffer.kind == BYTES && length > INT32_MAX))
		return;
	if (buffer.kind == PATH) {
		check_range(thread, place, at, search_length(at, MAX_PATH_BYTES, 1, 0, 0), false);
	} else if (buffer.kind == VECTOR) {
		check_vector(thread, place, at, length, buffer.store);
	} else if (buffer.kind == MESSAGE) {
		check_range(thread, place, at, MESSAGE_USED, false);
		check_vector(thread, place, peek(at + MESSAGE_VECTOR), peek(at + MESSAGE_COUNT),
			     buffer.store);
	} else {
		check_range(thread, place, at, buffer.size * (buffer.kind == BYTES ? length : 1),
			    buffer.store);
	}
}

void check_syscall(struct agent_thread *thread)
{
	if (thread->syscall_number >= LENGTH_OF(syscalls))
		return;
	const struct checked_syscall *call = &syscalls[thread->syscall_number];
	struct checked_place place = { pc_of(thread->tagged_pc), call->name,
				       .is_system_call = true };
	for (size_t i = 0; i < LENGTH_OF(call->buffers) && call->buffers[i].kind != NO_BUFFER; i++)
		check_buffer(thread, &place, call->buffers[i]);
}

// With "worker", leaves the process with an io_uring thread, and allocates once a line until the
// end of stdin. With "wait" or "aio", waits 300 ms for an event that never comes.
#include <linux/aio_abi.h>
#include <linux/io_uring.h>

#include "tests/stress/stress.h"

static void start_worker(int ring, const struct io_uring_params *params, const char *path)
{
	char *queue = mmap(NULL, PAGE, RW, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	struct io_uring_sqe *entry = mmap(NULL, PAGE, RW, MAP_SHARED, ring, IORING_OFF_SQES);
	*entry = (struct io_uring_sqe){ .opcode = IORING_OP_FSYNC, .fd = open(path, O_RDONLY) };
	STORE(*(unsigned *)(queue + params->sq_off.tail), 1);
	CHECK_EQ(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0), 1);
}

NOINLINE static void answer_lines(void)
{
	char byte = '\n';
	do
		free(xmalloc(100));
	while (write(1, &byte, 1) == 1 && read(0, &byte, 1) == 1);
}

int main(int argc, char **argv)
{
	struct io_uring_params params = { 0 };
	struct timespec timeout = { 0, 300000000 };
	struct io_uring_getevents_arg wait = { .ts = (uintptr_t)&timeout };
	aio_context_t context = 0;
	int ring = (int)syscall(SYS_io_uring_setup, 8, &params);
	if (ring < 0 || syscall(SYS_io_setup, 1, &context) < 0)
		return skip("io_uring");
	if (!strcmp(argv[argc - 1], "worker")) {
		start_worker(ring, &params, argv[0]);
		answer_lines();
	} else if (!strcmp(argv[argc - 1], "aio")) {
		CHECK_EQ(syscall(SYS_io_pgetevents, context, 1, 1, &(struct io_event){ 0 },
				 &timeout, NULL),
			 0);
	} else {
		CHECK_EQ(syscall(SYS_io_uring_enter, ring, 0, 1,
				 IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &wait,
				 sizeof(wait)),
			 -1);
		CHECK_EQ(errno, ETIME);
	}
	return ok("io_uring_user");
}

// Has kernel uprobes on itself, as under bpftrace: on a function, on its return, on a five-byte nop
// and on malloc. It waits for the tracer inside the probed function.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/perf_event.h>

#include "tests/programs/await_tracer.h"
#include "tests/stress/stress.h"

ASM_FUNC(with_nop, ".byte 0x0f, 0x1f, 0x44, 0, 0\nret");
void with_nop(void);

NOINLINE static void probed(int size)
{
	if (!size)
		await_tracer();
	free(xmalloc(100));
	KEEP(size);
}

// The linker gives code the same offset in the file as in memory.
static int add_probe(void *code, int on_return)
{
	Dl_info module;
	char type[16] = "";
	CHECK(dladdr(code, &module));
	int fd = open("/sys/bus/event_source/devices/uprobe/type", O_RDONLY);
	struct perf_event_attr probe = {
		.type = fd >= 0 && read(fd, type, sizeof(type) - 1) > 0 ? atoi(type) : -1,
		.size = sizeof(probe),
		.config = on_return,
		.uprobe_path = (uintptr_t)module.dli_fname,
		.probe_offset = (char *)code - (char *)module.dli_fbase,
	};
	return syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0) >= 0;
}

int main(int argc, char **argv)
{
	if (!add_probe(probed, 0) || !add_probe(probed, 1) || !add_probe(with_nop, 0) ||
	    (argc > 1 && !add_probe(dlsym(RTLD_DEFAULT, argv[1]), 0)))
		return skip("uprobes");
	with_nop();
	for (int i = 0; i < 30; i++) {
		probed(i);
		with_nop();
	}
	return ok("uprobed");
}

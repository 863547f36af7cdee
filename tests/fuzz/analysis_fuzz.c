// Feeds arbitrary events to the heap model and to every output, as a live run would.
//
// An input is a row of plain trace records. It follows an opening that defines one of everything,
// and a bad event is only dropped, so that a few bytes reach deep.
#include <ftw.h>
#include <stdio.h>
#include <string.h>

#include "tests/fuzz/command.h"
#include "tracer/command/trace/record.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { SITE_COUNT = KIND_COUNT * FAMILY_COUNT, MAX_BATCH = 64, OPEN_DIRECTORIES = 4 };

static void define_code(struct analysis *analysis)
{
	static const char *const paths[] = { "/bin/app", "/lib/libc.so.6" };
	static const struct location locations[] = {
		{ "xmalloc", "xmalloc", "/src/app.c", 10, true },
		{ "main", "main", "/src/app.c", 90, false },
	};
	for (uint32_t id = 0; id < G_N_ELEMENTS(paths); id++) {
		analysis_consume(analysis,
				 &(struct event){ EVENT_MODULE,
						  .module = { id, paths[id], "", .file = NULL } });
		struct frame_info frame = { id, id, 0x1000, false, locations, id ? 0 : 2 };
		analysis_consume(analysis, &(struct event){ EVENT_FRAME, .frame = frame });
	}
}

static void send_opening(struct analysis *analysis)
{
	static const uint32_t stack[] = { 0, 1, 0 };
	analysis_consume(analysis, &(struct event){ EVENT_TRACE, .trace.host = "host" });
	analysis_consume(analysis, &(struct event){ EVENT_PROCESS, .started.command = "" });
	define_code(analysis);
	for (uint32_t id = 0; id < 2; id++)
		analysis_consume(analysis,
				 &(struct event){ EVENT_THREAD, .thread = { id, 1, "" } });
	for (uint32_t id = 0; id < SITE_COUNT; id++) {
		struct allocator_info allocator = { id,
						    1,
						    "malloc",
						    "malloc",
						    .kind = id % KIND_COUNT,
						    .family = id / KIND_COUNT };
		struct site_info site = { id, id, stack, id % (G_N_ELEMENTS(stack) + 1), false };
		analysis_consume(analysis,
				 &(struct event){ EVENT_ALLOCATOR, .allocator = allocator });
		analysis_consume(analysis, &(struct event){ EVENT_SITE, .site = site });
	}
	analysis_consume(analysis, &(struct event){ EVENT_HOOKED, .hooked = 0 });
}

// In place of a file's columns, where one changed byte alters every later call.
static void read_call(struct wire *wire, void *element)
{
	struct call *call = element;
	call->time = wire_number(wire, 0);
	call->site = wire_number(wire, 0) % (SITE_COUNT + 8);
	call->thread = wire_number(wire, 0) % 3;
	call->type = wire_number(wire, 0) % CALL_TYPE_COUNT;
	call->pointer = wire_number(wire, 0);
	call->result = wire_number(wire, 0);
	call->size = wire_number(wire, 0);
	call->detail = wire_number(wire, 0);
}

static void send_input(struct analysis *analysis, const uint8_t *data, size_t size)
{
	struct wire wire;
	wire_init_reading(&wire);
	wire.next = data;
	wire.left = size;
	while (!wire.stopped) {
		struct event event;
		memset(&event, 0, sizeof(event));
		if (record_code(&wire, RECORD_FINISH, &event) != RECORD_EVENT)
			event.type = EVENT_CALLS;
		if (event.type == EVENT_CALLS)
			event.calls.calls = wire_array(&wire, NULL, &event.calls.count,
						       sizeof(struct call), MAX_BATCH, read_call);
		if (!wire.stopped)
			analysis_consume(analysis, &event);
	}
	wire_deinit_reading(&wire);
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *file,
			G_GNUC_UNUSED int type, G_GNUC_UNUSED struct FTW *position)
{
	return remove(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const variants[] = {
		"-o /dev/null --log=/dev/null",
		"-o /dev/null --base tests/data/version-1.trace",
		"-o /dev/null --suppressions tests/data/valgrind.supp --top 1",
		"-o /dev/null --format json",
		"-o /dev/null --format html",
		"-o /dev/null --format pprof",
		"-o /dev/null --format folded",
		"-o /dev/null --format heaptrack",
		"-o /dev/null --format mtrace",
		"-o FILE --format ctf",
	};
	if (size == 0)
		return 0;
	const char *variant = variants[data[0] % G_N_ELEMENTS(variants)];
	g_autofree char *directory = strstr(variant, "FILE") ? g_dir_make_tmp(NULL, NULL) : NULL;
	struct command command;
	command_begin(&command, variant, "program", directory ?: "");
	g_assert_nonnull(command.analysis);
	send_opening(command.analysis);
	send_input(command.analysis, data + 1, size - 1);
	analysis_finish(command.analysis, &(enum judgement){ 0 }, NULL);
	command_end(&command);
	if (directory)
		nftw(directory, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
	return 0;
}

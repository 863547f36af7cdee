// Reads and writes the memory of an address space, and keeps the notes on its report.
#include "tracer/supervisor/process/space.h"

#include <fcntl.h>
#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/supervisor/process/regions.h"
#include "tracer/supervisor/process/uplink.h"

// The values of a space's notes.
enum { NOTE_IS_BLIND = 1, NOTE_MISSES_FREES = 2, NOTE_MISSES_ACCESSES = 4 };

static void send_note(void *text, void *value, void *context)
{
	const struct space *space = context;
	int flags = GPOINTER_TO_INT(value);
	struct note note = { text, .blind = flags & NOTE_IS_BLIND,
			     .misses_frees = flags & NOTE_MISSES_FREES,
			     .misses_accesses = flags & NOTE_MISSES_ACCESSES };
	uplink_send_event(space->supervisor->uplink,
			  (struct event){ EVENT_NOTE, space->id, .note = note });
}

void space_send_notes(struct space *space)
{
	g_hash_table_foreach(space->notes, send_note, space);
}

static void add_note(struct space *space, char *text, int flags)
{
	if (g_hash_table_replace(space->notes, text, GINT_TO_POINTER(flags)) && space->id != NO_ID)
		send_note(text, GINT_TO_POINTER(flags), space);
}

void space_note(struct space *space, bool blind, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	add_note(space, text, blind ? NOTE_IS_BLIND : 0);
}

void space_note_unseen_frees(struct space *space, char *text)
{
	add_note(space, text, NOTE_IS_BLIND | NOTE_MISSES_FREES);
}

void space_note_unchecked(struct space *space, char *text)
{
	add_note(space, text, NOTE_MISSES_ACCESSES);
}

pid_t space_live_tid(const struct space *space)
{
	if (space->held_at_exit)
		return space->held_at_exit->tid;
	FOR_EACH_THREAD (thread, space) {
		if (thread->state != THREAD_EXITING)
			return thread->tid;
	}
	return space->pid;
}

int space_open_memory(const struct space *space)
{
	pid_t tid = space_live_tid(space);
	return proc_is_traced_by_us(tid) ? proc_open(tid, "mem", O_RDWR) : -1;
}

bool space_refresh(struct space *space)
{
	bool read = maps_refresh(space->maps, space_live_tid(space), space->memory_fd,
				 &space->observer);
	if (read && space->engine->copies_all_code)
		regions_publish_code(space);
	return read;
}

size_t space_read(const struct space *space, uint64_t address, void *buffer, size_t size)
{
	ssize_t count = pread(space->memory_fd, buffer, size, (off_t)address);
	return count > 0 ? count : 0;
}

uint64_t space_peek(const struct space *space, uint64_t address)
{
	uint64_t word;
	return space_read(space, address, &word, sizeof(word)) == sizeof(word) ? word : 0;
}

// The kernel may allow writes to read-only memory only through the file of a thread that is still
// our tracee. The descriptor keeps its number, since others hold that.
static bool reopen_memory(const struct space *space)
{
	int fd = space_open_memory(space);
	bool reopened = fd >= 0 && dup3(fd, space->memory_fd, O_CLOEXEC) >= 0;
	if (fd >= 0)
		close(fd);
	return reopened;
}

bool space_write(const struct space *space, uint64_t address, const void *buffer, size_t size)
{
	ssize_t count = pwrite(space->memory_fd, buffer, size, (off_t)address);
	if (count < 0 && reopen_memory(space))
		count = pwrite(space->memory_fd, buffer, size, (off_t)address);
	return count == (ssize_t)size;
}

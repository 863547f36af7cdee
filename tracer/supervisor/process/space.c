#include "tracer/supervisor/process/space.h"

#include <unistd.h>

#include "tracer/supervisor/process/regions.h"
#include "tracer/supervisor/process/uplink.h"

static void send_note(void *text, void *blind, void *context)
{
	const struct space *space = context;
	uplink_send_event(space->supervisor->uplink,
			  (struct event){ EVENT_NOTE, space->id, .note = { text, blind } });
}

void space_send_notes(struct space *space)
{
	g_hash_table_foreach(space->notes, send_note, space);
}

void space_note(struct space *space, bool blind, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	if (g_hash_table_replace(space->notes, text, GINT_TO_POINTER(blind)) && space->id != NO_ID)
		send_note(text, GINT_TO_POINTER(blind), space);
}

pid_t space_witness(const struct space *space)
{
	if (space->anchor)
		return space->anchor->tid;
	FOR_EACH_THREAD(thread, space)
	{
		if (!thread->exiting)
			return thread->tid;
	}
	return space->pid;
}

bool space_refresh(struct space *space)
{
	bool read = layout_refresh(space->layout, space_witness(space), space->memory_fd,
				   &space->observer);
	if (read && space->engine == ENGINE_CACHE)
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

bool space_write(const struct space *space, uint64_t address, const void *buffer, size_t size)
{
	return pwrite(space->memory_fd, buffer, size, (off_t)address) == (ssize_t)size;
}

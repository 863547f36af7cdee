// Writes the metadata of a CTF trace, and appends packets to its stream.
#include "tracer/command/export/ctf_trace.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tracer/base/error.h"
#include "tracer/base/write_all.h"
#include "tracer/command/export/embed.h"

EMBED_TEXT(ctf_declarations, "tracer/command/export/ctf_metadata.tsdl");

#define CTF_MAGIC UINT32_C(0xc1fc1fc1)

struct packet_head {
	uint32_t magic;
	uint32_t stream_id;
	uint64_t begin_time;
	uint64_t end_time;
	uint64_t content_bits;
	uint64_t packet_bits;
};

struct event_head {
	uint32_t id;
	uint64_t time;
	int32_t pid;
	struct ctf_thread thread;
	uint64_t caller;
} __attribute__((packed));

static bool append_to_file(const struct ctf_trace *trace, const char *name, const void *bytes,
			   size_t size, GError **error)
{
	g_autofree char *path = g_build_filename(trace->directory, name, NULL);
	int fd = openat(trace->root_fd, path,
			O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0666);
	if (fd < 0)
		return fail_errno(error, "cannot open %s in the CTF directory", path);
	bool written = write_all(fd, bytes, size);
	if (close(fd) || !written)
		return fail_errno(error, "cannot write %s in the CTF directory", path);
	return true;
}

bool ctf_trace_begin(const struct ctf_trace *trace, uint64_t wall_clock, GError **error)
{
	g_autofree char *metadata =
		g_strdup_printf("/* CTF 1.8 */\n\n"
				"clock { name = \"monotonic\"; freq = 1000000000; absolute = true; "
				"offset = %" PRIu64 "; };\n\n%s",
				wall_clock, ctf_declarations);
	return append_to_file(trace, "metadata", metadata, strlen(metadata), error) &&
	       append_to_file(trace, "stream", NULL, 0, error);
}

static bool move_file(const struct ctf_trace *trace, const char *name, const char *directory,
		      GError **error)
{
	g_autofree char *from = g_build_filename(trace->directory, name, NULL);
	g_autofree char *to = g_build_filename(directory, name, NULL);
	if (renameat(trace->root_fd, from, trace->root_fd, to))
		return fail_errno(error, "cannot create %s in the CTF directory", to);
	return true;
}

bool ctf_trace_move(struct ctf_trace *trace, const char *directory, GError **error)
{
	if (!move_file(trace, "metadata", directory, error) ||
	    !move_file(trace, "stream", directory, error))
		return false;
	g_strlcpy(trace->directory, directory, sizeof(trace->directory));
	return true;
}

GByteArray *ctf_trace_add(struct ctf_trace *trace, enum ctf_event id, uint64_t time,
			  const struct ctf_thread *thread, uint64_t caller)
{
	// Readers give up on a stream whose time runs backwards.
	trace->time = MAX(trace->time, time);
	if (!trace->packet) {
		struct packet_head head = { .magic = CTF_MAGIC, .begin_time = trace->time };
		trace->packet =
			g_byte_array_append(g_byte_array_new(), (guint8 *)&head, sizeof(head));
	}
	struct event_head head = { id, trace->time, trace->pid, *thread, caller };
	return g_byte_array_append(trace->packet, (guint8 *)&head, sizeof(head));
}

bool ctf_trace_flush(struct ctf_trace *trace, GError **error)
{
	g_autoptr(GByteArray) packet = g_steal_pointer(&trace->packet);
	if (!packet)
		return true;
	struct packet_head *head = (struct packet_head *)packet->data;
	head->end_time = trace->time;
	head->content_bits = head->packet_bits = (uint64_t)packet->len * CHAR_BIT;
	return append_to_file(trace, "stream", packet->data, packet->len, error);
}

// Writes the supervisor's messages into the queue, and receives the command's orders.
#include "tracer/supervisor/process/uplink.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

static bool is_out_of_patience(struct uplink *uplink)
{
	const struct link_ends *ends = &uplink->ends;
	return ends->hurried_command && patience_is_over(&uplink->patience, ends->hurried_command,
							 load_acquire(&ends->queue->turns));
}

bool uplink_may_wait(struct uplink *uplink)
{
	uplink->stalled = uplink->stalled || is_out_of_patience(uplink);
	return !uplink->stalled && !uplink->closed;
}

static void start_keeping_back(struct uplink *uplink)
{
	uplink->kept_bytes = g_byte_array_new();
	uplink->kept_fds = g_array_new(false, false, sizeof(int));
	__atomic_store_n(&uplink->ends.queue->horizon, ordered_ticks(), __ATOMIC_SEQ_CST);
}

static bool may_send(const struct uplink *uplink)
{
	return !uplink->closed && !uplink->kept_bytes;
}

static void await_command(struct uplink *uplink, int milliseconds)
{
	uplink_push(uplink);
	if (uplink_may_wait(uplink))
		uplink_receive(uplink, milliseconds);
	else if (!uplink->closed)
		start_keeping_back(uplink);
}

static void send_fds(struct uplink *uplink, const int *fds, size_t count)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(int) * MAX_MESSAGE_FDS)];
	} control = { .header = { CMSG_LEN(sizeof(int) * count), SOL_SOCKET, SCM_RIGHTS } };
	memcpy(CMSG_DATA(&control.header), fds, sizeof(int) * count);
	struct msghdr header = { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = CMSG_SPACE(sizeof(int) * count) };
	while (may_send(uplink) &&
	       sendmsg(uplink->ends.socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
		uplink->closed = errno != EAGAIN && errno != ETOOMANYREFS;
		await_command(uplink, 1);
	}
	for (size_t i = 0; uplink->kept_fds && i < count; i++)
		g_array_append_vals(uplink->kept_fds, &(int){ fcntl(fds[i], F_DUPFD_CLOEXEC, 0) },
				    1);
}

static size_t room_in(const struct message_queue *queue)
{
	return MESSAGE_QUEUE_SIZE - (queue->head - load_acquire(&queue->tail));
}

static void await_room(struct uplink *uplink)
{
	__atomic_store_n(&uplink->ends.queue->writer_waits, true, __ATOMIC_SEQ_CST);
	if (!room_in(uplink->ends.queue))
		await_command(uplink, PATIENCE_LOOK_INTERVAL / 1000);
}

static void send_bytes(struct uplink *uplink, const void *data, size_t size)
{
	struct message_queue *queue = uplink->ends.queue;
	size_t done = 0;
	while (done < size && may_send(uplink)) {
		size_t room = room_in(queue), at = queue->head % MESSAGE_QUEUE_SIZE;
		size_t part = MIN(size - done, MIN(room, MESSAGE_QUEUE_SIZE - at));
		memcpy(queue->bytes + at, (const uint8_t *)data + done, part);
		store_release(&queue->head, queue->head + part);
		done += part;
		if (!part)
			await_room(uplink);
		else if (room >= MESSAGE_QUEUE_SIZE / 2 && room - part < MESSAGE_QUEUE_SIZE / 2)
			uplink_push(uplink);
	}
	if (uplink->kept_bytes)
		g_byte_array_append(uplink->kept_bytes, (const uint8_t *)data + done, size - done);
}

// Every process has been let go, so the command may take its time.
static void stop_hurrying(struct uplink *uplink)
{
	g_autoptr(GByteArray) bytes = g_steal_pointer(&uplink->kept_bytes);
	g_autoptr(GArray) fds = g_steal_pointer(&uplink->kept_fds);
	uplink->ends.hurried_command = 0;
	uplink->stalled = false;
	if (!bytes)
		return;
	for (guint i = 0; i < fds->len; i++) {
		send_fds(uplink, &g_array_index(fds, int, i), 1);
		close(g_array_index(fds, int, i));
	}
	send_bytes(uplink, bytes->data, bytes->len);
}

void uplink_send(struct uplink *uplink, struct message message)
{
	enum { LARGEST_KEPT = 4096 };
	message.ticks = ordered_ticks();
	if (message.type == MESSAGE_SNAPSHOT && message.number & SNAPSHOT_HELD)
		store_release(&uplink->ends.queue->held_snapshot, message.ticks);
	if (message.type == MESSAGE_DONE)
		stop_hurrying(uplink);
	g_autoptr(GByteArray) bytes = g_steal_pointer(&uplink->spare_bytes) ?: g_byte_array_new();
	message_code(&(struct wire){ .out = bytes, .on_link = true }, &message);
	if (message.fd_count)
		send_fds(uplink, message.fds, message.fd_count);
	send_bytes(uplink, &(uint32_t){ bytes->len }, sizeof(uint32_t));
	send_bytes(uplink, bytes->data, bytes->len);
	if (bytes->len <= LARGEST_KEPT)
		uplink->spare_bytes = g_byte_array_set_size(g_steal_pointer(&bytes), 0);
}

void uplink_send_event(struct uplink *uplink, struct event event)
{
	uplink_send(uplink, (struct message){ MESSAGE_EVENT, .event = event });
}

void uplink_push(struct uplink *uplink)
{
	eventfd_write(uplink->ends.wake_fd, 1);
}

void uplink_receive(struct uplink *uplink, int timeout_milliseconds)
{
	if (poll(&(struct pollfd){ uplink->ends.socket, POLLIN, 0 }, 1, timeout_milliseconds) <= 0)
		return;
	uint8_t orders[64];
	ssize_t count = recv(uplink->ends.socket, orders, sizeof(orders), 0);
	if (count > 0)
		g_byte_array_append(uplink->orders, orders, count);
	else
		uplink->closed = true;
}

bool uplink_may_go_on(struct uplink *uplink)
{
	struct message_queue *queue = uplink->ends.queue;
	uint64_t held = load_acquire(&queue->held_snapshot);
	if (held && !uplink->closed && !uplink->stalled && !is_out_of_patience(uplink))
		return false;
	end_pause(queue, held);
	return true;
}

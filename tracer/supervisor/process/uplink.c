// Writes the supervisor's messages into the queue, and receives the command's orders.
#include "tracer/supervisor/process/uplink.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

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
	while (!uplink->closed &&
	       sendmsg(uplink->ends.socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
		uplink->closed = errno != EAGAIN && errno != ETOOMANYREFS;
		uplink_push(uplink);
		uplink_receive(uplink, 1);
	}
}

static size_t room_in(const struct message_queue *queue)
{
	return MESSAGE_QUEUE_SIZE - (queue->head - load_acquire(&queue->tail));
}

static void await_room(struct uplink *uplink)
{
	__atomic_store_n(&uplink->ends.queue->writer_waits, true, __ATOMIC_SEQ_CST);
	uplink_push(uplink);
	if (!room_in(uplink->ends.queue))
		uplink_receive(uplink, -1);
}

static void send_bytes(struct uplink *uplink, const void *data, size_t size)
{
	struct message_queue *queue = uplink->ends.queue;
	for (size_t done = 0; done < size && !uplink->closed;) {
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
}

void uplink_send(struct uplink *uplink, struct message message)
{
	enum { USUAL_SIZE = 128 };
	message.ticks = ordered_ticks();
	g_autoptr(GByteArray) bytes = g_byte_array_sized_new(USUAL_SIZE);
	message_code(&(struct wire){ .out = bytes, .on_link = true }, &message);
	if (message.fd_count)
		send_fds(uplink, message.fds, message.fd_count);
	send_bytes(uplink, &(uint32_t){ bytes->len }, sizeof(uint32_t));
	send_bytes(uplink, bytes->data, bytes->len);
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
	for (size_t i = 0; i < uplink->orders->len; i++) {
		if (uplink->orders->data[i] == ORDER_GO_ON)
			return g_byte_array_remove_index(uplink->orders, i);
	}
	return uplink->closed;
}

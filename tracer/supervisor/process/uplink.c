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

static size_t room_in(const struct message_ring *ring)
{
	return MESSAGE_RING_SIZE - (ring->head - load_acquire(&ring->tail));
}

static void await_room(struct uplink *uplink)
{
	__atomic_store_n(&uplink->ends.ring->writer_waits, true, __ATOMIC_SEQ_CST);
	uplink_push(uplink);
	if (!room_in(uplink->ends.ring))
		uplink_receive(uplink, -1);
}

static void send_bytes(struct uplink *uplink, const void *data, size_t size)
{
	struct message_ring *ring = uplink->ends.ring;
	for (size_t done = 0; done < size && !uplink->closed;) {
		size_t room = room_in(ring), at = ring->head % MESSAGE_RING_SIZE;
		size_t part = MIN(size - done, MIN(room, MESSAGE_RING_SIZE - at));
		memcpy(ring->bytes + at, (const uint8_t *)data + done, part);
		store_release(&ring->head, ring->head + part);
		done += part;
		if (!part)
			await_room(uplink);
		else if (room >= MESSAGE_RING_SIZE / 2 && room - part < MESSAGE_RING_SIZE / 2)
			uplink_push(uplink);
	}
}

void uplink_send(struct uplink *uplink, struct message message,
		 const struct attachments *attachments)
{
	static const struct attachments none;
	const struct attachments *with = attachments ? attachments : &none;
	message.ticks = ordered_ticks();
	message.fd_count = with->fd_count;
	for (size_t i = 0; i < MAX_BLOBS; i++)
		message.blob_sizes[i] = with->blobs[i].size;
	if (with->fd_count)
		send_fds(uplink, with->fds, with->fd_count);
	send_bytes(uplink, &message, sizeof(message));
	for (size_t i = 0; i < MAX_BLOBS; i++) {
		static const uint8_t padding[8];
		send_bytes(uplink, with->blobs[i].data, with->blobs[i].size);
		send_bytes(uplink, padding, -with->blobs[i].size % 8);
	}
}

void uplink_send_event(struct uplink *uplink, struct event event,
		       const struct attachments *attachments)
{
	uplink_send(uplink, (struct message){ .type = MESSAGE_EVENT, .event = event }, attachments);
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

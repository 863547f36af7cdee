#include "tracer/process/uplink.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "tracer/recorder/channel.h"

enum { PIECE_SIZE = 256 << 10 };

// The descriptors travel with the first byte.
static void transmit(struct uplink *uplink, const int *fds, size_t fd_count)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(int) * MAX_MESSAGE_FDS)];
	} control = { .header = { CMSG_LEN(sizeof(int) * fd_count), SOL_SOCKET, SCM_RIGHTS } };
	if (fd_count)
		memcpy(CMSG_DATA(&control.header), fds, sizeof(int) * fd_count);
	for (size_t done = 0; done < uplink->output->len && !uplink->closed;) {
		struct iovec bytes = { uplink->output->data + done, uplink->output->len - done };
		struct msghdr header = { .msg_iov = &bytes, .msg_iovlen = 1 };
		if (fd_count && !done) {
			header.msg_control = &control;
			header.msg_controllen = CMSG_SPACE(sizeof(int) * fd_count);
		}
		ssize_t sent = sendmsg(uplink->ends.socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
		if (sent >= 0) {
			done += sent;
		} else if (errno == EAGAIN || errno == ETOOMANYREFS) {
			eventfd_write(uplink->ends.wake_fd, 1);
			poll(&(struct pollfd){ uplink->ends.socket, POLLOUT, 0 }, 1, -1);
		} else {
			uplink->closed = true;
		}
	}
	g_byte_array_set_size(uplink->output, 0);
}

// A large blob goes out in pieces, so that it is never held twice.
static void append_blob(struct uplink *uplink, struct blob blob, bool may_transmit)
{
	for (size_t done = 0; done < blob.size; done += PIECE_SIZE) {
		if (done && may_transmit)
			transmit(uplink, NULL, 0);
		g_byte_array_append(uplink->output, (const uint8_t *)blob.data + done,
				    MIN(PIECE_SIZE, blob.size - done));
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
	g_byte_array_append(uplink->output, (const uint8_t *)&message, sizeof(message));
	for (size_t i = 0; i < MAX_BLOBS; i++) {
		static const uint8_t padding[8];
		append_blob(uplink, with->blobs[i], with->fd_count == 0);
		g_byte_array_append(uplink->output, padding, -with->blobs[i].size % 8);
	}
	if (with->fd_count)
		transmit(uplink, with->fds, with->fd_count);
}

void uplink_send_event(struct uplink *uplink, struct event event,
		       const struct attachments *attachments)
{
	uplink_send(uplink, (struct message){ .type = MESSAGE_EVENT, .event = event }, attachments);
}

void uplink_flush(struct uplink *uplink)
{
	if (uplink->output->len)
		transmit(uplink, NULL, 0);
}

void uplink_push(struct uplink *uplink)
{
	uplink_flush(uplink);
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

// Takes whole messages, with their descriptors, out of the queue that the supervisor fills.
#include "tracer/command/collect/inbox.h"

#include <errno.h>
#include <sys/socket.h>

// Returns false once the supervisor has gone.
static bool receive_fds(struct inbox *inbox)
{
	for (;;) {
		union {
			struct cmsghdr header;
			char space[CMSG_SPACE(sizeof(int) * MAX_MESSAGE_FDS)];
		} control;
		struct msghdr header = { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
					 .msg_iovlen = 1,
					 .msg_control = &control,
					 .msg_controllen = sizeof(control) };
		ssize_t count = recvmsg(inbox->socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
		if (count <= 0)
			return count < 0 && errno == EAGAIN;
		int fds[MAX_MESSAGE_FDS];
		size_t size = header.msg_controllen ? control.header.cmsg_len - CMSG_LEN(0) : 0;
		memcpy(fds, CMSG_DATA(&control.header), size);
		for (size_t i = 0; i < size / sizeof(*fds); i++)
			g_queue_push_tail(&inbox->fds, GINT_TO_POINTER(fds[i]));
	}
}

// The rest moves to a new array, so that the room for one large message does not stay with us.
static void drop_consumed(struct inbox *inbox)
{
	g_autoptr(GByteArray) old = inbox->bytes;
	inbox->bytes = g_byte_array_append(g_byte_array_new(), old->data + inbox->consumed,
					   old->len - inbox->consumed);
	inbox->consumed = 0;
}

// Returns false if there was nothing. Descriptors are sent before their message, so they are read
// after.
static bool receive(struct inbox *inbox)
{
	struct message_queue *queue = inbox->queue;
	size_t at = queue->tail % MESSAGE_QUEUE_SIZE;
	size_t waiting = load_acquire(&queue->head) - queue->tail;
	size_t size = MIN(waiting, MESSAGE_QUEUE_SIZE - at);
	bool is_open = receive_fds(inbox);
	if (inbox->consumed)
		drop_consumed(inbox);
	g_byte_array_append(inbox->bytes, queue->bytes + at, size);
	store_release(&queue->tail, queue->tail + size);
	if (__atomic_exchange_n(&queue->writer_waits, false, __ATOMIC_SEQ_CST))
		inbox_send_order(inbox, ORDER_SEND_MORE);
	inbox->closed = !is_open && !size && load_acquire(&queue->head) == queue->tail;
	return size;
}

static bool take_message(struct inbox *inbox, struct message *ret)
{
	uint32_t size;
	size_t start = inbox->consumed + sizeof(size);
	if (start > inbox->bytes->len)
		return false;
	memcpy(&size, inbox->bytes->data + inbox->consumed, sizeof(size));
	if (start + size > inbox->bytes->len)
		return false;
	inbox->wire.next = inbox->bytes->data + start;
	inbox->wire.left = size;
	memset(ret, 0, sizeof(*ret));
	message_code(&inbox->wire, ret);
	for (size_t i = 0; i < MAX_MESSAGE_FDS; i++)
		ret->fds[i] = i < ret->fd_count && inbox->fds.length
				      ? GPOINTER_TO_INT(g_queue_pop_head(&inbox->fds))
				      : -1;
	inbox->consumed = start + size;
	return true;
}

void inbox_init(struct inbox *inbox, struct message_queue *queue, int socket)
{
	*inbox = (struct inbox){ queue, socket, .bytes = g_byte_array_new() };
	wire_init_reading(&inbox->wire);
	inbox->wire.on_link = true;
}

void inbox_deinit(struct inbox *inbox)
{
	g_byte_array_unref(inbox->bytes);
	wire_deinit_reading(&inbox->wire);
}

bool inbox_next(struct inbox *inbox, struct message *ret)
{
	wire_release(&inbox->wire);
	while (!take_message(inbox, ret)) {
		if (!receive(inbox))
			return false;
	}
	return true;
}

void inbox_spill(struct inbox *inbox)
{
	enum { MAX_SPILLED_BYTES = 64 << 20 };
	const struct message_queue *queue = inbox->queue;
	if (load_acquire(&queue->head) != queue->tail && inbox->bytes->len < MAX_SPILLED_BYTES)
		receive(inbox);
}

void inbox_send_order(const struct inbox *inbox, uint8_t order)
{
	send(inbox->socket, &order, 1, MSG_NOSIGNAL);
}

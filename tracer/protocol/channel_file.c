// Sizes the channels, and hands them out from the shared file.
#include "tracer/protocol/channel_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tracer/base/for_each.h"
#include "tracer/protocol/doorbell.h"

// A large ring rides out the command's pauses. The more threads, the less each has to say.
static uint64_t ring_words(const struct channel_file *file)
{
	if (file->channels->len == 0)
		return file->calls_come_fast ? 1 << 18 : 1 << 16;
	return file->channels->len < 16 ? 1 << 15 : 1 << 13;
}

static void *extend(struct channel_file *file, uint64_t size)
{
	if (ftruncate(file->fd, (off_t)(file->size + size)) != 0)
		return NULL;
	void *memory =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, (off_t)file->size);
	if (memory == MAP_FAILED)
		return NULL;
	file->size += size;
	return memory;
}

static void destroy_channel(void *pointer)
{
	struct channel_lease *channel = pointer;
	munmap(channel->shared, channel_size(channel->words));
	g_free(channel);
}

struct channel_file *channel_file_create(int fd, uint32_t depth)
{
	struct channel_file *file = g_rc_box_new0(struct channel_file);
	file->fd = fd;
	file->depth = depth;
	file->channels = g_ptr_array_new_with_free_func(destroy_channel);
	// If the target could shrink the file, our next access would kill us.
	if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
		file->header = extend(file, CHANNEL_FILE_HEADER_SIZE);
	if (!file->header) {
		channel_file_unref(file);
		return NULL;
	}
	return file;
}

struct channel_file *channel_file_ref(struct channel_file *file)
{
	return g_rc_box_acquire(file);
}

static void release(void *pointer)
{
	struct channel_file *file = pointer;
	g_ptr_array_unref(file->channels);
	if (file->header)
		munmap(file->header, CHANNEL_FILE_HEADER_SIZE);
	close(file->fd);
}

void channel_file_unref(struct channel_file *file)
{
	g_rc_box_release_full(file, release);
}

struct channel_lease *channel_file_lease(struct channel_file *file, void *owner)
{
	FOR_EACH (struct channel_lease *, channel, file->channels) {
		if (!channel->owner && load_acquire(&channel->shared->released)) {
			memset(channel->shared, 0, sizeof(*channel->shared));
			channel->owner = owner;
			return channel;
		}
	}
	struct channel_lease channel = { .offset = file->size, .owner = owner };
	// A stack takes half a word a frame, so the reserve holds the deepest twice over.
	uint64_t least_words = UINT64_C(1)
			       << g_bit_storage(RING_RESERVE_FRACTION * file->depth - 1);
	channel.words = MAX(ring_words(file), least_words);
	channel.shared = extend(file, channel_size(channel.words));
	if (!channel.shared)
		return NULL;
	channel.number = file->channels->len;
	g_ptr_array_add(file->channels, g_memdup2(&channel, sizeof(channel)));
	return file->channels->pdata[file->channels->len - 1];
}

void channel_file_discard_records(struct channel_file *file)
{
	for (size_t i = 0; i < file->channels->len; i++) {
		struct channel *shared = ((struct channel_lease *)file->channels->pdata[i])->shared;
		store_release(&shared->tail, load_acquire(&shared->head));
		if (__atomic_exchange_n(&shared->writer_waits, 0, __ATOMIC_SEQ_CST))
			futex_wake(&shared->writer_waits);
	}
}

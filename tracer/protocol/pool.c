// Sizes the channels, and hands them out from the shared file.
#include "tracer/protocol/pool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tracer/protocol/doorbell.h"

// A large ring rides out the command's pauses. The more threads, the less each has to say.
static uint64_t ring_words(const struct pool *pool)
{
	if (pool->channels->len == 0)
		return pool->calls_come_fast ? 1 << 18 : 1 << 16;
	return pool->channels->len < 16 ? 1 << 15 : 1 << 13;
}

static void *extend(struct pool *pool, uint64_t size)
{
	if (ftruncate(pool->fd, (off_t)(pool->size + size)) != 0)
		return NULL;
	void *memory =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, pool->fd, (off_t)pool->size);
	if (memory == MAP_FAILED)
		return NULL;
	pool->size += size;
	return memory;
}

static void destroy_channel(void *pointer)
{
	struct pool_channel *channel = pointer;
	munmap(channel->shared, channel_size(channel->words));
	g_free(channel);
}

struct pool *pool_create(int fd, uint32_t depth)
{
	struct pool *pool = g_rc_box_new0(struct pool);
	pool->fd = fd;
	pool->depth = depth;
	pool->channels = g_ptr_array_new_with_free_func(destroy_channel);
	// If the target could shrink the file, our next access would kill us.
	if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
		pool->header = extend(pool, POOL_HEADER_SIZE);
	if (!pool->header) {
		pool_unref(pool);
		return NULL;
	}
	return pool;
}

void pool_listen(struct pool *pool, int wake_fd, GPtrArray *pools)
{
	pool->doorbell = doorbell_create(&pool->header->requests, wake_fd);
	pool->listed_in = pools;
	g_ptr_array_add(pools, pool);
}

struct pool *pool_ref(struct pool *pool)
{
	return g_rc_box_acquire(pool);
}

static void release(void *pointer)
{
	struct pool *pool = pointer;
	doorbell_destroy(pool->doorbell);
	if (pool->listed_in)
		g_ptr_array_remove_fast(pool->listed_in, pool);
	g_ptr_array_unref(pool->channels);
	if (pool->header)
		munmap(pool->header, POOL_HEADER_SIZE);
	close(pool->fd);
}

void pool_unref(struct pool *pool)
{
	g_rc_box_release_full(pool, release);
}

struct pool_channel *pool_open_channel(struct pool *pool, void *owner)
{
	for (size_t i = 0; i < pool->channels->len; i++) {
		struct pool_channel *channel = pool->channels->pdata[i];
		if (!channel->owner && load_acquire(&channel->shared->released)) {
			memset(channel->shared, 0, sizeof(*channel->shared));
			channel->owner = owner;
			return channel;
		}
	}
	struct pool_channel channel = { .offset = pool->size, .owner = owner };
	// A stack takes half a word a frame, so the reserve holds the deepest twice over.
	uint64_t least_words = UINT64_C(1)
			       << g_bit_storage(RING_RESERVE_FRACTION * pool->depth - 1);
	channel.words = MAX(ring_words(pool), least_words);
	channel.shared = extend(pool, channel_size(channel.words));
	if (!channel.shared)
		return NULL;
	channel.number = pool->channels->len;
	g_ptr_array_add(pool->channels, g_memdup2(&channel, sizeof(channel)));
	return pool->channels->pdata[pool->channels->len - 1];
}

void pool_discard_records(struct pool *pool)
{
	for (size_t i = 0; i < pool->channels->len; i++) {
		struct channel *shared = ((struct pool_channel *)pool->channels->pdata[i])->shared;
		store_release(&shared->tail, load_acquire(&shared->head));
		if (__atomic_exchange_n(&shared->writer_waits, 0, __ATOMIC_SEQ_CST))
			futex_wake(&shared->writer_waits);
	}
}

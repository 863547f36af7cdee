// Lays out the cache's file, and keeps the hash table in which the agent finds translations.
#include "tracer/supervisor/translate/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tracer/supervisor/translate/region.h"

__asm__(".pushsection .rodata\n.balign 16\n"
	"agent_image: .incbin \"agent.bin\"\n"
	"agent_image_end:\n.popsection");
extern const uint32_t agent_image[] __attribute__((visibility("hidden")));
extern const uint8_t agent_image_end[] __attribute__((visibility("hidden")));

enum { FIRST_LOG_ENTRIES = 13, HEADER_SIZE = sizeof(struct cache_header), TABLE_ALIGNMENT = 256 };
enum { POPULATED_AT_ONCE = 64 << 10 }; // The kernel maps this much at a target's page fault.

// A table of entries is known by one word, packed as in struct cache_header.
static unsigned log_entries(const struct cache *cache)
{
	return cache->entries % TABLE_ALIGNMENT;
}

static struct entry *entries(const struct cache *cache, uint32_t packed)
{
	return (struct entry *)(cache->memory + packed - packed % TABLE_ALIGNMENT);
}

static uint32_t reserve(struct cache *cache, size_t size, size_t alignment)
{
	uint32_t offset = (output_offset(&cache->out) + alignment - 1) & -alignment;
	cache->out.code.next = cache->memory + offset + size;
	return offset;
}

static uint32_t add_table(struct cache *cache, unsigned log_length)
{
	return reserve(cache, sizeof(struct entry) << log_length, TABLE_ALIGNMENT) | log_length;
}

static void publish_table(struct cache *cache, uint32_t packed)
{
	cache->entries = packed;
	store_release(&cache->header->entries, packed);
}

static void set_memory(struct cache *cache, uint8_t *memory, uint32_t used)
{
	cache->memory = memory;
	cache->out.code =
		(struct code){ memory + used, .bias = cache->out.base - (uintptr_t)memory };
}

static pthread_mutex_t *lifeline(const struct cache *cache)
{
	return (pthread_mutex_t *)cache->header->lifeline;
}

// Returns a mapping of its own, because a locked mutex must not move. The mutex runs on into a
// private page, which keeps its pointers from whoever else may have opened the file.
static struct cache_header *map_header(int fd)
{
	int access = PROT_READ | PROT_WRITE;
	void *pages =
		mmap(NULL, 2 * (size_t)HEADER_SIZE, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return pages == MAP_FAILED ? pages
				   : mmap(pages, HEADER_SIZE, access, MAP_SHARED | MAP_FIXED, fd,
					  AGENT_CODE_SIZE);
}

static void hold_lifeline(const struct cache *cache)
{
	pthread_mutexattr_t attributes;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(lifeline(cache), &attributes);
	pthread_mutex_lock(lifeline(cache));
}

static void close_file(const struct cache *cache)
{
	if (cache->header != MAP_FAILED) {
		pthread_mutex_unlock(lifeline(cache));
		munmap(cache->header, 2 * (size_t)HEADER_SIZE);
	}
	if (cache->memory != MAP_FAILED)
		munmap(cache->memory, cache->size);
	close(cache->fd);
}

// The file begins with `content`, and is used up to there.
static bool open_file(struct cache *cache, int fd, const void *content, uint32_t size)
{
	cache->fd = fd;
	cache->header = MAP_FAILED;
	cache->size_mapped_by_all = cache->size;
	cache->populated = size;
	set_memory(cache, mmap(NULL, cache->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), size);
	if (cache->memory != MAP_FAILED && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0 &&
	    ftruncate(fd, (off_t)cache->size) == 0 && pwrite(fd, content, size, 0) == (ssize_t)size)
		cache->header = map_header(fd);
	if (cache->header == MAP_FAILED)
		return false;
	fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
	hold_lifeline(cache);
	return true;
}

static GHashTable *new_region_table(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)region_unref);
}

struct cache *cache_create(int fd, uint64_t base, uint64_t size)
{
	struct cache *cache = g_new0(struct cache, 1);
	cache->references = 1;
	cache->size = size;
	cache->out.base = base;
	cache->out.recoveries = g_array_new(false, false, sizeof(struct recovery));
	recovery_store_init(&cache->recoveries);
	cache->probes = g_array_new(false, false, sizeof(struct probe));
	cache->changing_pages = new_region_table();
	cache->module_regions = new_region_table();
	if (!open_file(cache, fd, agent_image, agent_image_end - (const uint8_t *)agent_image)) {
		cache_unref(cache);
		return NULL;
	}
	set_memory(cache, cache->memory, AGENT_CODE_SIZE + HEADER_SIZE);
	publish_table(cache, add_table(cache, FIRST_LOG_ENTRIES));
	record_boundary(&cache->out, 0);
	return cache;
}

bool cache_move_to(struct cache *cache, int fd)
{
	const struct cache old = *cache;
	uint32_t used = output_offset(&old.out);
	bool opened = open_file(cache, fd, old.memory, used);
	int cause = errno;
	close_file(&old);
	errno = cause;
	if (!opened)
		return false;
	madvise(cache->memory, used, MADV_POPULATE_READ);
	memset(entries(cache, cache->entries), 0, sizeof(struct entry) << log_entries(cache));
	cache->entry_count = 0;
	publish_table(cache, cache->entries);
	return true;
}

struct cache *cache_ref(struct cache *cache)
{
	cache->references++;
	return cache;
}

void cache_unref(struct cache *cache)
{
	if (--cache->references)
		return;
	close_file(cache);
	g_array_unref(cache->out.recoveries);
	recovery_store_clear(&cache->recoveries);
	g_array_unref(cache->probes);
	g_hash_table_unref(cache->changing_pages);
	g_hash_table_unref(cache->module_regions);
	g_free(cache);
}

bool cache_grow(struct cache *cache)
{
	if (cache->size >= MAX_CACHE_SIZE || ftruncate(cache->fd, 2 * (off_t)cache->size) != 0)
		return false;
	void *memory = mremap(cache->memory, cache->size, 2 * cache->size, MREMAP_MAYMOVE);
	if (memory == MAP_FAILED)
		return false;
	set_memory(cache, memory, output_offset(&cache->out));
	cache->size *= 2;
	return true;
}

bool cache_has_room(const struct cache *cache, uint64_t limit)
{
	uint64_t larger_table = sizeof(struct entry) << (log_entries(cache) + 1);
	return output_offset(&cache->out) + (uint64_t)MAX_UNIT_LENGTH * MAX_EXPANSION +
		       larger_table <
	       limit;
}

void cache_populate(struct cache *cache)
{
	uint32_t next = (output_offset(&cache->out) + POPULATED_AT_ONCE / 2) & -POPULATED_AT_ONCE;
	if (next < cache->populated)
		return;
	madvise(cache->memory + next, POPULATED_AT_ONCE, MADV_POPULATE_WRITE);
	cache->populated = next + POPULATED_AT_ONCE;
}

uint64_t cache_trampoline(const struct cache *cache, enum trampoline trampoline)
{
	return cache->out.base + agent_image[trampoline];
}

bool cache_holds(const struct cache *cache, uint64_t address)
{
	return address - cache->out.base < output_offset(&cache->out);
}

GArray *cache_recoveries_around(struct cache *cache, uint32_t offset)
{
	// Not all code is emitted as part of a unit.
	recovery_store_add(&cache->recoveries, cache->out.recoveries);
	return recovery_store_unpack(&cache->recoveries, offset);
}

uint32_t cache_add_data(struct cache *cache, const void *data, size_t size)
{
	uint32_t offset = reserve(cache, size, 8);
	memcpy(cache->memory + offset, data, size);
	GPtrArray *constants = cache->out.code.wide_constants;
	for (size_t at = 0; constants && at + sizeof(uint64_t) <= size; at += sizeof(uint64_t))
		g_ptr_array_add(constants, cache->memory + offset + at);
	return offset;
}

// Returns the slot that holds this entry, or the empty one where it belongs.
static struct entry *slot_for(const struct cache *cache, uint32_t packed, uint64_t tagged_pc,
			      uint32_t region)
{
	unsigned log_length = packed % TABLE_ALIGNMENT;
	struct entry *table = entries(cache, packed);
	uint32_t i = entry_home(tagged_pc, log_length);
	uint32_t mask = (1U << log_length) - 1;
	for (uint32_t tried = 0; tried < mask && table[i].tagged_pc &&
				 (table[i].tagged_pc != tagged_pc || table[i].region != region);
	     tried++)
		i = (i + 1) & mask;
	return &table[i];
}

uint32_t cache_find_entry(const struct cache *cache, uint64_t tagged_pc, uint32_t region)
{
	return slot_for(cache, cache->entries, tagged_pc, region)->offset;
}

void cache_prefetch_entry(const struct cache *cache, uint64_t tagged_pc)
{
	__builtin_prefetch(
		&entries(cache, cache->entries)[entry_home(tagged_pc, log_entries(cache))], 1);
}

static void grow_entries(struct cache *cache)
{
	uint32_t larger = add_table(cache, log_entries(cache) + 1);
	const struct entry *old = entries(cache, cache->entries);
	for (uint32_t i = 0; i < 1U << log_entries(cache); i++) {
		if (old[i].tagged_pc)
			*slot_for(cache, larger, old[i].tagged_pc, old[i].region) = old[i];
	}
	publish_table(cache, larger);
}

void cache_add_entry(struct cache *cache, struct entry entry)
{
	if (cache->entry_count >= (5U << log_entries(cache)) / 8)
		grow_entries(cache);
	struct entry *slot = slot_for(cache, cache->entries, entry.tagged_pc, entry.region);
	cache->entry_count += !slot->tagged_pc;
	slot->region = entry.region;
	slot->is_return_site = entry.is_return_site;
	store_release(&slot->offset, entry.offset);
	store_release(&slot->tagged_pc, entry.tagged_pc);
}

const struct entry *cache_entry_table(const struct cache *cache, size_t *ret_length)
{
	*ret_length = (size_t)1 << log_entries(cache);
	return entries(cache, cache->entries);
}

uint64_t cache_code_size(const struct cache *cache)
{
	uint64_t slots = (UINT64_C(2) << log_entries(cache)) - (1 << FIRST_LOG_ENTRIES);
	return output_offset(&cache->out) - AGENT_CODE_SIZE - HEADER_SIZE -
	       slots * sizeof(struct entry);
}

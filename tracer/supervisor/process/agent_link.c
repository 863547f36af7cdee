// Maps the agent's parts into a process, grows them, and unmaps them again.
#include "tracer/supervisor/process/agent_link.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tracer/base/error.h"
#include "tracer/base/procfs.h"
#include "tracer/protocol/channel_file.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/inject.h"
#include "tracer/supervisor/process/listener.h"
#include "tracer/supervisor/process/regions.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/spare_caches.h"

// Above what Java's and the sanitizers' heaps claim, and below where the kernel loads programs.
#define LOWEST_BASE UINT64_C(0x280000000000)

enum { BASE_CHOICES = 1024, FIRST_CHANNEL_WINDOW = 4 << 20 };
enum { READ_WRITE = PROT_READ | PROT_WRITE };

static uint64_t choose_base(const struct space *space, const struct cache *spare)
{
	size_t count;
	const struct mapping *mappings = maps_mappings(space->maps, &count);
	uint64_t base = spare ? spare->out.base
			      : LOWEST_BASE + g_random_int_range(0, BASE_CHOICES) * (4 * GIB);
	for (size_t i = 0; i < count; i++) {
		if (mappings[i].end > base - AGENT_DATA_SIZE &&
		    mappings[i].start < base + 2 * ARENA_OFFSET)
			base = (mappings[i].end + 8 * GIB) & -(4 * GIB);
	}
	return base;
}

// The target could put any file of its choice under that number, and we may be root.
static int open_new_file(pid_t tid, const char *path)
{
	int handle = proc_open(tid, path, O_PATH), fd = -1;
	if (handle < 0)
		return -1;
	g_autofree char *own_path = g_strdup_printf("fd/%d", handle);
	struct stat file;
	errno = EBADF;
	if (fstat(handle, &file) == 0 && S_ISREG(file.st_mode) && !file.st_nlink && !file.st_size)
		fd = proc_open(getpid(), own_path, O_RDWR);
	close(handle);
	return fd;
}

static const char file_name[] = OWN_FILE_NAME;

// The file is made in the target, where we can open it whatever its user and namespaces. Returns
// our descriptor, or -1. The target's, if it is not negative, must be closed in either case.
static int make_file(struct injection *injection, long *ret_remote)
{
	struct space *space = injection->thread->space;
	uint64_t name = space->agent->base - sizeof(file_name);
	space_write(space, name, file_name, sizeof(file_name));
	*ret_remote = inject(injection, SYS_memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	errno = (int)-*ret_remote;
	g_autofree char *path = g_strdup_printf("fd/%ld", *ret_remote);
	return *ret_remote < 0 ? -1 : open_new_file(injection->thread->tid, path);
}

static void close_remote(struct injection *injection, long remote)
{
	int cause = errno;
	if (remote >= 0)
		inject(injection, SYS_close, remote);
	errno = cause;
}

static bool map_cache_file(struct injection *injection, long remote)
{
	const struct agent_link *link = injection->thread->space->agent;
	return inject_map(injection, link->base, link->cache_window, PROT_READ | PROT_EXEC,
			  MAP_PRIVATE, remote);
}

// The link may have a spare cache already.
static bool map_cache(struct injection *injection, struct agent_link *link)
{
	long remote;
	int fd = make_file(injection, &remote);
	bool mapped = fd >= 0 &&
		      (link->cache ? cache_move_to(link->cache, fd)
				   : (link->cache = cache_create(fd, link->base,
								 link->cache_window)) != NULL) &&
		      map_cache_file(injection, remote);
	close_remote(injection, remote);
	return mapped;
}

static bool map_channel_file(struct injection *injection, struct space *space)
{
	const struct agent_link *link = space->agent;
	long remote;
	int fd = make_file(injection, &remote);
	space->channel_file =
		fd >= 0 ? channel_file_create(fd, space->supervisor->options->depth) : NULL;
	bool mapped = space->channel_file &&
		      inject_map(injection, link->base + CHANNEL_FILE_OFFSET, link->channel_window,
				 READ_WRITE, MAP_SHARED, remote);
	close_remote(injection, remote);
	if (!mapped)
		g_clear_pointer(&space->channel_file, channel_file_unref);
	return mapped;
}

static bool map_agent(struct injection *injection, struct space *space)
{
	const struct supervisor *supervisor = space->supervisor;
	struct agent_link *link = space->agent;
	uint64_t data = link->base - AGENT_DATA_SIZE;
	if (!inject_map(injection, data, AGENT_DATA_SIZE, READ_WRITE, MAP_PRIVATE, -1))
		return false;
	inject(injection, SYS_madvise, data, HEAP_PAGE_SIZE, MADV_WIPEONFORK);
	if (!map_cache(injection, link) || !agent_add_area(injection) ||
	    !map_channel_file(injection, space))
		return false;
	space->channel_file->calls_come_fast = !link->counts_accesses;
	space->channel_file->header->is_contended = supervisor->contention.is_contended;
	link->mailboxes = listener_add(supervisor->listener, space->channel_file);
	return true;
}

static void start_generation(struct space *space, uint32_t first_cell)
{
	uint64_t seed = (uint64_t)g_random_int() << 32 | g_random_int();
	agent_set(space, generation, .seed = seed, .first_cell = first_cell);
	agent_set(space, memo_seed, seed);
	agent_set(space, threaded, false);
	agent_set(space, supervised, true);
}

static void configure(struct space *space)
{
	const struct tracing_options *options = space->supervisor->options;
	struct agent_link *link = space->agent;
	agent_set(space, settings, options->depth, options->min_size, link->counts_accesses,
		  options->watch_patterns->len == 0, link->checks_accesses);
	agent_set(space, threads_by_fs_address, AGENT_ADDRESS(link, threads_by_fs));
	agent_set(space, first_thread, AREA_ADDRESS(link, 0, registers));
	agent_set(space, thread_stride, THREAD_STRIDE);
	if (link->counts_accesses)
		agent_set(space, accessor_bytes, accessor_bytes_for(link->cache_window));
	start_generation(space, 0);
}

// A process with no descriptor to spare can have one more for as long as it is frozen. Returns the
// limit to restore.
static struct rlimit make_room_for_descriptors(pid_t pid)
{
	struct rlimit old = { 0 };
	if (prlimit(pid, RLIMIT_NOFILE, NULL, &old) == 0)
		prlimit(pid, RLIMIT_NOFILE, &(struct rlimit){ old.rlim_max, old.rlim_max }, NULL);
	return old;
}

static void restore_descriptor_limit(pid_t pid, struct rlimit limit)
{
	if (limit.rlim_max)
		prlimit(pid, RLIMIT_NOFILE, &limit, NULL);
}

bool agent_install(struct thread *thread, GError **error)
{
	struct space *space = thread->space;
	g_autofree char *key = spare_cache_key(thread);
	struct cache *spare = spare_cache_take(space->supervisor, key);
	uint64_t base = choose_base(space, spare);
	if (spare && spare->out.base != base)
		g_clear_pointer(&spare, cache_unref);
	space->agent = g_new(struct agent_link, 1);
	*space->agent = (struct agent_link){
		.cache = spare,
		.cache_key = g_ref_string_new(key),
		.base = base,
		.cache_window = spare ? spare->size : FIRST_CACHE_SIZE,
		.channel_window = FIRST_CHANNEL_WINDOW,
		.areas = g_ptr_array_new(),
		.regions = regions_create(NULL),
		.counts_accesses = space->supervisor->options->mode == MODE_WATCH,
		.checks_accesses = space->supervisor->options->mode == MODE_CHECK_ACCESSES,
	};
	struct rlimit descriptors = make_room_for_descriptors(space->pid);
	INJECTION(injection, thread);
	bool mapped =
		map_agent(&injection, space) || fail_errno(error, "the agent could not be mapped");
	injection_end(&injection);
	restore_descriptor_limit(space->pid, descriptors);
	if (mapped) {
		configure(space);
	} else {
		agent_remove(thread);
		g_clear_pointer(&space->agent->cache, cache_unref);
		agent_link_destroy(space);
	}
	return mapped;
}

void agent_inherit(struct space *child, const struct space *parent)
{
	struct agent_link *link = child->agent = g_memdup2(parent->agent, sizeof(*link));
	cache_ref(link->cache);
	g_ref_string_acquire(link->cache_key);
	link->retired_accessors = NULL;
	mailboxes_ref(link->mailboxes);
	link->regions = regions_create(parent->agent->regions);
	link->areas = g_ptr_array_new();
	g_ptr_array_set_size(link->areas, (int)parent->agent->areas->len);
}

void vacate_area(struct space *space, uint32_t area)
{
	space_poke(space, AREA_ADDRESS(space->agent, area, fs), uint64_t, NO_FS);
	space_poke(space, AREA_ADDRESS(space->agent, area, tid), uint32_t, 0);
	space->agent->areas->pdata[area] = NULL;
}

bool agent_add_area(struct injection *injection)
{
	struct space *space = injection->thread->space;
	struct agent_link *link = space->agent;
	uint32_t area = link->areas->len;
	if (area == MAX_THREADS ||
	    !agent_map(injection, gs_base_of(link->base, area) + SHADOW_DIRECTORY,
		       -SHADOW_DIRECTORY))
		return false;
	g_ptr_array_add(link->areas, NULL);
	vacate_area(space, area);
	return agent_set(space, threads_end, AREA_ADDRESS(link, area + 1, registers));
}

void agent_adopt(struct space *child)
{
	struct agent_link *link = child->agent;
	// Another thread of the parent may have widened its window on the channel file since the
	// fork, or added areas. A window is doubled only when the file reaches into its second
	// half.
	while (link->channel_window > FIRST_CHANNEL_WINDOW &&
	       !space_read(child, link->base + CHANNEL_FILE_OFFSET + link->channel_window / 2,
			   &(char){ 0 }, 1))
		link->channel_window /= 2;
	uint64_t end = space_peek(child, AGENT_ADDRESS(link, threads_end));
	while (link->areas->len && AREA_ADDRESS(link, link->areas->len - 1, registers) >= end)
		g_ptr_array_set_size(link->areas, (int)link->areas->len - 1);
	for (uint32_t area = 0; area < link->areas->len; area++)
		vacate_area(child, area);
	regions_publish_valid(child);
	if (link->checks_accesses)
		agent_set(child, checks.forks, ++link->forks);
	start_generation(child, space_peek(child, AGENT_ADDRESS(link, cell_count)));
}

void agent_link_destroy(struct space *space)
{
	struct agent_link *link = g_steal_pointer(&space->agent);
	if (!link)
		return;
	regions_destroy(link->regions);
	if (link->cache)
		spare_cache_offer(space->supervisor, link->cache_key, link->cache);
	g_ref_string_release(link->cache_key);
	g_clear_pointer(&link->retired_accessors, g_hash_table_unref);
	g_clear_pointer(&link->mailboxes, mailboxes_unref);
	g_ptr_array_unref(link->areas);
	g_free(link);
}

static bool holds_known_address(const struct agent_link *link, const struct mapping *mapping)
{
	const uint64_t offsets[] = { -AGENT_DATA_SIZE, CHANNEL_FILE_OFFSET, CELLS_OFFSET,
				     ARENA_OFFSET };
	for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++) {
		if (mapping->start == link->base + offsets[i])
			return true;
	}
	uint64_t area = (mapping->start - link->base - THREADS_OFFSET) / THREAD_STRIDE;
	return area < link->areas->len && mapping->start < gs_base_of(link->base, area) &&
	       mapping->end >= gs_base_of(link->base, area);
}

// Each of our parts grows outwards from a known address, without gaps.
GArray *agent_spans(const struct space *space)
{
	GArray *spans = g_array_new(false, false, sizeof(struct range));
	size_t count;
	const struct mapping *mappings = maps_mappings(space->maps, &count);
	for (size_t first = 0, last = 0; space->agent && first < count; first = ++last) {
		bool ours = holds_known_address(space->agent, &mappings[first]);
		while (last + 1 < count && mappings[last + 1].start == mappings[last].end)
			ours |= holds_known_address(space->agent, &mappings[++last]);
		if (ours)
			g_array_append_vals(
				spans, &(struct range){ mappings[first].start, mappings[last].end },
				1);
	}
	return spans;
}

static bool gap_is_empty(const struct space *space, uint64_t start, uint64_t end)
{
	size_t count;
	const struct mapping *mappings = maps_mappings(space->maps, &count);
	for (size_t i = 0; i < count; i++) {
		if (mappings[i].start >= start)
			return mappings[i].start >= end;
	}
	return true;
}

void agent_remove(struct thread *thread)
{
	struct space *space = thread->space;
	maps_refresh(space->maps, thread->tid, space->memory_fd, NULL);
	g_autoptr(GArray) spans = agent_spans(space);
	const struct range *span = (const struct range *)(void *)spans->data;
	INJECTION(injection, thread);
	for (size_t first = 0, last = 0; first < spans->len; first = ++last) {
		while (last + 1 < spans->len &&
		       gap_is_empty(space, span[last].end, span[last + 1].start))
			last++;
		inject(&injection, SYS_munmap, span[first].start,
		       span[last].end - span[first].start);
	}
}

bool agent_map(struct injection *injection, uint64_t start, uint64_t size)
{
	struct agent_link *link = injection->thread->space->agent;
	// A child may have been forked after one of these was made, but before its agent knew.
	for (size_t i = 0; i < G_N_ELEMENTS(link->latest_mappings); i++) {
		uint64_t from = MAX(start, link->latest_mappings[i].start),
			 to = MIN(start + size, link->latest_mappings[i].end);
		if (from < to)
			inject(injection, SYS_munmap, from, to - from);
	}
	if (!inject_map(injection, start, size, READ_WRITE, MAP_PRIVATE, -1))
		return false;
	link->latest_mappings[link->mapping_count++ % G_N_ELEMENTS(link->latest_mappings)] =
		(struct range){ start, start + size };
	return true;
}

// A fresh cache is filled again with all that is live, so that must be the smaller part. With
// --layout the counters of fields name their accessors, whose numbers a renewal would give away.
static bool is_worth_renewing(struct space *space)
{
	const struct agent_link *link = space->agent;
	const struct cache *cache = link->cache;
	if (!space->engine->copies_all_code || space->supervisor->options->counts_fields ||
	    link->unrenewable_size == cache->size)
		return false;
	return cache->size >= MAX_CACHE_SIZE || cache->region_count >= MAX_REGIONS / 2 ||
	       2 * regions_live_code(space) < cache_code_size(cache);
}

// Every process that shares the cache may reach new code through a link, so all must map it.
static void ask_all_to_map(struct supervisor *supervisor, struct cache *cache)
{
	cache->size_mapped_by_all = cache->size;
	FOR_EACH_SPACE (space, supervisor) {
		const struct agent_link *link = space->agent;
		if (link && link->cache == cache && link->cache_window < cache->size &&
		    !space->held_at_exit) {
			space_request(space, JOB_GROW_CACHE);
			cache->size_mapped_by_all =
				MIN(cache->size_mapped_by_all, link->cache_window);
		}
	}
}

// Both jobs are asked for early, so that a process seldom has to wait for one.
bool agent_make_room(struct space *space)
{
	struct cache *cache = space->agent->cache;
	if (!cache_has_room(cache, cache->size / 8 * 7) && !(space->jobs & JOB_RENEW_CACHE)) {
		if (is_worth_renewing(space))
			space_request(space, JOB_RENEW_CACHE);
		else
			cache_grow(cache);
	}
	if (!cache_has_room(cache, cache->size) && !cache_grow(cache)) {
		space_give_up(space, "its code outgrew the tracer's code cache");
		return false;
	}
	if (cache->size_mapped_by_all < cache->size)
		ask_all_to_map(space->supervisor, cache);
	return cache_has_room(cache, cache->size_mapped_by_all);
}

bool agent_widen_cache(struct thread *thread)
{
	struct space *space = thread->space;
	struct agent_link *link = space->agent;
	INJECTION(injection, thread);
	return inject_widen(&injection, link->base, &link->cache_window, link->cache->size) &&
	       (!link->counts_accesses ||
		agent_set(space, accessor_bytes, accessor_bytes_for(link->cache_window)));
}

struct cache *agent_replace_cache(struct thread *thread)
{
	struct space *space = thread->space;
	struct agent_link *link = space->agent;
	INJECTION(injection, thread);
	if (!injection_allow_any_call(&injection, false))
		return NULL;
	struct rlimit descriptors = make_room_for_descriptors(space->pid);
	long remote;
	int fd = make_file(&injection, &remote);
	restore_descriptor_limit(space->pid, descriptors);
	struct cache *fresh = fd >= 0 ? cache_create(fd, link->base, link->cache_window) : NULL;
	// Frozen threads have their own registers, and need nothing of the agent's code.
	if (fresh && (inject(&injection, SYS_munmap, link->base, link->cache_window) != 0 ||
		      !map_cache_file(&injection, remote))) {
		g_clear_pointer(&fresh, cache_unref);
		if (!injection.lost)
			space_give_up(space, "its code cache could not be mapped again");
	}
	close_remote(&injection, remote);
	struct cache *old = link->cache;
	link->cache = fresh ?: old;
	return fresh ? old : NULL;
}

void agent_forget(struct agent_link *link, uint64_t start, uint64_t end)
{
	link->forget.start = link->forget.end ? MIN(link->forget.start, start) : start;
	link->forget.end = MAX(link->forget.end, end);
}

// Decides which caches are worth keeping, and drops the oldest when they take too much memory.
#include "tracer/supervisor/process/spare_caches.h"

#include "tracer/base/procfs.h"
#include "tracer/supervisor/process/thread.h"
#include "tracer/supervisor/translate/reuse.h"

enum { MAX_SPARES = 32, MAX_SPARE_BYTES = 128 << 20 };
// The code of a process's patches is its own, and stays behind as dead weight.
enum { HARMLESS_BYTES = 256 << 10 };

// A process may have got at its cache's file before that was sealed, so its code must never reach
// one that may do more.
char *spare_cache_key(struct thread *thread)
{
	static const char *const privileges[] = { "Uid",    "Gid",	  "Groups",
						  "CapPrm", "NoNewPrivs", "Seccomp_filters" };
	static const char *const links[] = { "exe", "ns/mnt", "ns/user" };
	GString *key = g_string_new(NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(privileges); i++) {
		const char *line = status_line(thread_status(thread), privileges[i]) ?: "";
		g_string_append_printf(key, "%.*s;", (int)strcspn(line, "\n"), line);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(links); i++) {
		g_autofree char *path = g_strdup_printf("/proc/%d/%s", thread->tid, links[i]);
		g_autofree char *target = g_file_read_link(path, NULL);
		g_string_append_printf(key, "%s;", target ?: "");
	}
	return g_string_free(key, false);
}

static struct cache *remove_spare(GArray *spares, guint index)
{
	struct spare_cache spare = g_array_index(spares, struct spare_cache, index);
	g_array_remove_index(spares, index);
	g_free(spare.key);
	return spare.cache;
}

static uint64_t total_size(const GArray *spares)
{
	uint64_t size = 0;
	FOR_EACH_ELEMENT (const struct spare_cache, spare, spares) {
		size += output_offset(&spare->cache->out);
	}
	return size;
}

// The next process copies all of it, so most of it must be of use.
void spare_cache_offer(struct supervisor *supervisor, const char *key, struct cache *cache)
{
	uint64_t reusable = cache->references > 1 ? 0 : reuse_retire(cache);
	if (!reusable || cache_code_size(cache) > 2 * reusable + HARMLESS_BYTES) {
		cache_unref(cache);
		return;
	}
	GArray *spares = supervisor->spare_caches;
	g_array_append_vals(spares, &(struct spare_cache){ g_strdup(key), cache }, 1);
	while (spares->len > MAX_SPARES || total_size(spares) > MAX_SPARE_BYTES)
		cache_unref(remove_spare(spares, 0));
}

struct cache *spare_cache_take(struct supervisor *supervisor, const char *key)
{
	GArray *spares = supervisor->spare_caches;
	for (guint i = spares->len; i--;) {
		if (g_str_equal(g_array_index(spares, struct spare_cache, i).key, key))
			return remove_spare(spares, i);
	}
	return NULL;
}

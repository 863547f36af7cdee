// Works out which of a process's mappings are loaded modules.
#include "unwind/maps.h"

#include <sys/mman.h>

#include "unwind/link_map.h"
#include "unwind/mapping_table.h"
#include "unwind/module_cache.h"
#include "unwind/module_private.h"

enum { PAGE_BYTES = 4096 };

struct mapped_image {
	struct image image;
	dev_t device;
	uint64_t inode;
};

struct maps {
	struct module_cache *cache;
	struct mapping_table table;
	GPtrArray *images; // These are struct mapped_image, in order of address.
	struct link_map_cursor loader;
};

static struct maps *maps_new(struct module_cache *cache, const struct mapping_table *model)
{
	struct maps *maps = g_new0(struct maps, 1);

	maps->cache = cache;
	mapping_table_init(&maps->table, model);
	maps->images = g_ptr_array_new_with_free_func(g_free);
	return maps;
}

struct maps *maps_create(struct module_cache *cache)
{
	return maps_new(cache, NULL);
}

struct maps *maps_copy(const struct maps *maps)
{
	struct maps *copy = maps_new(maps->cache, &maps->table);

	for (size_t i = 0; i < maps->images->len; i++)
		g_ptr_array_add(copy->images,
				g_memdup2(maps->images->pdata[i], sizeof(struct mapped_image)));
	return copy;
}

void maps_destroy(struct maps *maps)
{
	if (!maps)
		return;
	g_ptr_array_unref(maps->images);
	mapping_table_deinit(&maps->table);
	g_free(maps);
}

const struct mapping *maps_mappings(const struct maps *maps, size_t *ret_count)
{
	*ret_count = maps->table.mappings->len;
	return (const struct mapping *)maps->table.mappings->data;
}

const struct mapping *maps_mappings_within(const struct maps *maps, uint64_t start, uint64_t end,
					   size_t *ret_count)
{
	size_t total;
	const struct mapping *mappings = maps_mappings(maps, &total);
	size_t first = mapping_table_seek(&maps->table, start);

	for (*ret_count = 0;
	     first + *ret_count < total && mappings[first + *ret_count].start < end;)
		++*ret_count;
	return *ret_count ? &mappings[first] : NULL;
}

const struct image *const *maps_images(const struct maps *maps, size_t *ret_count)
{
	*ret_count = maps->images->len;
	return (const struct image *const *)maps->images->pdata;
}

const struct mapping *maps_mapping_at(const struct maps *maps, uint64_t address)
{
	size_t count;

	return maps_mappings_within(maps, address, address + 1, &count);
}

bool maps_allow(const struct maps *maps, uint64_t address, int protection)
{
	const struct mapping *mapping = maps_mapping_at(maps, address);
	return mapping && mapping->protection & protection;
}

static const struct image *image_in(const struct maps *maps, size_t index)
{
	return index < maps->images->len ? maps->images->pdata[index] : NULL;
}

// Returns the index of the first image that ends above `address`, or the number of images.
static size_t seek_image(const struct maps *maps, uint64_t address)
{
	size_t low = 0;

	for (size_t high = maps->images->len; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (((const struct image *)maps->images->pdata[middle])->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct image *maps_image_at(const struct maps *maps, uint64_t address)
{
	const struct image *image = image_in(maps, seek_image(maps, address));

	return image && image->start <= address ? image : NULL;
}

bool mapping_is_vdso(const struct mapping *mapping)
{
	return g_str_equal(mapping->name, "[vdso]");
}

static bool is_loadable(const Elf64_Phdr *segment)
{
	return segment->p_type == PT_LOAD && segment->p_filesz > 0;
}

// Returns whether `mapping` holds the start of `segment`, at the address where `loaded` has it.
static bool holds_segment(const struct mapping *mapping, const struct mapped_image *loaded,
			  const Elf64_Phdr *segment)
{
	uint64_t address = loaded->image.bias + segment->p_vaddr;

	return mapping && mapping->inode == loaded->inode && mapping->device == loaded->device &&
	       (mapping->inode != 0 || mapping_is_vdso(mapping)) &&
	       mapping->file_offset + (address - mapping->start) == segment->p_offset;
}

// One segment is enough: programs move their code to huge pages, or change its protection.
static bool is_still_loaded(const struct maps *maps, const struct mapped_image *loaded)
{
	const struct elf_file *file = loaded->image.module->file;

	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (is_loadable(segment) &&
		    holds_segment(maps_mapping_at(maps, loaded->image.bias + segment->p_vaddr),
				  loaded, segment))
			return true;
	}
	return false;
}

// Sets the image's range. Returns false unless the file is laid out as a loader leaves it, which a
// file that is mapped as data is not.
static bool place_segments(const struct maps *maps, const struct mapping *code,
			   struct mapped_image *loaded)
{
	struct image *image = &loaded->image;
	const struct elf_file *file = image->module->file;

	image->start = UINT64_MAX;
	image->end = 0;
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];
		uint64_t address = image->bias + segment->p_vaddr;

		if (segment->p_type != PT_LOAD)
			continue;
		image->start = MIN(image->start, address & -(uint64_t)PAGE_BYTES);
		image->end = MAX(image->end, (address + segment->p_memsz + PAGE_BYTES - 1) &
						     -(uint64_t)PAGE_BYTES);
		if (!is_loadable(segment))
			continue;

		const struct mapping *mapping = maps_mapping_at(maps, address);

		if (!mapping || (mapping->inode != 0 && !holds_segment(mapping, loaded, segment)))
			return false;
		if (mapping == code && (segment->p_flags & PF_W) &&
		    !(code->protection & PROT_WRITE))
			return false;
	}
	return image->start <= code->start && code->start < image->end;
}

// lld lets segments share a page of the file, so the offset alone does not tell which one it is.
static bool find_bias(const struct maps *maps, const struct mapping *code,
		      struct mapped_image *loaded)
{
	const struct elf_file *file = loaded->image.module->file;

	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (!is_loadable(segment) || !(segment->p_flags & PF_X))
			continue;
		loaded->image.bias =
			code->start - code->file_offset + segment->p_offset - segment->p_vaddr;
		if (place_segments(maps, code, loaded))
			return true;
	}
	return false;
}

static bool is_start_of_same_file(const struct mapping *mapping, const struct mapping *other)
{
	return mapping->inode == other->inode && mapping->file_offset == 0;
}

static const struct mapping *find_header(const struct maps *maps, const struct mapping *code)
{
	size_t count;
	const struct mapping *mappings = maps_mappings(maps, &count);

	// With lld the code may begin in the file's first page, which is then mapped twice.
	if (code > mappings && !mapping_is_vdso(code) && code[-1].protection == PROT_READ &&
	    is_start_of_same_file(&code[-1], code))
		return &code[-1];
	for (size_t i = code - mappings + 1; i-- > 0;) {
		if (is_start_of_same_file(&mappings[i], code))
			return &mappings[i];
	}
	return NULL;
}

static void remove_unloaded(struct maps *maps, uint64_t start, uint64_t end,
			    const struct maps_observer *observer)
{
	size_t first = seek_image(maps, start);

	for (size_t i = MIN(seek_image(maps, end) + 1, maps->images->len); i-- > first;) {
		if (is_still_loaded(maps, maps->images->pdata[i]))
			continue;

		g_autofree struct mapped_image *gone = g_ptr_array_steal_index(maps->images, i);

		if (observer && observer->unloaded)
			observer->unloaded(&gone->image, observer->context);
	}
}

// Returns NULL if the image would overlap another.
static struct image *insert_image(struct maps *maps, const struct mapped_image *loaded)
{
	size_t index = seek_image(maps, loaded->image.start);
	const struct image *next = image_in(maps, index);

	if (next && next->start < loaded->image.end)
		return NULL;
	g_ptr_array_insert(maps->images, (int)index, g_memdup2(loaded, sizeof(*loaded)));
	return maps->images->pdata[index];
}

bool maps_may_lack_image(const struct maps *maps, const struct mapping *code)
{
	return (code->protection & PROT_EXEC) && !code->shared &&
	       (code->inode != 0 || mapping_is_vdso(code)) &&
	       !g_str_has_prefix(code->name, "/memfd:" OWN_FILE_NAME " ") &&
	       !maps_image_at(maps, code->start);
}

static struct image *add_image(struct maps *maps, const struct module_source *source,
			       const struct mapping *code)
{
	if (!maps_may_lack_image(maps, code))
		return NULL;

	struct mapped_image loaded = {
		.image.module =
			module_cache_get(maps->cache, source, code, find_header(maps, code)),
		.device = code->device,
		.inode = code->inode,
	};

	if (!loaded.image.module || !find_bias(maps, code, &loaded))
		return NULL;
	return insert_image(maps, &loaded);
}

// Brings the images from `start` to `end` into line with the mappings.
static void update_images(struct maps *maps, struct module_source source, uint64_t start,
			  uint64_t end, const struct maps_observer *observer)
{
	g_autoptr(GPtrArray) added = g_ptr_array_new();
	size_t count;

	remove_unloaded(maps, start, end, observer);

	const struct mapping *mappings = maps_mappings_within(maps, start, end, &count);

	for (size_t i = 0; i < count; i++) {
		struct image *image = add_image(maps, &source, &mappings[i]);

		if (image)
			g_ptr_array_add(added, image);
	}
	// The observer is told only now, so that it sees all the changes.
	for (size_t i = 0; i < added->len && observer && observer->loaded; i++)
		observer->loaded(added->pdata[i], observer->context);
}

bool maps_refresh(struct maps *maps, pid_t tid, int memory_fd, const struct maps_observer *observer)
{
	enum table_reading reading = mapping_table_read_all(&maps->table, tid);

	if (reading == TABLE_CHANGED)
		update_images(maps, (struct module_source){ tid, memory_fd }, 0, UINT64_MAX,
			      observer);
	return reading != TABLE_UNREADABLE;
}

bool maps_refresh_part(struct maps *maps, pid_t tid, int memory_fd, uint64_t *start, uint64_t *end,
		       const struct maps_observer *observer)
{
	// Whether an image is still loaded depends on all of its segments.
	const struct image *first = maps_image_at(maps, *start);
	const struct image *last = maps_image_at(maps, *end - 1);

	*start = first ? first->start : *start;
	*end = last ? last->end : *end;
	if (!mapping_table_read_around(&maps->table, tid, start, end))
		return false;
	update_images(maps, (struct module_source){ tid, memory_fd }, *start, *end, observer);
	return true;
}

bool maps_assume(struct maps *maps, uint64_t start, uint64_t end, int protection)
{
	return !maps_image_at(maps, start) &&
	       mapping_table_assume(&maps->table, start, end, protection);
}

bool maps_follow_loader(struct maps *maps, pid_t tid, int memory_fd,
			const struct maps_observer *observer)
{
	g_autoptr(GArray) added = link_map_news(&maps->loader, maps, memory_fd);

	for (size_t i = 0; added && i < added->len; i++) {
		uint64_t address = g_array_index(added, uint64_t, i);
		uint64_t start = address, end = address + 1;

		if (!maps_refresh_part(maps, tid, memory_fd, &start, &end, observer) ||
		    !maps_image_at(maps, address))
			return false;
	}
	return added != NULL;
}

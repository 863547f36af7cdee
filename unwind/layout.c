// Works out which of a process's mappings are loaded modules.
#include "unwind/layout.h"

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

struct layout {
	struct module_cache *cache;
	struct mapping_table table;
	GPtrArray *images; // These are struct mapped_image, in order of address.
	struct link_map_cursor loader;
};

static struct layout *layout_new(struct module_cache *cache, const struct mapping_table *model)
{
	struct layout *layout = g_new0(struct layout, 1);

	layout->cache = cache;
	mapping_table_init(&layout->table, model);
	layout->images = g_ptr_array_new_with_free_func(g_free);
	return layout;
}

struct layout *layout_create(struct module_cache *cache)
{
	return layout_new(cache, NULL);
}

struct layout *layout_copy(const struct layout *layout)
{
	struct layout *copy = layout_new(layout->cache, &layout->table);

	for (size_t i = 0; i < layout->images->len; i++)
		g_ptr_array_add(copy->images,
				g_memdup2(layout->images->pdata[i], sizeof(struct mapped_image)));
	return copy;
}

void layout_destroy(struct layout *layout)
{
	if (!layout)
		return;
	g_ptr_array_unref(layout->images);
	mapping_table_deinit(&layout->table);
	g_free(layout);
}

const struct mapping *layout_mappings(const struct layout *layout, size_t *ret_count)
{
	*ret_count = layout->table.mappings->len;
	return (const struct mapping *)layout->table.mappings->data;
}

const struct mapping *layout_mappings_within(const struct layout *layout, uint64_t start,
					     uint64_t end, size_t *ret_count)
{
	size_t total;
	const struct mapping *mappings = layout_mappings(layout, &total);
	size_t first = mapping_table_seek(&layout->table, start);

	for (*ret_count = 0;
	     first + *ret_count < total && mappings[first + *ret_count].start < end;)
		++*ret_count;
	return *ret_count ? &mappings[first] : NULL;
}

const struct image *const *layout_images(const struct layout *layout, size_t *ret_count)
{
	*ret_count = layout->images->len;
	return (const struct image *const *)layout->images->pdata;
}

const struct mapping *layout_mapping_at(const struct layout *layout, uint64_t address)
{
	size_t count;

	return layout_mappings_within(layout, address, address + 1, &count);
}

static const struct image *image_in(const struct layout *layout, size_t index)
{
	return index < layout->images->len ? layout->images->pdata[index] : NULL;
}

// Returns the index of the first image that ends above `address`, or the number of images.
static size_t seek_image(const struct layout *layout, uint64_t address)
{
	size_t low = 0;

	for (size_t high = layout->images->len; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (((const struct image *)layout->images->pdata[middle])->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct image *layout_image_at(const struct layout *layout, uint64_t address)
{
	const struct image *image = image_in(layout, seek_image(layout, address));

	return image && image->start <= address ? image : NULL;
}

static bool is_vdso(const struct mapping *mapping)
{
	return g_str_equal(mapping->name, "[vdso]");
}

static bool is_loadable(const Elf64_Phdr *segment)
{
	return segment->p_type == PT_LOAD && segment->p_filesz > 0;
}

// Returns whether `mapping` holds the start of `segment`, at the address where `loaded` has it.
static bool maps_segment(const struct mapping *mapping, const struct mapped_image *loaded,
			 const Elf64_Phdr *segment)
{
	uint64_t address = loaded->image.bias + segment->p_vaddr;

	return mapping && mapping->inode == loaded->inode && mapping->device == loaded->device &&
	       (mapping->inode != 0 || is_vdso(mapping)) &&
	       mapping->file_offset + (address - mapping->start) == segment->p_offset;
}

// One segment is enough: programs move their code to huge pages, or change its protection.
static bool is_still_loaded(const struct layout *layout, const struct mapped_image *loaded)
{
	const struct elf_file *file = loaded->image.module->file;

	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (is_loadable(segment) &&
		    maps_segment(layout_mapping_at(layout, loaded->image.bias + segment->p_vaddr),
				 loaded, segment))
			return true;
	}
	return false;
}

// Sets the image's range. Returns false unless the file is laid out as a loader leaves it, which a
// file that is mapped as data is not.
static bool place_segments(const struct layout *layout, const struct mapping *code,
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

		const struct mapping *mapping = layout_mapping_at(layout, address);

		if (!mapping || (mapping->inode != 0 && !maps_segment(mapping, loaded, segment)))
			return false;
		if (mapping == code && (segment->p_flags & PF_W) &&
		    !(code->protection & PROT_WRITE))
			return false;
	}
	return image->start <= code->start && code->start < image->end;
}

// lld lets segments share a page of the file, so the offset alone does not tell which one it is.
static bool find_bias(const struct layout *layout, const struct mapping *code,
		      struct mapped_image *loaded)
{
	const struct elf_file *file = loaded->image.module->file;

	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (!is_loadable(segment) || !(segment->p_flags & PF_X))
			continue;
		loaded->image.bias =
			code->start - code->file_offset + segment->p_offset - segment->p_vaddr;
		if (place_segments(layout, code, loaded))
			return true;
	}
	return false;
}

static bool maps_start_of_same_file(const struct mapping *mapping, const struct mapping *other)
{
	return mapping->inode == other->inode && mapping->file_offset == 0;
}

static const struct mapping *find_header(const struct layout *layout, const struct mapping *code)
{
	size_t count;
	const struct mapping *mappings = layout_mappings(layout, &count);

	// With lld the code may begin in the file's first page, which is then mapped twice.
	if (code > mappings && !is_vdso(code) && code[-1].protection == PROT_READ &&
	    maps_start_of_same_file(&code[-1], code))
		return &code[-1];
	for (size_t i = code - mappings + 1; i-- > 0;) {
		if (maps_start_of_same_file(&mappings[i], code))
			return &mappings[i];
	}
	return NULL;
}

static void remove_unloaded(struct layout *layout, uint64_t start, uint64_t end,
			    const struct layout_observer *observer)
{
	size_t first = seek_image(layout, start);

	for (size_t i = MIN(seek_image(layout, end) + 1, layout->images->len); i-- > first;) {
		if (is_still_loaded(layout, layout->images->pdata[i]))
			continue;

		g_autofree struct mapped_image *gone = g_ptr_array_steal_index(layout->images, i);

		if (observer && observer->unloaded)
			observer->unloaded(&gone->image, observer->context);
	}
}

// Returns NULL if the image would overlap another.
static struct image *insert_image(struct layout *layout, const struct mapped_image *loaded)
{
	size_t index = seek_image(layout, loaded->image.start);
	const struct image *next = image_in(layout, index);

	if (next && next->start < loaded->image.end)
		return NULL;
	g_ptr_array_insert(layout->images, (int)index, g_memdup2(loaded, sizeof(*loaded)));
	return layout->images->pdata[index];
}

bool layout_may_lack_image(const struct layout *layout, const struct mapping *code)
{
	return (code->protection & PROT_EXEC) && !code->shared &&
	       (code->inode != 0 || is_vdso(code)) && !layout_image_at(layout, code->start);
}

static struct image *add_image(struct layout *layout, const struct module_source *source,
			       const struct mapping *code)
{
	if (!layout_may_lack_image(layout, code))
		return NULL;

	struct mapped_image loaded = {
		.image.module =
			module_cache_get(layout->cache, source, code, find_header(layout, code)),
		.device = code->device,
		.inode = code->inode,
	};

	if (!loaded.image.module || !find_bias(layout, code, &loaded))
		return NULL;
	return insert_image(layout, &loaded);
}

// Brings the images from `start` to `end` into line with the mappings.
static void update_images(struct layout *layout, struct module_source source, uint64_t start,
			  uint64_t end, const struct layout_observer *observer)
{
	g_autoptr(GPtrArray) added = g_ptr_array_new();
	size_t count;

	remove_unloaded(layout, start, end, observer);

	const struct mapping *mappings = layout_mappings_within(layout, start, end, &count);

	for (size_t i = 0; i < count; i++) {
		struct image *image = add_image(layout, &source, &mappings[i]);

		if (image)
			g_ptr_array_add(added, image);
	}
	// The observer is told only now, so that it sees the whole layout.
	for (size_t i = 0; i < added->len && observer && observer->loaded; i++)
		observer->loaded(added->pdata[i], observer->context);
}

bool layout_refresh(struct layout *layout, pid_t tid, int memory_fd,
		    const struct layout_observer *observer)
{
	enum table_reading reading = mapping_table_read_all(&layout->table, tid);

	if (reading == TABLE_CHANGED)
		update_images(layout, (struct module_source){ tid, memory_fd }, 0, UINT64_MAX,
			      observer);
	return reading != TABLE_UNREADABLE;
}

bool layout_refresh_part(struct layout *layout, pid_t tid, int memory_fd, uint64_t *start,
			 uint64_t *end, const struct layout_observer *observer)
{
	// Returns whether an image is still loaded depends on all of its segments.
	const struct image *first = layout_image_at(layout, *start);
	const struct image *last = layout_image_at(layout, *end - 1);

	*start = first ? first->start : *start;
	*end = last ? last->end : *end;
	if (!mapping_table_read_around(&layout->table, tid, start, end))
		return false;
	update_images(layout, (struct module_source){ tid, memory_fd }, *start, *end, observer);
	return true;
}

bool layout_follow_loader(struct layout *layout, pid_t tid, int memory_fd,
			  const struct layout_observer *observer)
{
	g_autoptr(GArray) added = link_map_news(&layout->loader, layout, memory_fd);

	for (size_t i = 0; added && i < added->len; i++) {
		uint64_t address = g_array_index(added, uint64_t, i);
		uint64_t start = address, end = address + 1;

		if (!layout_refresh_part(layout, tid, memory_fd, &start, &end, observer) ||
		    !layout_image_at(layout, address))
			return false;
	}
	return added != NULL;
}

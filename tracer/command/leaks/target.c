// Works out which modules the process has loaded, and looks up what they publish.
#include "tracer/command/leaks/target.h"

#include "tracer/allocators/libraries.h"
#include "tracer/base/bisect.h"
#include "tracer/base/order.h"

static bool defines_malloc(const struct target *target, uint32_t module)
{
	const GArray *hooked = target->heap->hooked;
	for (guint i = 0; i < hooked->len; i++) {
		const struct allocator_info *allocator =
			catalog_allocator(target->catalog, g_array_index(hooked, uint32_t, i));
		if (allocator->module == module && allocator->family == FAMILY_MALLOC)
			return true;
	}
	return false;
}

// A static program may have glibc's allocator beside the one that it uses.
static void note_landmark(const struct symbol *symbol, void *context)
{
	struct loaded_image *image = context;
	const struct known_symbol *known = known_symbol(symbol->name);
	if (known && known->is_landmark &&
	    (!image->allocator || image->allocator == &glibc_description))
		image->allocator = known->allocator;
}

static void identify_allocator(struct loaded_image *image)
{
	image->allocator = is_glibc_library(image->name) ? &glibc_description
							 : allocator_of_library(image->name);
	if (!image->allocator && image->file)
		module_each_function(image->file, false, note_landmark, image);
}

// The model's list of images also has those that were unloaded.
static void add_image_if_loaded(struct target *target, const struct image_info *info)
{
	const struct module_info *module = catalog_module(target->catalog, info->module);
	const struct mapping *first = snapshot_mapping_at(target->snapshot, info->start);
	if (!first || !g_str_has_prefix(first->name, module->path))
		return;
	const char *name = catalog_module_name(target->catalog, info->module);
	struct loaded_image image = { .span = { info->start, info->end },
				      .bias = info->bias,
				      .file = module->file,
				      .name = name,
				      .is_system = is_system_library(name),
				      .defines_malloc = defines_malloc(target, info->module) };
	if (image.defines_malloc)
		identify_allocator(&image);
	g_array_append_val(target->images, image);
}

static int by_address(const void *left, const void *right)
{
	return ORDER(((const struct loaded_image *)left)->span.start,
		     ((const struct loaded_image *)right)->span.start);
}

// Whatever else defines malloc takes the place of glibc's.
static const struct allocator_description *allocator_in_use(const struct target *target)
{
	const struct allocator_description *found = NULL;
	FOR_EACH_IMAGE (image, target) {
		if (image->defines_malloc && image->allocator != &glibc_description)
			return image->allocator;
		found = found ?: image->allocator;
	}
	return found;
}

void target_init(struct target *target, const struct heap *heap, const struct snapshot *snapshot)
{
	*target =
		(struct target){ heap, model_catalog(heap->model), snapshot, scanner_new(snapshot),
				 .images = g_array_new(FALSE, FALSE, sizeof(struct loaded_image)) };
	for (guint i = 0; i < heap->images->len; i++)
		add_image_if_loaded(target, &g_array_index(heap->images, struct image_info, i));
	g_array_sort(target->images, by_address);
	target->allocator = allocator_in_use(target);
	FOR_EACH_IMAGE (image, target) {
		target->has_glibc |= image->allocator == &glibc_description;
	}
}

void target_clear(struct target *target)
{
	scanner_free(target->scanner);
	g_array_unref(target->images);
}

const struct loaded_image *target_image_at(const struct target *target, uint64_t address)
{
	if (!target->images->len)
		return NULL;
	const struct loaded_image *image = &g_array_index(
		target->images, struct loaded_image,
		LAST_UP_TO(target->images, struct loaded_image, span.start, address));
	return address >= image->span.start && address < image->span.end ? image : NULL;
}

struct variable_search {
	const char *name;
	uint64_t offset;
};

static void match_variable(const struct symbol *symbol, void *context)
{
	struct variable_search *search = context;
	if (g_str_equal(symbol->name, search->name))
		search->offset = symbol->offset;
}

static uint64_t find_variable(const struct target *target, const char *name, bool in_runtime)
{
	FOR_EACH_IMAGE (image, target) {
		struct variable_search search = { name, 0 };
		if (image->file && (!in_runtime || image->is_system || image->defines_malloc))
			module_each_variable(image->file, false, match_variable, &search);
		if (search.offset)
			return image->bias + search.offset;
	}
	return 0;
}

uint64_t target_runtime_variable(const struct target *target, const char *name)
{
	return find_variable(target, name, true);
}

uint64_t target_exported_variable(const struct target *target, const char *name)
{
	return find_variable(target, name, false);
}

bool target_published_offset(const struct target *target, const char *name, uint64_t *ret)
{
	struct {
		uint32_t bits, count, offset;
	} field;
	uint64_t address = target_runtime_variable(target, name);
	if (!address || !scanner_read(target->scanner, address, &field, sizeof(field)))
		return false;
	*ret = field.offset;
	return true;
}

uint64_t target_word(const struct target *target, uint64_t address)
{
	uint64_t word;
	return scanner_read(target->scanner, address, &word, sizeof(word)) ? word : 0;
}

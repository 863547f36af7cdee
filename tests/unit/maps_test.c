// Loads libraries into this very process, and checks what its maps makes of them.
#include <fcntl.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/unit/scratch.h"
#include "unwind/maps.h"
#include "unwind/symbolize.h"
#include "unwind/unwind_rule.h"

enum { NOBODY = 65534, PAGE = 4096 };

struct fixture {
	struct module_cache *cache;
	struct maps *maps;
	int memory_fd;
	GString *changes;
};

static void note_change(struct fixture *fixture, char sign, const struct image *image)
{
	g_autofree char *name = g_path_get_basename(module_path(image->module));

	g_string_append_printf(fixture->changes, "%c%s", sign, name);
}

static void note_unloaded(const struct image *image, void *fixture)
{
	note_change(fixture, '-', image);
}

static void note_loaded(const struct image *image, void *fixture)
{
	note_change(fixture, '+', image);
}

// Returns the changes, as in "-old.so+new.so".
static const char *refresh(struct fixture *fixture)
{
	struct maps_observer observer = { note_unloaded, note_loaded, fixture };

	g_string_truncate(fixture->changes, 0);
	g_assert_true(maps_refresh(fixture->maps, getpid(), fixture->memory_fd, &observer));
	return fixture->changes->str;
}

static void set_up(struct fixture *fixture, const void *data G_GNUC_UNUSED)
{
	fixture->cache = module_cache_create();
	fixture->maps = maps_create(fixture->cache);
	fixture->memory_fd = open("/proc/self/mem", O_RDONLY);
	fixture->changes = g_string_new("");
	refresh(fixture);
}

static void tear_down(struct fixture *fixture, const void *data G_GNUC_UNUSED)
{
	g_string_free(fixture->changes, true);
	close(fixture->memory_fd);
	maps_destroy(fixture->maps);
	module_cache_destroy(fixture->cache);
}

static char *build_library(const char *file, const char *function, const char *flags)
{
	shell("gcc -O2 -shared -fPIC -DNAME=%s -DSIZE=1 %s -o '%s' \"$PROGRAMS/plugin_named.c\"",
	      function, flags, file);
	return scratch_path(file);
}

static const struct image *assert_function(const struct maps *maps, void *handle, const char *name)
{
	uint64_t address = (uintptr_t)dlsym(handle, name);
	const struct image *image = maps_image_at(maps, address);
	struct location found[MAX_INLINE_DEPTH];

	g_assert_nonnull(image);
	g_assert_cmphex(image->bias, ==, ((const struct link_map *)handle)->l_addr);
	symbolize(image->module, address - image->bias, found);
	g_assert_cmpstr(found[0].function, ==, name);
	g_assert_cmpint(module_unwind_rule(image->module, address - image->bias, true).cfa_offset,
			==, 8);
	return image;
}

static void test_own_process(struct fixture *fixture, const void *data G_GNUC_UNUSED)
{
	const struct mapping *stack =
		maps_mapping_at(fixture->maps, (uintptr_t)__builtin_frame_address(0));
	const struct image *vdso = maps_image_at(fixture->maps, getauxval(AT_SYSINFO_EHDR));
	struct maps *copy = maps_copy(fixture->maps);

	g_assert_cmpstr(stack->name, ==, "[stack]");
	g_assert_cmpint(stack->protection, ==, PROT_READ | PROT_WRITE);
	g_assert_cmpstr(module_soname(vdso->module), ==, "linux-vdso.so.1");
	g_assert_true(maps_image_at(copy, vdso->start) != vdso);
	g_assert_true(maps_image_at(copy, vdso->start)->module == vdso->module);
	g_assert_null(maps_mapping_at(copy, 0));
	g_assert_false(maps_refresh(copy, -1, -1, NULL));
	g_assert_cmpstr(refresh(fixture), ==, "");
	maps_destroy(copy);
}

static char *describe(const struct maps *maps, uint64_t start, uint64_t end)
{
	GString *text = g_string_new("");

	for (uint64_t page = start; page < end; page += PAGE) {
		const struct mapping *mapping = maps_mapping_at(maps, page);

		if (mapping)
			g_string_append_printf(
				text, "%d %d %lx %lu %s", mapping->protection, mapping->shared,
				mapping->inode ? mapping->file_offset + page - mapping->start : 0,
				mapping->inode, mapping->name);
		g_string_append_c(text, '\n');
	}
	return g_string_free(text, false);
}

static void test_parts_add_up_to_the_whole(struct fixture *fixture, const void *data G_GNUC_UNUSED)
{
	enum { PAGES = 64 };
	char *area =
		mmap(NULL, (size_t)PAGES * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t base = (uintptr_t)area;
	struct maps *whole = maps_create(fixture->cache);
	int fd = memfd_create("data", 0);

	refresh(fixture);
	for (int round = 0; round < 500; round++) {
		size_t first = g_test_rand_int_range(0, PAGES - 8);
		size_t size = (size_t)PAGE * g_test_rand_int_range(1, 9);
		uint64_t start = base + first * PAGE, end = start + size;
		int protection = g_test_rand_int_range(0, 8);
		int sharing = g_test_rand_bit() ? MAP_SHARED : MAP_PRIVATE;

		if (g_test_rand_bit())
			mprotect(area + first * PAGE, size, protection);
		else
			g_assert_true(mmap(area + first * PAGE, size, protection,
					   MAP_FIXED | (round % 3 ? sharing
								  : MAP_PRIVATE | MAP_ANONYMOUS),
					   fd, (off_t)first * PAGE) != MAP_FAILED);
		g_assert_true(maps_refresh_part(fixture->maps, getpid(), fixture->memory_fd, &start,
						&end, NULL));
		maps_refresh(whole, getpid(), fixture->memory_fd, NULL);

		g_autofree char *expected = describe(whole, base, base + (uint64_t)PAGES * PAGE);
		g_autofree char *found =
			describe(fixture->maps, base, base + (uint64_t)PAGES * PAGE);

		g_assert_cmpstr(found, ==, expected);
	}
	munmap(area, (size_t)PAGES * PAGE);
	close(fd);
	maps_destroy(whole);
}

static void test_linker(struct fixture *fixture, const void *flags)
{
	g_autofree char *path = build_library("a b\n.so", "first", flags);
	void *handle = dlopen(path, RTLD_NOW);

	g_assert_cmpstr(refresh(fixture), ==, "+a b\n.so");
	assert_function(fixture->maps, handle, "first");
	dlclose(handle);
	g_assert_cmpstr(refresh(fixture), ==, "-a b\n.so");
}

static void test_address_reused(struct fixture *fixture, const void *data G_GNUC_UNUSED)
{
	g_autofree char *old_path = build_library("old.so", "first", "");
	g_autofree char *new_path = build_library("new.so", "other", "");
	void *handle = dlopen(old_path, RTLD_NOW);

	refresh(fixture);
	dlclose(handle);
	handle = dlopen(new_path, RTLD_NOW);
	g_assert_cmpstr(refresh(fixture), ==, "-old.so+new.so");
	assert_function(fixture->maps, handle, "other");
	dlclose(handle);
	refresh(fixture);

	// The same inode with other contents.
	shell("cat new.so >old.so; touch -d tomorrow old.so");
	handle = dlopen(old_path, RTLD_NOW);
	refresh(fixture);
	assert_function(fixture->maps, handle, "other");
	dlclose(handle);
}

static void test_loaded_twice(struct fixture *fixture, const void *data G_GNUC_UNUSED)
{
	g_autofree char *path = build_library("twice.so", "first", "");
	void *handles[] = { dlopen(path, RTLD_NOW), dlmopen(LM_ID_NEWLM, path, RTLD_NOW) };

	refresh(fixture);

	const struct image *one = assert_function(fixture->maps, handles[0], "first");
	const struct image *two = assert_function(fixture->maps, handles[1], "first");

	g_assert_true(one != two && one->module == two->module);
	dlclose(handles[0]);
	dlclose(handles[1]);
}

static void test_mapped_as_data(struct fixture *fixture, const void *data G_GNUC_UNUSED)
{
	int fd = open(library_path("libc.so.6"), O_RDONLY);
	size_t size = lseek(fd, 0, SEEK_END);

	for (int execute = 0; execute <= PROT_EXEC; execute += PROT_EXEC) {
		void *contents = mmap(NULL, size, PROT_READ | execute, MAP_PRIVATE, fd, 0);

		g_assert_cmpstr(refresh(fixture), ==, "");
		munmap(contents, size);
	}
	close(fd);
}

// Without privilege, the library must be rebuilt from memory.
static void test_replaced(struct fixture *fixture, const void *flags)
{
	g_autofree char *path = build_library("replaced.so", "first", flags);
	g_autofree char *other = build_library("other.so", "other", flags);
	void *handle = dlopen(path, RTLD_NOW);
	struct module *original = open_module(path);
	uid_t user = geteuid();

	g_assert_cmpint(rename(other, path), ==, 0);
	g_assert_cmpint(seteuid(user ?: NOBODY), ==, 0);
	g_assert_cmpstr(refresh(fixture), ==, "+replaced.so");
	g_assert_cmpint(seteuid(user), ==, 0);
	prctl(PR_SET_DUMPABLE, 1);
	g_assert_cmpstr(module_build_id(assert_function(fixture->maps, handle, "first")->module),
			==, module_build_id(original));
	module_unref(original);
	dlclose(handle);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *path;
		void (*run)(struct fixture *fixture, const void *data);
		const char *flags;
	} tests[] = {
		{ "/maps/own-process", test_own_process, NULL },
		{ "/maps/parts", test_parts_add_up_to_the_whole, NULL },
		{ "/maps/linker/bfd", test_linker, "" },
		{ "/maps/linker/one-segment", test_linker, "-Wl,-z,noseparate-code" },
		{ "/maps/linker/lld", test_linker, "-fuse-ld=lld -Wl,--hash-style=sysv" },
		{ "/maps/address-reused", test_address_reused, NULL },
		{ "/maps/loaded-twice", test_loaded_twice, NULL },
		{ "/maps/mapped-as-data", test_mapped_as_data, NULL },
		{ "/maps/replaced/bfd", test_replaced, "" },
		{ "/maps/replaced/lld", test_replaced, "-fuse-ld=lld" },
	};

	g_test_init(&argc, &argv, NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(tests); i++)
		g_test_add(tests[i].path, struct fixture, tests[i].flags, set_up, tests[i].run,
			   tear_down);
	return run_tests_in_scratch();
}

// The room under memory limits is read rightly from mock cgroup folders of both versions.
#include "tracer/base/headroom.h"

#include <ftw.h>
#include <glib.h>
#include <stdio.h>

static char *root;

static void put(const char *name, const char *text)
{
	g_autofree char *path = g_build_filename(root, name, NULL);
	g_autofree char *folder = g_path_get_dirname(path);
	g_assert_cmpint(g_mkdir_with_parents(folder, 0700), ==, 0);
	g_assert_true(g_file_set_contents(path, text, -1, NULL));
}

static void test_version_2(void)
{
	g_assert_cmpuint(cgroup_headroom("0::/pod/app\n", root), ==, 0);
	put("cgroup.controllers", "cpu memory\n");
	put("pod/app/memory.max", "max\n");
	g_assert_cmpuint(cgroup_headroom("0::/pod/app\n", root), ==, UINT64_MAX);
	put("pod/memory.max", "1000\n");
	g_assert_cmpuint(cgroup_headroom("0::/pod/app\n", root), ==, 0);
	put("pod/memory.current", "700\n");
	put("pod/memory.stat", "anon 600\nactive_file 9\ninactive_file 50\n");
	g_assert_cmpuint(cgroup_headroom("0::/pod/app\n", root), ==, 350);
	put("pod/app/memory.high", "500\n");
	put("pod/app/memory.current", "600\n");
	g_assert_cmpuint(cgroup_headroom("0::/pod/app\n", root), ==, 0);
	g_assert_cmpuint(cgroup_headroom("0::/\n", root), ==, UINT64_MAX);
	g_assert_cmpuint(cgroup_headroom("0::/../other\n", root), ==, 0);
}

// The container's own cgroup is mounted at the top, and its path from the host does not exist.
static void test_version_1_in_a_container(void)
{
	put("memory/memory.limit_in_bytes", "4000\n");
	put("memory/memory.usage_in_bytes", "3000\n");
	put("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 200\n");
	g_assert_cmpuint(cgroup_headroom("0::/\n4:cpu,memory:/docker/abc\n", root), ==, 1200);
}

static void test_machine(void)
{
	const char *meminfo = "MemTotal:  900 kB\nMemAvailable:   100 kB\n";
	g_assert_cmpuint(machine_headroom(meminfo, "0\n"), ==, 102400);
	g_assert_cmpuint(machine_headroom(meminfo, "2\n"), ==, 0);
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *file,
			G_GNUC_UNUSED int type, G_GNUC_UNUSED struct FTW *position)
{
	return remove(path);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	root = g_dir_make_tmp(NULL, NULL);
	g_test_add_func("/headroom/version-2", test_version_2);
	g_test_add_func("/headroom/version-1-in-a-container", test_version_1_in_a_container);
	g_test_add_func("/headroom/machine", test_machine);
	int status = g_test_run();
	nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	g_free(root);
	return status;
}

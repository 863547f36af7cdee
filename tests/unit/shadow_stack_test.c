// Few machines have shadow stacks, so this reads the lines that Linux 6.6 and later print.
#include "tracer/supervisor/process/shadow_stack.h"

#define STATUS(features, locked) \
	"Name:\tapp\nx86_Thread_features:\t" features "\nx86_Thread_features_locked:\t" locked "\n"

static void test_status(void)
{
	g_assert_cmpint(shadow_stack_of("Name:\tshstk\nPid:\t1\n"), ==, SHADOW_STACK_UNSUPPORTED);
	g_assert_cmpint(shadow_stack_of(STATUS("", "")), ==, SHADOW_STACK_OFF);
	g_assert_cmpint(shadow_stack_of(STATUS("", "shstk wrss ")), ==, SHADOW_STACK_OFF);
	g_assert_cmpint(shadow_stack_of(STATUS("shstk ", "")), ==, SHADOW_STACK_ON);
	g_assert_cmpint(shadow_stack_of(STATUS("shstk wrss ", "shstk ")), ==, SHADOW_STACK_ON);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/shadow-stack/status", test_status);
	return g_test_run();
}

// Leaks a GString and a GObject per request, and frees slices in every way. Until GLib 2.76, they
// do not come from malloc.
#include <glib-object.h>

static void handle_request(int number)
{
	GString *reply = g_string_new(NULL);
	g_string_printf(reply, "reply %d", number);
	g_object_new(G_TYPE_OBJECT, NULL);
}

// The end of its thread gives whole pages of slices back to malloc.
static void *churn(void *unused)
{
	GSList *list = NULL;
	for (int i = 0; i < 600; i++)
		list = g_slist_prepend(list, &list);
	GSList *copy = g_slice_copy(sizeof(*list), list);
	g_assert_true(copy->data == &list && copy->next == list->next);
	g_slice_free(GSList, copy);
	g_slist_free(list);
	g_slice_free1(5000, g_slice_alloc0(5000));
	return unused;
}

int main(int argc, char **argv)
{
	g_thread_join(g_thread_new("churn", churn, NULL));
	for (int i = 0; i < 200; i++)
		handle_request(i);
}

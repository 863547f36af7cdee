// Lists the roots and the holdings that are large enough to see.
#include "tracer/command/export/html_holders.h"

#include "tracer/base/text.h"
#include "tracer/command/findings/holder_words.h"

enum { SMALLEST_SHARE = 2000 };

static void open_node(struct json_writer *json, const char *label, int64_t bytes)
{
	json_open(json, NULL, '{');
	json_string(json, "label", label);
	json_number(json, "bytes", bytes);
}

static void put_root(struct json_writer *json, const struct profile_root *root)
{
	g_autoptr(GString) name = g_string_new(NULL);
	text_append_safe(name, root->name);
	open_node(json, name->str, root->held_bytes);
	json_string(json, "kind", root_kind_name(root->kind));
	json_number(json, "retained", root->retained_bytes);
	json_close(json, '}');
}

void html_put_holders(struct json_writer *json, struct finder *finder,
		      const struct profile_process *process)
{
	const struct process_structure *all = &process->structure;
	int64_t least = process->leaks.kinds[LEAK_REACHABLE].bytes / SMALLEST_SHARE;
	g_autofree int64_t *root_nodes = g_new(int64_t, all->root_count);
	g_autofree int64_t *nodes = g_new(int64_t, all->holding_count);
	g_autoptr(GString) label = g_string_new(NULL);
	int64_t count = 0;
	json_open(json, "holders", '[');
	for (size_t i = 0; i < all->root_count; i++) {
		root_nodes[i] = all->roots[i].held_bytes > least ? count++ : -1;
		if (root_nodes[i] >= 0)
			put_root(json, &all->roots[i]);
	}
	for (size_t i = 0; i < all->holding_count; i++) {
		const struct profile_holding *holding = &all->holdings[i];
		int64_t parent = holding->parent ? nodes[holding->parent - all->holdings]
						 : root_nodes[holding->root - all->roots];
		nodes[i] = parent >= 0 && holding->total_bytes > least ? count++ : -1;
		if (nodes[i] < 0)
			continue;
		append_holding_site(finder, process, holding, g_string_truncate(label, 0));
		open_node(json, label->str, holding->total_bytes);
		json_number(json, "parent", parent);
		json_number(json, "blocks", holding->blocks);
		json_number(json, "own", holding->bytes);
		json_close(json, '}');
	}
	json_close(json, ']');
}

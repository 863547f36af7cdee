// Pairs the processes of two runs in passes, from the surest likeness to the weakest.
#include "tracer/command/compare/pairing.h"

#include "tracer/base/for_each.h"
#include "tracer/base/text.h"

typedef char *process_key(const struct profile_process *process);

static char *command_key(const struct profile_process *process)
{
	return g_strjoinv("\n", (char **)process->command);
}

static char *program_key(const struct profile_process *process)
{
	return g_strdup(process->command[0] ? text_basename(process->command[0]) : "");
}

static char *any_key(G_GNUC_UNUSED const struct profile_process *process)
{
	return g_strdup("");
}

// `unpaired` holds the processes of the base; those that find a partner become NULL.
static void pair_by(process_key *key_of, GArray *pairs, GPtrArray *unpaired)
{
	g_autoptr(GHashTable) waiting = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							      (GDestroyNotify)g_queue_free);
	for (guint i = 0; i < unpaired->len; i++) {
		if (!unpaired->pdata[i])
			continue;
		g_autofree char *key = key_of(unpaired->pdata[i]);
		GQueue *queue = g_hash_table_lookup(waiting, key);
		if (!queue) {
			queue = g_queue_new();
			g_hash_table_insert(waiting, g_steal_pointer(&key), queue);
		}
		g_queue_push_tail(queue, &unpaired->pdata[i]);
	}
	FOR_EACH_ELEMENT (struct process_pair, pair, pairs) {
		if (pair->base)
			continue;
		g_autofree char *key = key_of(pair->current);
		GQueue *queue = g_hash_table_lookup(waiting, key);
		void **partner = queue ? g_queue_pop_head(queue) : NULL;
		if (partner)
			pair->base = g_steal_pointer(partner);
	}
}

GArray *pair_processes(const struct profile *current, const struct profile *base)
{
	GArray *pairs = g_array_new(false, false, sizeof(struct process_pair));
	for (size_t i = 0; i < current->process_count; i++)
		g_array_append_vals(pairs,
				    &(struct process_pair){ .current = &current->processes[i] }, 1);
	g_autoptr(GPtrArray) unpaired = g_ptr_array_new();
	for (size_t i = 0; i < base->process_count; i++)
		g_ptr_array_add(unpaired, &base->processes[i]);

	pair_by(command_key, pairs, unpaired);
	pair_by(program_key, pairs, unpaired);
	pair_by(any_key, pairs, unpaired);
	for (guint i = 0; i < unpaired->len; i++) {
		if (unpaired->pdata[i])
			g_array_append_vals(
				pairs, &(struct process_pair){ .base = unpaired->pdata[i] }, 1);
	}
	return pairs;
}

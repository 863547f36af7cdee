// Writes roots, holdings and hanging blocks, or null where the trace does not have them.
#include "tracer/command/report/json_holders.h"

static void put_site(struct json_writer *json, const struct profile_process *process,
		     const char *key, uint32_t index)
{
	uint32_t number = index == NO_ID ? NO_ID : site_number(process, index);
	json_measured(json, key, number, number != NO_ID);
}

void json_put_roots(struct json_writer *json, const struct profile_process *process)
{
	json_bool(json, "paths_are_guessed", process->structure.has_guessed_paths);
	if (!json_open_if(json, "roots", '[', process->structure.is_known))
		return;
	for (size_t i = 0; i < process->structure.root_count; i++) {
		const struct profile_root *root = &process->structure.roots[i];
		json_open(json, NULL, '{');
		json_string(json, "name", root->name);
		json_string(json, "kind", root_kind_name(root->kind));
		json_number(json, "retained_bytes", root->retained_bytes);
		json_number(json, "held_bytes", root->held_bytes);
		json_number(json, "mapped_bytes", root->mapped_bytes);
		json_close(json, '}');
	}
	json_close(json, ']');
}

static void put_holding(struct json_writer *json, const struct profile_process *process,
			const struct profile_holding *holding)
{
	const struct profile_holding *path[MAX_PATH_LENGTH];
	json_open(json, NULL, '{');
	json_string(json, "root", holding->root->name);
	json_string(json, "kind", root_kind_name(holding->root->kind));
	json_open(json, "via", '[');
	for (size_t i = 0, length = holding_path(holding, path); i + 1 < length; i++)
		put_site(json, process, NULL, path[i]->site);
	json_close(json, ']');
	json_number(json, "blocks", holding->blocks);
	json_number(json, "bytes", holding->bytes);
	json_close(json, '}');
}

static void put_hanger(struct json_writer *json, const struct profile_process *process,
		       const struct profile_hanger *hanger)
{
	json_open(json, NULL, '{');
	put_site(json, process, "site", hanger->site);
	json_bool(json, "in_cycle", hanger->in_cycle);
	json_number(json, "blocks", hanger->blocks);
	json_number(json, "bytes", hanger->bytes);
	json_close(json, '}');
}

void json_put_site_structure(struct json_writer *json, const struct profile_process *process,
			     const struct profile_site *site)
{
	const struct site_structure *structure = &site->structure;
	if (json_open_if(json, "held_by", '[', process->structure.is_known)) {
		for (size_t i = 0; i < structure->holding_count; i++)
			put_holding(json, process, structure->holdings[i]);
		json_close(json, ']');
	}
	if (json_open_if(json, "holds_lost", '[', process->structure.is_known)) {
		for (size_t i = 0; i < structure->hanger_count; i++)
			put_hanger(json, process, &structure->hangers[i]);
		json_close(json, ']');
	}
	json_measured(json, "lost_cycles", structure->cycles, process->structure.is_known);
	json_bool(json, "inherited", structure->inherited);
}

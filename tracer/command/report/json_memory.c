// Writes the JSON of a process's RSS, mappings and crash.
#include "tracer/command/report/json_memory.h"

static void put_parts(struct json_writer *json, const char *key, const uint64_t *parts)
{
	json_open_if(json, key, '{', parts);
	if (!parts)
		return;
	int64_t total = 0;
	for (enum rss_part part = 0; part < RSS_PART_COUNT; part++)
		total += (int64_t)parts[part];
	json_number(json, "total", total);
	for (enum rss_part part = 0; part < RSS_PART_COUNT; part++)
		json_number(json, rss_part_name(part), (int64_t)parts[part]);
	json_close(json, '}');
}

void json_put_rss(struct json_writer *json, const struct profile_memory *memory)
{
	put_parts(json, "rss", memory->usage ? memory->usage->parts : NULL);
	json_measured(json, "rss_at_start", memory->rss_at_start, memory->rss_at_start);
	put_parts(json, "rss_parts_at_start", memory->parts_at_start);
	json_measured(json, "older_heap_bytes", memory->older_bytes, memory->usage);
}

void json_put_page(struct json_writer *json, const struct profile_page *page)
{
	json_address(json, "address", page->address);
	json_number(json, "loads", page->loads);
	json_number(json, "stores", page->stores);
}

static void put_mapped_pages(struct json_writer *json, const struct profile_mapping *mapping)
{
	if (!json_open_if(json, "pages", '[', mapping->counted))
		return;
	for (size_t i = 0; i < mapping->page_count; i++) {
		json_open(json, NULL, '{');
		json_put_page(json, &mapping->pages[i]);
		json_close(json, '}');
	}
	json_close(json, ']');
}

void json_put_mappings(const struct findings_writer *writer, const struct profile_memory *memory)
{
	struct json_writer *json = writer->json;
	if (!json_open_if(json, "mappings", '[', memory->usage))
		return;
	for (size_t i = 0; i < memory->mapping_count; i++) {
		const struct profile_mapping *mapping = &memory->mappings[i];
		json_open(json, NULL, '{');
		writer->put_stack(writer->context, &mapping->stack);
		json_number(json, "calls", mapping->calls);
		json_number(json, "live_bytes", mapping->live_bytes);
		json_number(json, "resident_bytes", mapping->resident_bytes);
		json_measured(json, "loads", mapping->loads, mapping->counted);
		json_measured(json, "stores", mapping->stores, mapping->counted);
		put_mapped_pages(json, mapping);
		json_close(json, '}');
	}
	json_close(json, ']');
}

static void put_block(struct json_writer *json, const struct profile_process *process)
{
	const struct crash *crash = process->crash;
	if (!json_open_if(json, "block", '{', crash->allocation))
		return;
	uint32_t site =
		process->crash_site == NO_ID ? NO_ID : site_number(process, process->crash_site);
	json_measured(json, "site", site, site != NO_ID);
	json_number(json, "size", (int64_t)crash->block_size);
	json_number(json, "offset", crash->offset);
	json_bool(json, "freed", crash->release);
	json_close(json, '}');
}

void json_put_crash(const struct findings_writer *writer, const struct profile_process *process)
{
	struct json_writer *json = writer->json;
	const struct crash *crash = process->crash;
	if (!json_open_if(json, "crash", '{', crash))
		return;
	json_number(json, "signal", crash->info.signal);
	json_number(json, "tid", crash->thread->tid);
	if (crash->info.has_address)
		json_address(json, "address", crash->info.address);
	else
		json_null(json, "address");
	writer->put_stack(writer->context, &crash->info.stack);
	put_block(json, process);
	json_close(json, '}');
}

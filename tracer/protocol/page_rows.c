// Packs and unpacks the rows of access counts.
#include "tracer/protocol/page_rows.h"

#include "tracer/base/varint.h"

void page_rows_add(struct page_packer *packer, struct page_accesses row)
{
	const uint64_t numbers[] = {
		zigzag((int64_t)(row.page / HEAP_PAGE_SIZE - packer->last_page / HEAP_PAGE_SIZE)),
		(uint32_t)(row.site + 1),
		row.counts.loads,
		row.counts.stores,
		row.counts.bytes_loaded,
		row.counts.bytes_stored,
	};
	uint8_t bytes[G_N_ELEMENTS(numbers) * MAX_VARINT_SIZE];
	size_t size = 0;
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		size += varint_encode(numbers[i], bytes + size);
	g_string_append_len(packer->bytes, (const char *)bytes, (gssize)size);
	packer->last_page = row.page;
	packer->count++;
}

struct page_rows page_rows_of(const struct page_packer *packer)
{
	return (struct page_rows){ (const uint8_t *)packer->bytes->str, packer->bytes->len,
				   packer->count };
}

bool page_rows_next(struct page_cursor *cursor)
{
	struct page_rows *rest = &cursor->rest;
	if (!rest->count)
		return false;
	const uint8_t *next = rest->bytes;
	struct page_accesses *row = &cursor->row;
	row->page += unzigzag(varint_decode(&next)) * HEAP_PAGE_SIZE;
	row->site = (uint32_t)varint_decode(&next) - 1;
	row->counts.loads = varint_decode(&next);
	row->counts.stores = varint_decode(&next);
	row->counts.bytes_loaded = varint_decode(&next);
	row->counts.bytes_stored = varint_decode(&next);
	*rest = (struct page_rows){ next, rest->size - (next - rest->bytes), rest->count - 1 };
	return true;
}

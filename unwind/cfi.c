// Finds call frame information and reduces it to unwind rules.
#include "unwind/cfi.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "unwind/debug_info.h"
#include "unwind/module_private.h"

enum { DWARF_RBP = 6, DWARF_RSP = 7 };

// This is a row of the search table in .eh_frame_hdr. Both fields count from the table's base.
struct table_row {
	int32_t code;
	int32_t entry;
};

struct cfi {
	struct module *module;
	Dwarf_CFI *eh_frame;
	struct debug_info *debug_frame;
	bool has_sought_debug_frame;

	const struct table_row *rows;
	size_t row_count;
	uint64_t table_base;
	GArray *built_rows;

	// Neighbouring instructions mostly share their rule, so the last one is kept.
	struct {
		uint64_t start;
		uint64_t end;
		struct unwind_rule rule;
		bool from_eh_frame;
	} last;
	// The same for cfi_is_plain(), whose answer holds for a whole function.
	struct {
		uint64_t start;
		uint64_t end;
		bool is_plain;
	} last_entry;
};

static bool load_table(struct cfi *cfi)
{
	const struct elf_file *file = cfi->module->file;
	const Elf64_Phdr *segment = elf_file_segment(file, PT_GNU_EH_FRAME);
	struct {
		uint8_t version, pointer_encoding, count_encoding, row_encoding;
		uint32_t eh_frame, row_count;
	} header;

	if (!segment ||
	    elf_file_read(file, segment->p_vaddr, sizeof(header), &header) != sizeof(header) ||
	    header.count_encoding != DW_EH_PE_udata4 ||
	    header.row_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return false;
	cfi->table_base = segment->p_vaddr;
	cfi->rows = elf_file_load(file, segment->p_vaddr + sizeof(header),
				  header.row_count * sizeof(*cfi->rows), ELF_T_WORD);
	cfi->row_count = cfi->rows ? header.row_count : 0;
	return cfi->rows != NULL;
}

static int compare_rows(const void *a, const void *b)
{
	const struct table_row *left = a;
	const struct table_row *right = b;

	return (left->code > right->code) - (left->code < right->code);
}

// Static programs have no table. Code addresses are taken to be 32-bit and relative, as every
// compiler writes them; libunwind checks an entry's range before it uses it.
static void build_table(struct cfi *cfi)
{
	const struct elf_file *file = cfi->module->file;
	Elf_Scn *section = elf_file_section(file, ".eh_frame");
	Elf_Data *data = elf_rawdata(section, NULL);
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	if (!data || !data->d_buf)
		return;
	cfi->built_rows = g_array_new(false, false, sizeof(struct table_row));
	for (Dwarf_Off at = 0;
	     dwarf_next_cfi(file->header->e_ident, data, true, at, &next, &entry) == 0; at = next) {
		int32_t distance;

		if (dwarf_cfi_cie_p(&entry) ||
		    entry.fde.end - entry.fde.start < (ptrdiff_t)sizeof(distance))
			continue;
		memcpy(&distance, entry.fde.start, sizeof(distance));

		ptrdiff_t code = entry.fde.start - (const uint8_t *)data->d_buf + distance;
		struct table_row row = { (int32_t)code, (int32_t)at };

		g_array_append_val(cfi->built_rows, row);
	}
	g_array_sort(cfi->built_rows, compare_rows);
	cfi->table_base = elf64_getshdr(section)->sh_addr;
	cfi->rows = (const struct table_row *)cfi->built_rows->data;
	cfi->row_count = cfi->built_rows->len;
}

struct cfi *cfi_create(struct module *module)
{
	struct cfi *cfi = g_new0(struct cfi, 1);

	cfi->module = module;
	cfi->eh_frame = dwarf_getcfi_elf(module->file->elf);
	if (!load_table(cfi))
		build_table(cfi);
	return cfi;
}

void cfi_destroy(struct cfi *cfi)
{
	if (!cfi)
		return;
	dwarf_cfi_end(cfi->eh_frame);
	debug_info_close(cfi->debug_frame);
	g_clear_pointer(&cfi->built_rows, g_array_unref);
	g_free(cfi);
}

static Dwarf_CFI *debug_frame(struct cfi *cfi)
{
	if (!cfi->has_sought_debug_frame)
		cfi->debug_frame = debug_info_open(cfi->module->file, DEBUG_FOR_FRAMES)
					   ?: debug_info_open(module_debug_file(cfi->module),
							      DEBUG_FOR_FRAMES);
	cfi->has_sought_debug_frame = true;
	return cfi->debug_frame ? dwarf_getcfi(cfi->debug_frame->dwarf) : NULL;
}

// This tells where the caller's value of a register is.
struct saved_register {
	enum { UNDEFINED, UNCHANGED, NEAR_CFA, AT_RBP, ELSEWHERE } place;
	int64_t cfa_offset;
};

static struct saved_register find_saved(Dwarf_Frame *frame, int number)
{
	Dwarf_Op storage[3];
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, storage, &ops, &count) != 0)
		return (struct saved_register){ ELSEWHERE, 0 };
	if (count == 0)
		return (struct saved_register){ ops ? UNDEFINED : UNCHANGED, 0 };
	if (count == 2 && ops[0].atom == DW_OP_call_frame_cfa) {
		if (ops[1].atom == DW_OP_plus_uconst)
			return (struct saved_register){ NEAR_CFA, (int64_t)ops[1].number };
		if (ops[1].atom == DW_OP_breg0 + DWARF_RBP && ops[1].number == 0)
			return (struct saved_register){ AT_RBP, 0 };
	}
	return (struct saved_register){ ELSEWHERE, 0 };
}

static struct unwind_rule reduce(Dwarf_Frame *frame, int return_register, bool is_signal)
{
	struct saved_register pc = find_saved(frame, return_register);
	struct saved_register rbp = find_saved(frame, DWARF_RBP);
	Dwarf_Op *cfa;
	size_t count;

	if (pc.place == UNDEFINED)
		return (struct unwind_rule){ .kind = UNWIND_OUTERMOST };
	if (dwarf_frame_cfa(frame, &cfa, &count) != 0 || count == 0)
		return (struct unwind_rule){ .kind = UNWIND_COMPLEX };
	if (is_signal && cfa[0].atom == DW_OP_breg0 + DWARF_RSP && cfa[0].number == UCONTEXT_RSP)
		return (struct unwind_rule){ .kind = UNWIND_SIGNAL };
	if (pc.place != NEAR_CFA || pc.cfa_offset != -8 || rbp.place == ELSEWHERE)
		return (struct unwind_rule){ .kind = UNWIND_COMPLEX };

	// GCC makes this frame for a function that both realigns its stack and changes its size.
	if (count == 2 && cfa[0].atom == DW_OP_breg0 + DWARF_RBP && cfa[1].atom == DW_OP_deref &&
	    rbp.place == AT_RBP)
		return unwind_rule_make(UNWIND_RBP_INDIRECT, (int64_t)cfa[0].number, 0);
	if (count == 1 && cfa[0].atom == DW_OP_bregx && rbp.place != AT_RBP &&
	    (cfa[0].number == DWARF_RSP || cfa[0].number == DWARF_RBP))
		return unwind_rule_make(cfa[0].number == DWARF_RSP ? UNWIND_RSP : UNWIND_RBP,
					(int64_t)cfa[0].number2, rbp.cfa_offset);
	return (struct unwind_rule){ .kind = UNWIND_COMPLEX };
}

static bool look_up(struct cfi *cfi, uint64_t offset)
{
	if (offset >= cfi->last.start && offset < cfi->last.end)
		return true;

	Dwarf_Frame *frame;
	bool from_eh_frame = dwarf_cfi_addrframe(cfi->eh_frame, offset, &frame) == 0;

	if (!from_eh_frame && dwarf_cfi_addrframe(debug_frame(cfi), offset, &frame) != 0)
		return false;

	bool is_signal;
	int return_register = dwarf_frame_info(frame, NULL, &cfi->last.end, &is_signal);

	// The start that libdw gives is too early after DW_CFA_restore_state.
	cfi->last.start = offset;
	cfi->last.rule = reduce(frame, return_register, is_signal);
	cfi->last.from_eh_frame = from_eh_frame;
	free(frame);
	return true;
}

bool cfi_rule(struct cfi *cfi, uint64_t offset, struct unwind_rule *ret)
{
	if (!look_up(cfi, offset))
		return false;
	*ret = cfi->last.rule;
	return true;
}

static const struct table_row *last_row_up_to(const struct cfi *cfi, uint64_t offset)
{
	size_t low = 0;

	for (size_t high = cfi->row_count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (cfi->table_base + cfi->rows[middle].code <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low > 0 ? &cfi->rows[low - 1] : NULL;
}

// Any byte may be an operand instead, which only costs the long way round.
static bool may_define_frame_otherwise(const uint8_t *program, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		bool names_register = program[i] == DW_CFA_def_cfa ||
				      program[i] == DW_CFA_def_cfa_register ||
				      program[i] == DW_CFA_def_cfa_sf;

		if (program[i] == DW_CFA_def_cfa_expression ||
		    (names_register && i + 1 < size && program[i + 1] == DWARF_RBP))
			return true;
	}
	return false;
}

bool cfi_is_plain(struct cfi *cfi, uint64_t offset)
{
	if (offset >= cfi->last_entry.start && offset < cfi->last_entry.end)
		return cfi->last_entry.is_plain;

	const struct table_row *row = last_row_up_to(cfi, offset);
	struct {
		uint32_t length;
		uint32_t common_entry;
		int32_t code; // It counts from its own place, in the form that compilers use.
		uint32_t code_size;
		uint8_t program[496];
	} entry;
	const size_t header = offsetof(__typeof__(entry), program),
		     code = offsetof(__typeof__(entry), code);
	size_t size = row ? elf_file_read(cfi->module->file, cfi->table_base + row->entry,
					  sizeof(entry), &entry)
			  : 0;

	if (size < header || (int64_t)row->entry + (int64_t)code + entry.code != row->code)
		return false;

	size_t whole = sizeof(entry.length) + entry.length;

	cfi->last_entry.start = cfi->table_base + row->code;
	cfi->last_entry.end = cfi->last_entry.start + entry.code_size;
	cfi->last_entry.is_plain = whole >= header && whole <= size &&
				   !may_define_frame_otherwise(entry.program, whole - header);
	return offset < cfi->last_entry.end && cfi->last_entry.is_plain;
}

uint64_t cfi_entry_at(struct cfi *cfi, uint64_t offset)
{
	const struct table_row *row = last_row_up_to(cfi, offset);

	return row && look_up(cfi, offset) && cfi->last.from_eh_frame ? cfi->table_base + row->entry
								      : 0;
}

struct function_bounds cfi_bounds_at(const struct cfi *cfi, uint64_t offset)
{
	const struct table_row *row = last_row_up_to(cfi, offset);
	size_t next = row ? row - cfi->rows + 1 : 0;

	return (struct function_bounds){
		.start = row ? cfi->table_base + row->code : 0,
		.end = next < cfi->row_count ? cfi->table_base + cfi->rows[next].code : INT64_MAX,
	};
}

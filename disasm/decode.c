// Combines an instruction's fields with the form of its variant.
//
// Working out a form is slow, mostly in capstone, but variants are few: each is worked out once.
#include "disasm/decode.h"

#include <glib.h>
#include <string.h>

#include "disasm/decode_legacy.h"
#include "disasm/decode_vector.h"

enum { MEMO_BITS = 13, MEMO_COUNT = 1 << MEMO_BITS, HIGH_REGISTERS = 0xff00, SHIFT_BYTE = 0xc0 };

struct memo {
	uint32_t key; // No variant has the key 0 of an empty entry: opcode 0 has a ModRM byte.
	bool is_known;
	struct form form;
};

struct decoder {
	size_t forms_worked_out;
	struct memo memos[MEMO_COUNT]; // This is a hash table with linear probing.
};

struct decoder *decoder_create(void)
{
	return g_new0(struct decoder, 1);
}

void decoder_destroy(struct decoder *decoder)
{
	g_free(decoder);
}

size_t decoder_forms_worked_out(const struct decoder *decoder)
{
	return decoder->forms_worked_out;
}

// Returns the entry that holds `key`, or the empty one that would.
static struct memo *memo_for(struct decoder *decoder, uint32_t key)
{
	size_t at = key * 0x9e3779b1U >> (32 - MEMO_BITS);
	while (decoder->memos[at].key != key && decoder->memos[at].key != 0)
		at = (at + 1) % MEMO_COUNT;
	return &decoder->memos[at];
}

static struct memo *work_out_form(struct decoder *decoder, union variant variant)
{
	// Only data that is decoded as code has enough variants to crowd the table.
	if (++decoder->forms_worked_out % (MEMO_COUNT * 3 / 4) == 0)
		memset(decoder->memos, 0, sizeof(decoder->memos));

	struct memo *memo = memo_for(decoder, variant.key);
	memo->key = variant.key;
	memo->is_known = variant.encoding == ENCODING_LEGACY ? legacy_form(variant, &memo->form)
							     : vector_form(variant, &memo->form);
	memo->form.traits |= register_traits(variant);
	return memo;
}

// Returns NULL if no known instruction has this variant.
static const struct form *find_form(struct decoder *decoder, union variant variant)
{
	const struct memo *memo = memo_for(decoder, variant.key);
	if (memo->key == 0)
		memo = work_out_form(decoder, variant);
	return memo->is_known ? &memo->form : NULL;
}

// Returns the little-endian number of `size` bytes at `start`, sign-extended.
static int64_t read_signed(const uint8_t *start, unsigned size)
{
	uint64_t value;
	memcpy(&value, start, sizeof(value));
	unsigned unused = 64 - 8 * size;
	return (int64_t)(value << unused) >> unused;
}

// Appends an operand at [base]. `access` holds LOADS, STORES or both.
static struct memory_operand *add_memory(struct insn *insn, const struct form *form, uint8_t base,
					 uint8_t segment, uint32_t access)
{
	struct memory_operand *operand = &insn->memory[insn->memory_count++];
	*operand = (struct memory_operand){ .width = form->width,
					    .base = base,
					    .index = GPR_NONE,
					    .scale = 1,
					    .segment = segment,
					    .load = access & LOADS,
					    .store = access & STORES };
	return operand;
}

static void add_modrm_memory(struct insn *insn, const struct insn_fields *fields,
			     const struct form *form)
{
	enum segment segment = form->special == SPECIAL_LEA ? SEGMENT_NONE : fields->segment;
	struct memory_operand *operand =
		add_memory(insn, form, fields->base, segment, form->traits);
	operand->displacement = fields->displacement;
	if (fields->displacement_size == 1)
		operand->displacement *= 1 << form->displacement_shift;
	if (fields->base == GPR_RIP_RELATIVE) {
		uint64_t address = insn->address + insn->length + operand->displacement;
		operand->displacement = (int64_t)(insn->address32 ? (uint32_t)address : address);
	}

	if (form->traits & VECTOR_INDEX) {
		union variant variant = fields->variant;
		int index_width = variant.opcode & 1 ? 8 : 4;
		operand->scale = fields->scale;
		insn->vector = (struct gather){
			.index = fields->vector_index,
			.index_width = index_width,
			.elements = width_in_bytes(FULL, variant) / MAX(index_width, form->width),
			.mask = variant.encoding == ENCODING_EVEX ? fields->opmask : fields->vvvv,
		};
	} else if (fields->index != GPR_NONE && !(form->traits & STRIDED)) {
		operand->index = fields->index;
		operand->scale = fields->scale;
	}
}

static void add_implicit_memory(struct insn *insn, const struct insn_fields *fields,
				const struct form *form)
{
	uint32_t traits = form->traits;
	if (traits & ABSOLUTE) {
		struct memory_operand *operand =
			add_memory(insn, form, GPR_NONE, fields->segment, traits);
		memcpy(&operand->displacement, insn->bytes + fields->end,
		       insn->length - fields->end);
	}
	if (form->special == SPECIAL_XLAT)
		add_memory(insn, form, GPR_RBX, fields->segment, LOADS);
	if (traits & STORES_AT_REG)
		add_memory(insn, form, fields->reg, SEGMENT_NONE, STORES);

	// No prefix overrides the segment of a string instruction's rdi.
	if (traits & STORES_RDI)
		add_memory(insn, form, GPR_RDI, traits & STRING ? SEGMENT_NONE : fields->segment,
			   STORES);
	if (traits & LOADS_RSI)
		add_memory(insn, form, GPR_RSI, fields->segment, LOADS);
	if (traits & LOADS_RDI)
		add_memory(insn, form, GPR_RDI, SEGMENT_NONE, LOADS);
}

static uint32_t bit_if(bool condition, unsigned reg)
{
	return (uint32_t)condition << reg;
}

static void set_registers(struct insn *insn, const struct insn_fields *fields, uint32_t traits)
{
	bool rm_gpr = fields->variant.rm_is_register && (traits & RM_GPR);
	uint32_t written = bit_if(rm_gpr && (traits & STORES), fields->rm) |
			   bit_if(traits & WRITES_REG, fields->reg) |
			   bit_if(traits & WRITES_VVVV, fields->vvvv);
	uint32_t read = bit_if(rm_gpr && (traits & (LOADS | STORES)) != STORES, fields->rm) |
			bit_if(traits & READS_REG, fields->reg) |
			bit_if(traits & READS_VVVV, fields->vvvv) | bit_if(true, fields->base) |
			bit_if(!(traits & VECTOR_INDEX), fields->index);
	if (insn->flow == FLOW_SYSCALL) {
		read |= 1 << GPR_R8 | 1 << GPR_R9 | 1 << GPR_R10;
		written |= 1 << GPR_R11;
	}
	insn->high_used = (read | written) & HIGH_REGISTERS;
	insn->high_written = written & HIGH_REGISTERS;
	insn->low_written = traits & WRITES_UNNAMED   ? UINT8_MAX
			    : traits & BYTE_REGISTERS ? written | (uint8_t)written >> 4
						      : written;
	insn->overwrites = (traits & MOVES_WHOLE) && written && !(written & read);
}

static void set_special_register(struct insn *insn, const struct insn_fields *fields)
{
	switch (insn->special) {
	case SPECIAL_LEA:
	case SPECIAL_LOAD:
	case SPECIAL_BIT_STRING:
		insn->reg = fields->reg;
		insn->reg_width = width_in_bytes(OPERAND, fields->variant);
		break;
	case SPECIAL_READ_GS_BASE:
	case SPECIAL_WRITE_GS_BASE:
		insn->reg = fields->rm;
		insn->reg_width = width_in_bytes(BY_W, fields->variant);
		break;
	default:
		break;
	}
}

static void set_flow_operands(struct insn *insn, const struct insn_fields *fields,
			      const uint8_t *immediate)
{
	unsigned size = insn->length - insn->immediate_offset;
	switch (insn->flow) {
	case FLOW_BRANCH:
		insn->condition = fields->variant.opcode & 15;
		G_GNUC_FALLTHROUGH;
	case FLOW_JUMP:
	case FLOW_COUNT_BRANCH:
	case FLOW_TRANSACTION:
	case FLOW_CALL:
		insn->target = insn->address + insn->length + read_signed(immediate, size);
		break;
	case FLOW_JUMP_INDIRECT:
	case FLOW_CALL_INDIRECT:
		if (fields->variant.rm_is_register) {
			insn->reg = fields->rm;
			insn->reg_width = 8;
		}
		break;
	case FLOW_RETURN:
		insn->pop_bytes = size ? read_signed(immediate, size) : 0;
		break;
	default:
		break;
	}
}

static bool kills_flags(const struct form *form, union variant variant, const uint8_t *immediate)
{
	if (form->traits & SHIFTS)
		return (*immediate & (variant.wide && variant.opcode != SHIFT_BYTE ? 63 : 31)) != 0;
	return form->traits & KILLS_FLAGS;
}

bool decode(struct decoder *decoder, const uint8_t *code, size_t size, uint64_t address,
	    struct insn *ret)
{
	uint8_t padded[FIELDS_WINDOW];
	if (size < sizeof(padded)) {
		memset(padded, 0, sizeof(padded));
		code = memcpy(padded, code, size);
	}

	struct insn_fields fields;
	const struct form *form =
		fields_parse(code, &fields) ? find_form(decoder, fields.variant) : NULL;
	if (!form)
		return false;
	unsigned immediate_offset = fields.end;
	if (form->traits & ABSOLUTE)
		immediate_offset += fields.address32 ? 4 : 8;
	unsigned length = immediate_offset + form->immediate;
	if (length > MIN(size, INSN_MAX_LENGTH))
		return false;

	const uint8_t *immediate = code + immediate_offset;
	*ret = (struct insn){
		.address = address,
		.length = length,
		.flow = form->flow,
		.special = form->special,
		.encoding = fields.variant.encoding,
		.reg = GPR_NONE,
		.prefix_length = fields.prefix_length,
		.modrm_offset = fields.modrm_offset,
		.immediate_offset = immediate_offset,
		.address32 = fields.address32,
		.reads_flags = form->traits & READS_FLAGS,
		.kills_flags = kills_flags(form, fields.variant, immediate),
	};
	memcpy(ret->bytes, code, sizeof(ret->bytes));
	if (fields.variant.has_modrm && !fields.variant.rm_is_register)
		add_modrm_memory(ret, &fields, form);
	add_implicit_memory(ret, &fields, form);
	set_registers(ret, &fields, form->traits);
	set_special_register(ret, &fields);
	set_flow_operands(ret, &fields, immediate);
	return true;
}

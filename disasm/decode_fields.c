// Parses the parts of an instruction: prefixes, REX, VEX, XOP, EVEX, opcode, ModRM and SIB.
#include "disasm/decode_fields.h"

#include <string.h>

enum { PREFIX_REX2 = 0xd5 }; // APX is not decoded, whatever a newer capstone may know of it.

struct field_parser {
	const uint8_t *code;
	unsigned at;
	unsigned rex; // These are REX_* bits, from whichever prefix carries them.
	struct insn_fields *fields;
};

// There is an element for each high nibble of the opcode, and in it a bit for each low nibble.
static const uint16_t takes_modrm[][16] = {
	[MAP_PRIMARY] = { 0x0f0f, 0x0f0f, 0x0f0f, 0x0f0f, 0x0000, 0x0000, 0x0a08, 0x0000, 0xffff,
			  0x0000, 0x0000, 0x0000, 0x00c3, 0xff0f, 0x0000, 0xc0c0 },
	[MAP_0F] = { 0xa00f, 0xffff, 0xff0f, 0x0000, 0xffff, 0xffff, 0xffff, 0xff7f, 0x0000, 0xffff,
		     0xf8f8, 0xffff, 0x00ff, 0xffff, 0xffff, 0xffff },
};

static bool is_rex(uint8_t byte)
{
	return (byte & 0xf0) == 0x40;
}

// Returns false if `byte` is no legacy prefix.
static bool apply_prefix(struct insn_fields *fields, uint8_t byte)
{
	switch (byte) {
	case 0x64:
	case 0x65:
		fields->segment = byte == 0x64 ? SEGMENT_FS : SEGMENT_GS;
		return true;
	case 0x66:
		fields->variant.operand16 = true;
		if (fields->variant.selector == SELECT_NONE)
			fields->variant.selector = SELECT_66;
		return true;
	case 0x67:
		fields->address32 = true;
		return true;
	case 0xf2:
	case 0xf3:
		fields->variant.selector = byte == 0xf2 ? SELECT_F2 : SELECT_F3;
		return true;
	case 0x26: // ES, CS, SS and DS mean nothing in 64-bit mode.
	case 0x2e:
	case 0x36:
	case 0x3e:
	case 0xf0: // lock
		return true;
	default:
		return false;
	}
}

static void parse_prefixes(struct field_parser *parser)
{
	for (; parser->at < INSN_MAX_LENGTH; parser->at++) {
		uint8_t byte = parser->code[parser->at];
		if (is_rex(byte)) {
			parser->rex = byte;
			parser->fields->prefix_length = parser->at;
		} else if (apply_prefix(parser->fields, byte)) {
			// A REX prefix counts only if it is the last.
			parser->rex = 0;
			parser->fields->prefix_length = parser->at + 1;
		} else {
			return;
		}
	}
}

static enum encoding encoding_at(const uint8_t *code)
{
	switch (code[0]) {
	case 0xc5:
		return ENCODING_VEX2;
	case 0xc4:
		return ENCODING_VEX3;
	case 0x62:
		return ENCODING_EVEX;
	case 0x8f: // It is also pop.
		return (code[1] & 0x1f) >= MAP_XOP8 ? ENCODING_XOP : ENCODING_LEGACY;
	default:
		return ENCODING_LEGACY;
	}
}

static enum opcode_map parse_escape(struct field_parser *parser)
{
	if (parser->code[parser->at] != 0x0f)
		return MAP_PRIMARY;
	uint8_t next = parser->code[++parser->at];
	if (next != 0x38 && next != 0x3a)
		return MAP_0F;
	parser->at++;
	return next == 0x38 ? MAP_0F38 : MAP_0F3A;
}

static bool has_map(enum encoding encoding, unsigned map)
{
	if (encoding == ENCODING_XOP)
		return map >= MAP_XOP8 && map <= MAP_XOPA;
	if (map == MAP_5 || map == MAP_6)
		return encoding == ENCODING_EVEX;
	return map >= MAP_0F && map <= MAP_0F3A;
}

static bool parse_vector_prefix(struct field_parser *parser)
{
	struct insn_fields *fields = parser->fields;
	union variant *variant = &fields->variant;
	if (parser->rex || variant->selector != SELECT_NONE)
		return false;

	// The two-byte form abbreviates the three-byte one. R, X, B and vvvv are stored inverted.
	const uint8_t *code = parser->code + parser->at;
	bool brief = variant->encoding == ENCODING_VEX2;
	unsigned first = brief ? (code[1] & 0x80) | 0x60 | MAP_0F : code[1];
	unsigned second = brief ? code[1] & 0x7f : code[2];
	parser->at += brief ? 2 : 3;
	parser->rex = (~first >> 5 & 7) | (second & 0x80 ? REX_W : 0);
	fields->vvvv = ~second >> 3 & 15;
	variant->selector = second & 3;
	variant->map = first & 15;
	if (variant->encoding != ENCODING_EVEX) {
		variant->vector_length = second >> 2 & 1;
		return has_map(variant->encoding, first & 0x1f);
	}

	unsigned third = parser->code[parser->at++];
	fields->opmask = third & 7;
	fields->vector_index = third & 8 ? 0 : 16;
	variant->broadcast = third >> 4 & 1;
	variant->vector_length = third >> 5 & 3;
	// The two bits that must be 0 and 1 here would name APX's registers.
	return has_map(ENCODING_EVEX, first & 15) && (second & 4);
}

// Returns the register numbered by the low three bits of `field` and by `rex_bit`.
static uint8_t extend(const struct field_parser *parser, unsigned field, unsigned rex_bit)
{
	return (field & 7) | (parser->rex & rex_bit ? 8 : 0);
}

static void parse_address(struct field_parser *parser, unsigned modrm)
{
	struct insn_fields *fields = parser->fields;
	unsigned mod = modrm >> 6;
	bool has_sib = (modrm & 7) == GPR_RSP;
	fields->base = fields->rm;
	if (has_sib) {
		unsigned sib = parser->code[parser->at++];
		uint8_t index = extend(parser, sib >> 3, REX_X);
		fields->base = extend(parser, sib, REX_B);
		fields->index = index == GPR_RSP ? GPR_NONE : index;
		fields->vector_index |= index;
		fields->scale = 1 << (sib >> 6);
	}

	bool baseless = mod == 0 && (fields->base & 7) == GPR_RBP;
	if (baseless)
		fields->base = has_sib ? GPR_NONE : GPR_RIP_RELATIVE;
	if (mod == 1) {
		fields->displacement_size = 1;
		fields->displacement = (parser->code[parser->at] ^ 0x80) - 0x80;
	} else if (mod == 2 || baseless) {
		fields->displacement_size = 4;
		memcpy(&fields->displacement, parser->code + parser->at, 4);
	}
	parser->at += fields->displacement_size;
}

static void parse_modrm(struct field_parser *parser)
{
	struct insn_fields *fields = parser->fields;
	union variant *variant = &fields->variant;
	fields->modrm_offset = parser->at;
	unsigned modrm = parser->code[parser->at++];
	fields->reg = extend(parser, modrm >> 3, REX_R);
	fields->rm = extend(parser, modrm, REX_B);
	variant->digit = modrm >> 3 & 7;

	bool moves_control_register = variant->map == MAP_0F && (variant->opcode & 0xfc) == 0x20;
	variant->rm_is_register = modrm >> 6 == 3 || moves_control_register;
	if (!variant->rm_is_register)
		parse_address(parser, modrm);
}

static bool opcode_names_register(union variant variant, unsigned rex)
{
	unsigned row = variant.opcode & 0xf8;
	if (variant.map == MAP_0F)
		return row == 0xc8; // bswap
	if (variant.opcode == 0x90)
		// Otherwise it is nop or pause.
		return (rex & REX_B) && variant.selector != SELECT_F3;
	return row == 0x50 || row == 0x58 || row == 0x90 || row == 0xb0 || row == 0xb8;
}

bool fields_parse(const uint8_t code[FIELDS_WINDOW], struct insn_fields *ret)
{
	*ret = (struct insn_fields){
		.variant.key = 0, .base = GPR_NONE, .index = GPR_NONE, .scale = 1
	};
	struct field_parser parser = { .code = code, .fields = ret };
	union variant *variant = &ret->variant;

	parse_prefixes(&parser);
	if (code[parser.at] == PREFIX_REX2)
		return false;
	variant->encoding = encoding_at(code + parser.at);
	if (variant->encoding == ENCODING_LEGACY)
		variant->map = parse_escape(&parser);
	else if (!parse_vector_prefix(&parser))
		return false;

	unsigned opcode = code[parser.at++];
	variant->opcode = opcode;
	variant->wide = (parser.rex & REX_W) != 0;
	variant->has_modrm = variant->map > MAP_0F ||
			     (takes_modrm[variant->map][opcode >> 4] >> (opcode & 15) & 1);
	if (variant->has_modrm) {
		parse_modrm(&parser);
	} else if (opcode_names_register(*variant, parser.rex)) {
		variant->rm_is_register = true;
		ret->rm = extend(&parser, opcode, REX_B);
	}
	ret->end = parser.at;
	return parser.at <= INSN_MAX_LENGTH;
}

// Evaluates the patterns and widths that the tables of forms are written in.
#include "disasm/decode_form.h"

static bool accepts(uint32_t constraints, uint32_t group, uint32_t actual)
{
	return !(constraints & group) || (constraints & actual);
}

bool pattern_matches(const struct pattern *pattern, union variant variant)
{
	uint32_t constraints = pattern->constraints;
	return variant.map == pattern->map && variant.opcode >= pattern->first &&
	       variant.opcode <= pattern->last &&
	       accepts(constraints, NP | P66 | PF3 | PF2, 1 << variant.selector) &&
	       accepts(constraints, W0 | W1, variant.wide ? W1 : W0) &&
	       accepts(constraints, MEMORY | REGISTER,
		       variant.rm_is_register ? REGISTER : MEMORY) &&
	       accepts(constraints, VEX | EVEX, variant.encoding == ENCODING_EVEX ? EVEX : VEX) &&
	       accepts(constraints, EVEN | ODD, variant.opcode & 1 ? ODD : EVEN) &&
	       accepts(constraints, DIGIT(8) - DIGIT(0), DIGIT(variant.digit));
}

// The first row that matches a legacy instruction applies.
static const struct {
	struct pattern pattern;
	uint32_t traits;
} register_rows[] = {
	{ { MAP_PRIMARY, 0x50, 0x57, ANY }, 0 }, // push
	{ { MAP_PRIMARY, 0x58, 0x5f, ANY }, MOVES_WHOLE }, // pop
	{ { MAP_PRIMARY, 0x63, 0x63, ANY }, MOVES_WHOLE }, // movsxd
	{ { MAP_PRIMARY, 0x89, 0x8d, ODD }, MOVES_WHOLE }, // mov, lea
	{ { MAP_PRIMARY, 0xb0, 0xb7, ANY }, BYTE_REGISTERS }, // mov
	{ { MAP_PRIMARY, 0xb8, 0xbf, ANY }, MOVES_WHOLE },
	{ { MAP_PRIMARY, 0xc7, 0xc7, DIGIT(0) }, MOVES_WHOLE },
	{ { MAP_PRIMARY, 0xc6, 0xc7, DIGIT(7) }, WRITES_UNNAMED }, // xabort, xbegin
	{ { MAP_PRIMARY, 0xdf, 0xdf, REGISTER }, WRITES_UNNAMED }, // fnstsw
	{ { MAP_PRIMARY, 0xf6, 0xf7, DIGIT(8) - DIGIT(4) }, WRITES_UNNAMED }, // mul, div
	{ { MAP_0F, 0x01, 0x01, ANY }, WRITES_UNNAMED }, // xgetbv, rdtscp, rdpkru
	{ { MAP_0F, 0x90, 0x9f, ANY }, BYTE_REGISTERS }, // setcc
	{ { MAP_0F, 0xa6, 0xa7, ANY }, WRITES_UNNAMED }, // VIA PadLock
	{ { MAP_0F, 0xb0, 0xb1, ANY }, WRITES_UNNAMED }, // cmpxchg
	{ { MAP_0F, 0xb6, 0xb7, ANY }, MOVES_WHOLE }, // movzx
	{ { MAP_0F, 0xbe, 0xbf, ANY }, MOVES_WHOLE }, // movsx
	{ { MAP_0F, 0xc0, 0xc0, ANY }, BYTE_REGISTERS }, // xadd
	{ { MAP_0F, 0xc7, 0xc7, ANY }, WRITES_UNNAMED }, // cmpxchg16b
	{ { MAP_0F, 0xc8, 0xcf, ANY }, 0 }, // bswap
};

uint32_t register_traits(union variant variant)
{
	static const struct pattern compares_strings = { MAP_0F3A, 0x60, 0x63, ANY };
	if (pattern_matches(&compares_strings, variant))
		return WRITES_UNNAMED;
	if (variant.encoding != ENCODING_LEGACY)
		return 0;
	for (size_t i = 0; i < sizeof(register_rows) / sizeof(*register_rows); i++) {
		if (pattern_matches(&register_rows[i].pattern, variant))
			return register_rows[i].traits & ~(variant.operand16 ? MOVES_WHOLE : 0);
	}
	if (!variant.has_modrm)
		return WRITES_UNNAMED;
	return variant.map == MAP_PRIMARY && variant.opcode % 2 == 0 ? BYTE_REGISTERS : 0;
}

int width_in_bytes(int width, union variant variant)
{
	static const uint8_t resize_ratio[] = { 2, 4, 8, 2, 4, 2 };
	int vector = 16 << variant.vector_length;
	int operand = variant.wide ? 8 : variant.operand16 ? 2 : 4;

	switch (width) {
	case FULL:
		return vector;
	case HALF:
		return vector / 2;
	case QUARTER:
		return vector / 4;
	case RESIZED:
		return vector / resize_ratio[variant.opcode & 15];
	case DUPLICATED:
		return vector == 16 ? 8 : vector;
	case BY_W:
		return variant.wide ? 8 : 4;
	case OPERAND:
		return operand;
	case OPERAND_TO_4:
		return operand == 2 ? 2 : 4;
	case FAR_POINTER:
		return operand + 2;
	case MASK:
		return (variant.selector == SELECT_66 ? 1 : 2) * (variant.wide ? 4 : 1);
	case X87_ENVIRONMENT:
		return operand == 2 ? 14 : 28;
	case X87_STATE:
		return operand == 2 ? 94 : 108;
	default:
		return width;
	}
}

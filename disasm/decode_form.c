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

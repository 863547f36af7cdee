// Describes the vector instructions that do anything but load one whole vector.
#include "disasm/decode_vector.h"

#include <glib.h>

#include "disasm/known_opcodes.h"

enum {
	FROM_GPR = LOADS | RM_GPR,
	TO_GPR = STORES | RM_GPR,
	INTEGER = FROM_GPR | READS_VVVV | WRITES_REG, // The three-operand BMI instructions.
};

// The first row that matches applies.
static const struct vector_row {
	struct pattern pattern;
	int16_t width;
	uint32_t traits;
} rows[] = {
	{ { MAP_0F, 0x10, 0x10, PF3 }, 4, LOADS }, // vmovss
	{ { MAP_0F, 0x10, 0x10, PF2 }, 8, LOADS }, // vmovsd
	{ { MAP_0F, 0x11, 0x11, PF3 }, 4, STORES },
	{ { MAP_0F, 0x11, 0x11, PF2 }, 8, STORES },
	{ { MAP_0F, 0x11, 0x11, ANY }, FULL, STORES }, // vmovups
	{ { MAP_0F, 0x12, 0x12, NP | P66 }, 8, LOADS }, // vmovlps
	{ { MAP_0F, 0x12, 0x12, PF2 }, DUPLICATED, LOADS },
	{ { MAP_0F, 0x13, 0x13, ANY }, 8, STORES },
	{ { MAP_0F, 0x16, 0x16, NP | P66 }, 8, LOADS }, // vmovhps
	{ { MAP_0F, 0x17, 0x17, ANY }, 8, STORES },
	{ { MAP_0F, 0x29, 0x2b, ODD }, FULL, STORES }, // vmovaps, vmovntps
	{ { MAP_0F, 0x2a, 0x2a, ANY }, BY_W, FROM_GPR }, // vcvtsi2ss
	{ { MAP_0F, 0x2c, 0x2d, PF3 }, 4, LOADS | WRITES_REG }, // vcvtss2si
	{ { MAP_0F, 0x2c, 0x2d, PF2 }, 8, LOADS | WRITES_REG },
	{ { MAP_0F, 0x2e, 0x2f, NP }, 4, LOADS | KILLS_FLAGS }, // vcomiss
	{ { MAP_0F, 0x2e, 0x2f, ANY }, 8, LOADS | KILLS_FLAGS },
	{ { MAP_0F, 0x50, 0x50, ANY }, 0, WRITES_REG }, // vmovmskps
	{ { MAP_0F, 0x5a, 0x5a, NP }, HALF, LOADS }, // vcvtps2pd
	{ { MAP_0F, 0x5b, 0x5b, ANY }, FULL, LOADS }, // vcvttps2dq
	{ { MAP_0F, 0x51, 0x5f, PF3 }, 4, LOADS }, // Scalar arithmetic.
	{ { MAP_0F, 0x51, 0x5f, PF2 }, 8, LOADS },
	{ { MAP_0F, 0x6e, 0x6e, ANY }, BY_W, FROM_GPR }, // vmovd
	{ { MAP_0F, 0x78, 0x7b, P66 | W0 }, HALF, LOADS }, // vcvtps2qq
	{ { MAP_0F, 0x78, 0x79, PF3 }, 4, LOADS | WRITES_REG }, // vcvtss2usi
	{ { MAP_0F, 0x78, 0x79, PF2 }, 8, LOADS | WRITES_REG },
	{ { MAP_0F, 0x7a, 0x7a, PF3 | W0 }, HALF, LOADS }, // vcvtudq2pd
	{ { MAP_0F, 0x7b, 0x7b, PF3 | PF2 }, BY_W, FROM_GPR }, // vcvtusi2ss
	{ { MAP_0F, 0x7e, 0x7e, P66 }, BY_W, TO_GPR }, // vmovd
	{ { MAP_0F, 0x7e, 0x7e, PF3 | EVEX | W0 }, 4, LOADS }, // AVX10.2's vmovd
	{ { MAP_0F, 0x7e, 0x7e, PF3 }, 8, LOADS }, // vmovq
	{ { MAP_0F, 0x7f, 0x7f, ANY }, FULL, STORES }, // vmovdqa
	{ { MAP_0F, 0x90, 0x90, ANY }, MASK, LOADS }, // kmov
	{ { MAP_0F, 0x91, 0x91, ANY }, MASK, STORES },
	{ { MAP_0F, 0x92, 0x92, ANY }, 0, FROM_GPR },
	{ { MAP_0F, 0x93, 0x93, ANY }, 0, WRITES_REG },
	{ { MAP_0F, 0x98, 0x99, ANY }, 0, KILLS_FLAGS }, // kortest, ktest
	{ { MAP_0F, 0xae, 0xae, DIGIT(2) }, 4, LOADS }, // vldmxcsr
	{ { MAP_0F, 0xae, 0xae, DIGIT(3) }, 4, STORES },
	{ { MAP_0F, 0xc2, 0xc2, PF3 }, 4, LOADS }, // vcmpss
	{ { MAP_0F, 0xc2, 0xc2, PF2 }, 8, LOADS },
	{ { MAP_0F, 0xc4, 0xc4, ANY }, 2, FROM_GPR }, // vpinsrw
	{ { MAP_0F, 0xc5, 0xc5, ANY }, 0, WRITES_REG }, // vpextrw
	{ { MAP_0F, 0xd1, 0xd3, ANY }, 16, LOADS }, // vpsrl
	{ { MAP_0F, 0xd6, 0xd6, EVEX | W0 }, 4, STORES }, // AVX10.2's vmovd
	{ { MAP_0F, 0xd6, 0xd6, ANY }, 8, STORES }, // vmovq
	{ { MAP_0F, 0xd7, 0xd7, ANY }, 0, WRITES_REG }, // vpmovmskb
	{ { MAP_0F, 0xe1, 0xe2, ANY }, 16, LOADS }, // vpsra
	{ { MAP_0F, 0xe6, 0xe6, PF3 | EVEX | W1 }, FULL, LOADS }, // vcvtqq2pd
	{ { MAP_0F, 0xe6, 0xe6, PF3 }, HALF, LOADS }, // vcvtdq2pd
	{ { MAP_0F, 0xe7, 0xe7, ANY }, FULL, STORES }, // vmovntdq
	{ { MAP_0F, 0xf1, 0xf3, ANY }, 16, LOADS }, // vpsll
	{ { MAP_0F, 0xf7, 0xf7, ANY }, 16, STORES_RDI }, // vmaskmovdqu

	{ { MAP_0F38, 0x10, 0x15, PF3 }, RESIZED, STORES }, // vpmovus
	{ { MAP_0F38, 0x13, 0x13, ANY }, HALF, LOADS }, // vcvtph2ps
	{ { MAP_0F38, 0x18, 0x18, ANY }, 4, LOADS }, // vbroadcast
	{ { MAP_0F38, 0x19, 0x19, ANY }, 8, LOADS },
	{ { MAP_0F38, 0x1a, 0x1a, ANY }, 16, LOADS },
	{ { MAP_0F38, 0x1b, 0x1b, ANY }, 32, LOADS },
	{ { MAP_0F38, 0x20, 0x25, PF3 }, RESIZED, STORES }, // vpmovs
	{ { MAP_0F38, 0x20, 0x25, ANY }, RESIZED, LOADS }, // vpmovsx
	{ { MAP_0F38, 0x2d, 0x2d, EVEX }, BY_W, LOADS }, // vscalefss
	{ { MAP_0F38, 0x2e, 0x2f, ANY }, FULL, STORES }, // vmaskmovps
	{ { MAP_0F38, 0x30, 0x35, PF3 }, RESIZED, STORES }, // vpmov
	{ { MAP_0F38, 0x30, 0x35, ANY }, RESIZED, LOADS }, // vpmovzx
	{ { MAP_0F38, 0x43, 0x43, ANY }, BY_W, LOADS }, // vgetexpss
	{ { MAP_0F38, 0x49, 0x49, NP }, 64, LOADS }, // ldtilecfg
	{ { MAP_0F38, 0x49, 0x49, P66 }, 64, STORES },
	{ { MAP_0F38, 0x4b, 0x4b, PF3 }, 64, STORES | STRIDED }, // tilestored
	{ { MAP_0F38, 0x4b, 0x4b, ANY }, 64, LOADS | STRIDED },
	{ { MAP_0F38, 0x4d, 0x4f, ODD }, BY_W, LOADS }, // vrcp14ss, vrsqrt14ss
	{ { MAP_0F38, 0x52, 0x53, PF2 | EVEX }, 16, LOADS }, // vp4dpwssd
	{ { MAP_0F38, 0x58, 0x58, ANY }, 4, LOADS }, // vpbroadcast
	{ { MAP_0F38, 0x59, 0x59, ANY }, 8, LOADS },
	{ { MAP_0F38, 0x5a, 0x5a, ANY }, 16, LOADS },
	{ { MAP_0F38, 0x5b, 0x5b, ANY }, 32, LOADS },
	{ { MAP_0F38, 0x62, 0x62, ANY }, FULL, LOADS | PACKS }, // vpexpandb
	{ { MAP_0F38, 0x63, 0x63, ANY }, FULL, STORES | PACKS }, // vpcompressb
	{ { MAP_0F38, 0x78, 0x78, ANY }, 1, LOADS }, // vpbroadcast
	{ { MAP_0F38, 0x79, 0x79, ANY }, 2, LOADS },
	{ { MAP_0F38, 0x7a, 0x7c, ANY }, 0, FROM_GPR },
	{ { MAP_0F38, 0x88, 0x89, ANY }, FULL, LOADS | PACKS }, // vpexpandd
	{ { MAP_0F38, 0x8a, 0x8b, ANY }, FULL, STORES | PACKS }, // vpcompressd
	{ { MAP_0F38, 0x8e, 0x8e, ANY }, FULL, STORES }, // vpmaskmovd
	{ { MAP_0F38, 0x90, 0x93, ANY }, BY_W, LOADS | VECTOR_INDEX }, // Gathers.
	{ { MAP_0F38, 0x9a, 0xab, PF2 }, 16, LOADS }, // v4fmaddps
	{ { MAP_0F38, 0x99, 0x9f, ODD }, BY_W, LOADS }, // Scalar FMA.
	{ { MAP_0F38, 0xa0, 0xa3, ANY }, BY_W, STORES | VECTOR_INDEX }, // Scatters.
	{ { MAP_0F38, 0xa9, 0xaf, ODD }, BY_W, LOADS },
	{ { MAP_0F38, 0xb1, 0xb1, ANY }, 2, LOADS }, // vbcstnesh2ps
	{ { MAP_0F38, 0xb9, 0xbf, ODD }, BY_W, LOADS },
	{ { MAP_0F38, 0xc6, 0xc7, ANY }, BY_W, VECTOR_INDEX }, // vgatherpf0dps
	{ { MAP_0F38, 0xcb, 0xcd, ODD | EVEX }, BY_W, LOADS }, // vrcp28ss, vrsqrt28ss
	{ { MAP_0F38, 0xe0, 0xef, ANY }, BY_W, INTEGER | STORES }, // cmpccxadd
	{ { MAP_0F38, 0xf2, 0xf2, ANY }, BY_W, INTEGER | KILLS_FLAGS }, // andn
	{ { MAP_0F38, 0xf3, 0xf3, ANY }, BY_W, FROM_GPR | WRITES_VVVV | KILLS_FLAGS }, // blsr
	{ { MAP_0F38, 0xf5, 0xf7, NP }, BY_W, INTEGER | KILLS_FLAGS }, // bzhi, bextr
	{ { MAP_0F38, 0xf6, 0xf6, ANY }, BY_W, INTEGER | WRITES_VVVV }, // mulx
	{ { MAP_0F38, 0xf5, 0xf7, ANY }, BY_W, INTEGER }, // pdep, pext, shlx

	{ { MAP_0F3A, 0x0a, 0x0a, NP }, 2, LOADS }, // vrndscalesh
	{ { MAP_0F3A, 0x08, 0x66, NP | EVEN }, FULL, LOADS | FP16 }, // vrndscaleph, vfpclassph
	{ { MAP_0F3A, 0x0a, 0x0a, ANY }, 4, LOADS }, // vroundss
	{ { MAP_0F3A, 0x0b, 0x0b, ANY }, 8, LOADS },
	{ { MAP_0F3A, 0x14, 0x14, ANY }, 1, TO_GPR }, // vpextr
	{ { MAP_0F3A, 0x15, 0x15, ANY }, 2, TO_GPR },
	{ { MAP_0F3A, 0x16, 0x16, ANY }, BY_W, TO_GPR },
	{ { MAP_0F3A, 0x17, 0x17, ANY }, 4, TO_GPR }, // vextractps
	{ { MAP_0F3A, 0x18, 0x18, ANY }, 16, LOADS }, // vinsertf, vextractf
	{ { MAP_0F3A, 0x19, 0x19, ANY }, 16, STORES },
	{ { MAP_0F3A, 0x1a, 0x1a, ANY }, 32, LOADS },
	{ { MAP_0F3A, 0x1b, 0x1b, ANY }, 32, STORES },
	{ { MAP_0F3A, 0x1d, 0x1d, ANY }, HALF, STORES }, // vcvtps2ph
	{ { MAP_0F3A, 0x20, 0x20, ANY }, 1, FROM_GPR }, // vpinsrb
	{ { MAP_0F3A, 0x21, 0x21, ANY }, 4, LOADS }, // vinsertps
	{ { MAP_0F3A, 0x22, 0x22, ANY }, BY_W, FROM_GPR }, // vpinsrd
	{ { MAP_0F3A, 0x27, 0x67, NP | ODD }, 2, LOADS }, // vgetmantsh, vreducesh, vfpclasssh
	{ { MAP_0F3A, 0x27, 0x27, ANY }, BY_W, LOADS }, // vgetmantss
	{ { MAP_0F3A, 0x38, 0x38, ANY }, 16, LOADS }, // vinserti, vextracti
	{ { MAP_0F3A, 0x39, 0x39, ANY }, 16, STORES },
	{ { MAP_0F3A, 0x3a, 0x3a, ANY }, 32, LOADS },
	{ { MAP_0F3A, 0x3b, 0x3b, ANY }, 32, STORES },
	{ { MAP_0F3A, 0x51, 0x67, ODD | EVEX }, BY_W, LOADS }, // vrangess to vfpclassss
	{ { MAP_0F3A, 0x60, 0x63, ANY }, 16, LOADS | KILLS_FLAGS }, // vpcmpistri
	{ { MAP_0F3A, 0x6a, 0x6a, ANY }, 4, LOADS }, // Scalar FMA4.
	{ { MAP_0F3A, 0x6b, 0x6b, ANY }, 8, LOADS },
	{ { MAP_0F3A, 0x6e, 0x6e, ANY }, 4, LOADS },
	{ { MAP_0F3A, 0x6f, 0x6f, ANY }, 8, LOADS },
	{ { MAP_0F3A, 0x7a, 0x7a, ANY }, 4, LOADS },
	{ { MAP_0F3A, 0x7b, 0x7b, ANY }, 8, LOADS },
	{ { MAP_0F3A, 0x7e, 0x7e, ANY }, 4, LOADS },
	{ { MAP_0F3A, 0x7f, 0x7f, ANY }, 8, LOADS },
	{ { MAP_0F3A, 0xc2, 0xc2, NP }, FULL, LOADS | FP16 }, // vcmpph
	{ { MAP_0F3A, 0xc2, 0xc2, PF3 }, 2, LOADS },
	{ { MAP_0F3A, 0xf0, 0xf0, ANY }, BY_W, FROM_GPR | WRITES_REG }, // rorx

	{ { MAP_5, 0x11, 0x11, ANY }, 2, STORES }, // vmovsh
	{ { MAP_5, 0x1d, 0x1d, NP }, 4, LOADS }, // vcvtss2sh
	{ { MAP_5, 0x2a, 0x2a, ANY }, BY_W, FROM_GPR }, // vcvtsi2sh
	{ { MAP_5, 0x2c, 0x2d, ANY }, 2, LOADS | WRITES_REG }, // vcvtsh2si
	{ { MAP_5, 0x2e, 0x2f, ANY }, 2, LOADS | KILLS_FLAGS }, // vcomish
	{ { MAP_5, 0x5a, 0x5a, NP }, QUARTER, LOADS | FP16 }, // vcvtph2pd
	{ { MAP_5, 0x5a, 0x5a, PF2 }, 8, LOADS }, // vcvtsd2sh
	{ { MAP_5, 0x5b, 0x5b, NP }, FULL, LOADS }, // vcvtdq2ph
	{ { MAP_5, 0x5b, 0x5b, ANY }, HALF, LOADS | FP16 }, // vcvtph2dq
	{ { MAP_5, 0x10, 0x5f, PF3 }, 2, LOADS }, // Scalar arithmetic.
	{ { MAP_5, 0x51, 0x5f, NP }, FULL, LOADS | FP16 },
	{ { MAP_5, 0x6e, 0x6e, ANY }, 2, FROM_GPR }, // vmovw
	{ { MAP_5, 0x78, 0x79, NP }, HALF, LOADS | FP16 }, // vcvtph2udq
	{ { MAP_5, 0x78, 0x79, PF3 }, 2, LOADS | WRITES_REG }, // vcvtsh2usi
	{ { MAP_5, 0x78, 0x7b, P66 }, QUARTER, LOADS | FP16 }, // vcvtph2qq
	{ { MAP_5, 0x7b, 0x7b, PF3 }, BY_W, FROM_GPR }, // vcvtusi2sh
	{ { MAP_5, 0x7c, 0x7d, ANY }, FULL, LOADS | FP16 }, // vcvtph2w
	{ { MAP_5, 0x7e, 0x7e, ANY }, 2, TO_GPR }, // vmovw

	{ { MAP_6, 0x13, 0x13, P66 }, HALF, LOADS | FP16 }, // vcvtph2psx
	{ { MAP_6, 0x56, 0xd7, PF3 | PF2 | EVEN }, FULL, LOADS }, // Complex multiplication.
	{ { MAP_6, 0x56, 0xd7, PF3 | PF2 | ODD }, 4, LOADS },
	{ { MAP_6, 0x97, 0x97, ANY }, FULL, LOADS | FP16 }, // vfmsubaddph
	{ { MAP_6, 0xa7, 0xa7, ANY }, FULL, LOADS | FP16 },
	{ { MAP_6, 0xb7, 0xb7, ANY }, FULL, LOADS | FP16 },
	{ { MAP_6, 0x00, 0xff, EVEN }, FULL, LOADS | FP16 }, // Packed arithmetic.
	{ { MAP_6, 0x00, 0xff, ODD }, 2, LOADS }, // Scalar arithmetic.

	{ { MAP_XOP9, 0x01, 0x02, ANY }, BY_W, FROM_GPR | WRITES_VVVV }, // TBM
	{ { MAP_XOP9, 0x12, 0x12, ANY }, 0, TO_GPR }, // slwpcb
	{ { MAP_XOP9, 0x82, 0x82, ANY }, 4, LOADS }, // vfrczss
	{ { MAP_XOP9, 0x83, 0x83, ANY }, 8, LOADS },
	{ { MAP_XOPA, 0x10, 0x10, ANY }, BY_W, FROM_GPR | WRITES_REG }, // bextr
	{ { MAP_XOPA, 0x12, 0x12, ANY }, 4, FROM_GPR | WRITES_VVVV }, // lwpins
};

static const struct vector_row *find_row(union variant variant)
{
	static const struct vector_row usual = { .width = FULL, .traits = LOADS };

	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
		if (pattern_matches(&rows[i].pattern, variant))
			return &rows[i];
	}
	return &usual;
}

static int8_t immediate_size(union variant variant)
{
	if (variant.map == MAP_0F)
		return (variant.opcode >= 0x70 && variant.opcode <= 0x73) ||
				       (variant.opcode >= 0xc2 && variant.opcode <= 0xc6)
			       ? 1
			       : 0;
	if (variant.map == MAP_XOPA)
		return 4;
	return variant.map == MAP_0F3A || variant.map == MAP_XOP8 ? 1 : 0;
}

bool vector_form(union variant variant, struct form *ret)
{
	if (!is_known_vector_opcode(variant))
		return false;

	const struct vector_row *row = find_row(variant);
	int element = width_in_bytes(BY_W, variant);
	int width = width_in_bytes(row->width, variant);
	if (variant.broadcast)
		width = row->traits & FP16 ? 2 : element;

	int displacement_unit = width;
	if (row->traits & PACKS)
		displacement_unit = variant.opcode < 0x80 ? element / 4 : element;

	struct form form = { .traits = row->traits,
			     .width = (int16_t)width,
			     .immediate = immediate_size(variant) };
	if (variant.encoding == ENCODING_EVEX && displacement_unit)
		form.displacement_shift = __builtin_ctz(displacement_unit);
	if (row->traits & VECTOR_INDEX)
		form.special = row->traits & (LOADS | STORES) ? SPECIAL_GATHER : SPECIAL_NOP;
	*ret = form;
	return true;
}

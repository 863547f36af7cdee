// Lists the VEX, XOP and EVEX opcodes that decode_vector.c is known to describe rightly.
//
// Each extension brings surprises: APX's forms may keep the flags and do not scale their
// displacement, and some of AMX's read a general register. So an opcode that is not listed does not
// decode, and runs in place. APX, AVX10.2, MOVRS and the AMX forms after AMX-COMPLEX are not
// listed.
#include "disasm/known_opcodes.h"

#include <glib.h>
#include <stdlib.h>

static const struct opcode_list {
	uint8_t map; // enum opcode_map
	uint32_t constraints; // enum constraint
	const char *opcodes; // These are numbers and ranges, in hex.
} lists[] = {
	{ MAP_0F, VEX | NP,
	  "10-17 28-29 2b 2e-2f 41-42 44-47 4a-4b 50-5f 77 90-93 98-99 ae c2 c6" },
	{ MAP_0F, VEX | P66,
	  "10-17 28-29 2b 2e-2f 41-42 44-47 4a-4b 50-51 54-76 7c-7f 90-93 98-99 c2 c4-c6 d0-ef "
	  "f1-fe" },
	{ MAP_0F, VEX | PF3, "10-12 16 2a 2c-2d 51-53 58-5f 6f-70 7e-7f c2 e6" },
	{ MAP_0F, VEX | PF2, "10-12 2a 2c-2d 51 58-5a 5c-5f 70 7c-7d 92-93 c2 d0 e6 f0" },
	{ MAP_0F38, VEX | NP, "49 50-51 5e 6c b0 d2-d3 da f2-f3 f5 f7" },
	{ MAP_0F38, VEX | P66,
	  "00-0f 13 16-1a 1c-1e 20-25 28-41 45-47 49 4b 50-53 58-5a 5e 6c 78-79 8c 8e 90-93 96-9f "
	  "a6-b1 b4-bf cf d2-d3 da-ef f7" },
	{ MAP_0F38, VEX | PF3, "4b 50-51 5c 5e 72 b0-b1 d2-d3 da f5 f7" },
	{ MAP_0F38, VEX | PF2, "49 4b 50-51 5c 5e b0 cb-cd da f5-f7" },
	{ MAP_0F3A, VEX | P66,
	  "00-02 04-06 08-0f 14-19 1d 20-22 30-33 38-39 40-42 44 46 48-4c 5c-63 68-6f 78-7f ce-cf "
	  "de-df" },
	{ MAP_0F3A, VEX | PF2, "f0" },
	{ MAP_XOP8, VEX | NP, "85-87 8e-8f 95-97 9e-9f a2-a3 a6 b6 c0-c3 cc-cf ec-ef" },
	{ MAP_XOP9, VEX | NP, "01-02 12 80-83 90-9b c1-c3 c6-c7 cb d1-d3 d6-d7 db e1-e3" },
	{ MAP_XOPA, VEX | NP, "10 12" },
	{ MAP_0F, EVEX | NP, "10-17 28-29 2b 2e-2f 51 54-5f 78-79 c2 c6" },
	{ MAP_0F, EVEX | P66,
	  "10-17 28-29 2b 2e-2f 51 54-76 78-7b 7e-7f c2 c4-c6 d1-d6 d8-ef f1-f6 f8-fe" },
	{ MAP_0F, EVEX | PF3, "10-12 16 2a 2c-2d 51 58-5f 6f-70 78-7b 7e-7f c2 e6" },
	{ MAP_0F, EVEX | PF2, "10-12 2a 2c-2d 51 58-5a 5c-5f 6f-70 78-7b 7f c2 e6" },
	{ MAP_0F38, EVEX | P66,
	  "00 04 0b-0d 10-16 18-2d 30-40 42-47 4c-55 58-5b 62-66 70-73 75-7f 83 88-8b 8d 8f-93 "
	  "96-a3 a6-af b4-bf c4 c6-c8 ca-cd cf dc-df" },
	{ MAP_0F38, EVEX | PF3, "10-15 20-2a 30-35 38-3a 52 72" },
	{ MAP_0F38, EVEX | PF2, "52-53 68 72 9a-9b aa-ab" },
	{ MAP_0F3A, EVEX | NP, "08 0a 26-27 56-57 66-67 c2" },
	{ MAP_0F3A, EVEX | P66,
	  "00-01 03-05 08-0b 0f 14-1b 1d-23 25-27 38-3b 3e-3f 42-44 50-51 54-57 66-67 70-73 "
	  "ce-cf" },
	{ MAP_0F3A, EVEX | PF3, "c2" },
	{ MAP_5, EVEX | NP, "1d 2e-2f 51 58-5f 78-79 7c-7d" },
	{ MAP_5, EVEX | P66, "1d 5a-5b 6e 78-7e" },
	{ MAP_5, EVEX | PF3, "10-11 2a 2c-2d 51 58-5f 78-79 7b 7d" },
	{ MAP_5, EVEX | PF2, "5a 7a 7d" },
	{ MAP_6, EVEX | NP, "13" },
	{ MAP_6, EVEX | P66, "13 2c-2d 42-43 4c-4f 96-9f a6-af b6-bf" },
	{ MAP_6, EVEX | PF3, "56-57 d6-d7" },
	{ MAP_6, EVEX | PF2, "56-57 d6-d7" },
};

static bool lists_variant(const struct opcode_list *list, union variant variant)
{
	for (char *next = (char *)list->opcodes; *next;) {
		struct pattern pattern = { .map = list->map, .constraints = list->constraints };

		pattern.first = strtoul(next, &next, 16);
		pattern.last = *next == '-' ? strtoul(next + 1, &next, 16) : pattern.first;
		if (pattern_matches(&pattern, variant))
			return true;
	}
	return false;
}

bool is_known_vector_opcode(union variant variant)
{
	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
		if (lists[i].map == variant.map && lists_variant(&lists[i], variant))
			return true;
	}
	return false;
}

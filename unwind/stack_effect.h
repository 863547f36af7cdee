// Tells what single instructions do to rsp, rbp and the flow of control.
//
// Neighbouring frames lead through the same code, and capstone is slow, so each instruction of a
// module is decoded once.
#pragma once

#include <stdint.h>

struct module;

enum effect_kind {
	EFFECT_UNDECODABLE,
	EFFECT_NONE,
	EFFECT_NOP,
	// These bytes are harmless if they run, but are more likely the gap between two sections.
	EFFECT_ZEROS,
	EFFECT_PUSH, // It pushes `source`.
	EFFECT_POP, // It pops into `target`.
	EFFECT_LEAVE,
	EFFECT_ASSIGN, // target = source + amount
	EFFECT_STORE_RBP, // *(source + amount) = rbp
	EFFECT_LOAD_RBP, // rbp = *(source + amount)
	EFFECT_CALL,
	EFFECT_BRANCH, // It may jump by `amount`, from its end.
	// The next instruction does not run after these.
	EFFECT_JUMP, // It jumps by `amount`.
	EFFECT_INDIRECT_JUMP,
	EFFECT_RETURN,
	EFFECT_HALT,
};

enum effect_operand { OPERAND_OTHER, OPERAND_RSP, OPERAND_RBP };

struct stack_effect {
	int32_t amount;
	uint8_t kind; // enum effect_kind
	uint8_t size; // It is the instruction's, or 1 if that is undecodable.
	uint8_t target; // enum effect_operand
	uint8_t source;
};

struct stack_effect stack_effect_at(struct module *module, uint64_t offset);

struct stack_effects;
void stack_effects_destroy(struct stack_effects *effects);

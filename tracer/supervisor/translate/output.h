// Emitted code, with the recovery records that lead back from any point in it to the program's own
// state.
//
// A thread can be stopped between any two of our instructions. The recovery record in force there
// says which original instruction is next, and what we have done to the registers meanwhile.
#pragma once

#include <glib.h>

#include "disasm/relocate.h"
#include "tracer/agent/abi.h"

enum recovery_flags {
	RECOVERY_VERBATIM = 1, // The code is a plain copy: the pc advances with it.
	RECOVERY_R10_LIVE = 2, // The program's r10 is in the register, not yet in memory.
	RECOVERY_R11_LIVE = 4,
	RECOVERY_FLAGS_SPILLED = 8, // The program's flags are in the thread's `flags`.
	RECOVERY_PC_IN_R10 = 16,
	RECOVERY_COUNTED = 32, // The instruction's accesses have been counted, but it has not run.
	// It has run in part, and nothing is counted: see unsettled_exit().
	RECOVERY_UNSETTLED = 64,
	RECOVERY_BUSY = 128, // It has run, and the thread is on its way to the agent.
};

// Where the program's value of a borrowed register is.
enum save_place { IN_R10, IN_R11, IN_SPILL, ON_STACK };

// ON_STACK, from the program's rsp: below the red zone, inside a trampoline's frame. The real rsp
// must be at or below it, or a signal could overwrite it once the supervisor has died.
enum { BORROW_OFFSET = 8 - TRAMPOLINE_FRAME };

struct recovery {
	uint64_t tagged_pc;
	uint32_t at; // An offset from the output's base.
	int16_t stack; // The program's rsp minus the real one.
	uint8_t flags;
	uint8_t borrowed : 5; // enum gpr
	uint8_t place : 2;
	// A call has pushed our own return address, and the program's is in r11.
	uint8_t owes_return_address : 1;
};

struct output {
	struct code code;
	uint64_t base;
	GArray *recoveries; // In order of `at`.
	struct recovery state; // What holds before the next instruction to be emitted.
};

static inline uint32_t output_offset(const struct output *out)
{
	return code_address(&out->code) - out->base;
}

static inline struct memory_operand thread_field(int32_t offset)
{
	return via_gs(based(GPR_NONE, offset));
}

static inline struct memory_operand saved_register(enum gpr reg)
{
	return thread_field(THREAD_FIELD(registers) + 8 * (int32_t)reg);
}

// From here on the instruction at `tagged_pc` is next, and nothing is out of place.
void record_boundary(struct output *out, uint64_t tagged_pc);
// The current instruction has run; the one at `tagged_pc` is next.
void record_done(struct output *out, uint64_t tagged_pc);
void record_flags(struct output *out, enum recovery_flags add, enum recovery_flags remove);
void record_stack(struct output *out, int distance);
// The current instruction has run, and the next one's pc is in r10.
void record_jumping(struct output *out);
void record_owed_return_address(struct output *out, bool owed);

// Emit the saving and the restoring of a register, with their recovery records.
void borrow_register(struct output *out, enum gpr reg, enum save_place place);
void return_register(struct output *out);

// Returns the recovery record in force at `offset`, with its tagged pc advanced to there. There
// must be one.
struct recovery recovery_at(const GArray *recoveries, uint32_t offset);
// Returns where a thread goes from a RECOVERY_UNSETTLED instruction at `offset`: the code of the
// second recovery record after it, which counts the finished part.
uint32_t unsettled_exit(const GArray *recoveries, uint32_t offset);

// Writes a recovery record wherever emitted code changes what is out of place.
#include "tracer/supervisor/translate/output.h"

#include "tracer/base/bisect.h"

static struct recovery *last_recovery(const struct output *out)
{
	return out->recoveries->len
		       ? &g_array_index(out->recoveries, struct recovery, out->recoveries->len - 1)
		       : NULL;
}

static void record_state(struct output *out)
{
	out->state.at = output_offset(out);
	struct recovery *last = last_recovery(out);
	if (last && last->at == out->state.at) {
		out->recoveries->len--;
		last = last_recovery(out);
	}
	// One recovery record serves a whole run of copied instructions.
	if (last && last->flags == RECOVERY_VERBATIM && out->state.flags == RECOVERY_VERBATIM &&
	    out->state.tagged_pc - last->tagged_pc == out->state.at - last->at)
		return;
	g_array_append_val(out->recoveries, out->state);
}

void record_boundary(struct output *out, uint64_t tagged_pc)
{
	out->state = (struct recovery){ .tagged_pc = tagged_pc, .borrowed = GPR_NONE };
	record_state(out);
}

void record_done(struct output *out, uint64_t tagged_pc)
{
	out->state.tagged_pc = tagged_pc;
	record_flags(out, 0, RECOVERY_VERBATIM | RECOVERY_COUNTED | RECOVERY_UNSETTLED);
}

void record_flags(struct output *out, enum recovery_flags add, enum recovery_flags remove)
{
	out->state.flags = (out->state.flags | add) & ~remove;
	record_state(out);
}

void record_stack(struct output *out, int distance)
{
	out->state.stack = (int16_t)distance;
	record_state(out);
}

void record_jumping(struct output *out)
{
	record_flags(out, RECOVERY_PC_IN_R10, RECOVERY_VERBATIM | RECOVERY_COUNTED);
}

void record_owed_return_address(struct output *out, bool owed)
{
	out->state.owes_return_address = owed;
	record_state(out);
}

// Stores `reg` in `place`, or loads it from there.
static void move_borrowed(struct output *out, enum opcode opcode, enum gpr reg,
			  enum save_place place)
{
	if (place == IN_R10 || place == IN_R11)
		emit_registers(&out->code, opcode, reg, place == IN_R10 ? GPR_R10 : GPR_R11);
	else if (place == IN_SPILL)
		emit_memory(&out->code, opcode, reg, thread_field(THREAD_FIELD(spill)));
	else
		emit_memory(&out->code, opcode, reg,
			    based(GPR_RSP, out->state.stack + BORROW_OFFSET));
}

void borrow_register(struct output *out, enum gpr reg, enum save_place place)
{
	move_borrowed(out, OP_STORE, reg, place);
	out->state.borrowed = reg;
	out->state.place = place;
	record_state(out);
}

void return_register(struct output *out)
{
	move_borrowed(out, OP_LOAD, out->state.borrowed, out->state.place);
	out->state.borrowed = GPR_NONE;
	record_state(out);
}

static const struct recovery *find_recovery(const GArray *recoveries, uint32_t offset)
{
	return &g_array_index(recoveries, struct recovery,
			      LAST_UP_TO(recoveries, struct recovery, at, offset));
}

struct recovery recovery_at(const GArray *recoveries, uint32_t offset)
{
	struct recovery recovery = *find_recovery(recoveries, offset);
	if (recovery.flags & RECOVERY_VERBATIM)
		recovery.tagged_pc += offset - recovery.at;
	return recovery;
}

uint32_t unsettled_exit(const GArray *recoveries, uint32_t offset)
{
	return find_recovery(recoveries, offset)[2].at;
}

// Writes a recovery record wherever emitted code changes what is out of place.
#include "tracer/supervisor/translate/output.h"

#include "tracer/base/bisect.h"

static struct mark *last_mark(const struct output *out)
{
	return out->marks->len ? &g_array_index(out->marks, struct mark, out->marks->len - 1)
			       : NULL;
}

static void record_state(struct output *out)
{
	out->state.at = output_offset(out);
	struct mark *last = last_mark(out);
	if (last && last->at == out->state.at) {
		out->marks->len--;
		last = last_mark(out);
	}
	// One mark serves a whole run of copied instructions.
	if (last && last->flags == MARK_VERBATIM && out->state.flags == MARK_VERBATIM &&
	    out->state.key - last->key == out->state.at - last->at)
		return;
	g_array_append_val(out->marks, out->state);
}

void mark_boundary(struct output *out, uint64_t key)
{
	out->state = (struct mark){ .key = key, .borrowed = GPR_NONE };
	record_state(out);
}

void mark_done(struct output *out, uint64_t key)
{
	out->state.key = key;
	mark_flags(out, 0, MARK_VERBATIM | MARK_COUNTED | MARK_UNSETTLED);
}

void mark_flags(struct output *out, enum mark_flags add, enum mark_flags remove)
{
	out->state.flags = (out->state.flags | add) & ~remove;
	record_state(out);
}

void mark_stack(struct output *out, int distance)
{
	out->state.stack = (int16_t)distance;
	record_state(out);
}

void mark_jumping(struct output *out)
{
	mark_flags(out, MARK_PC_IN_R10, MARK_VERBATIM | MARK_COUNTED);
}

void mark_owed_return_address(struct output *out, bool owed)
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

static const struct mark *find_mark(const GArray *marks, uint32_t offset)
{
	return &g_array_index(marks, struct mark, LAST_UP_TO(marks, struct mark, at, offset));
}

struct mark mark_at(const GArray *marks, uint32_t offset)
{
	struct mark mark = *find_mark(marks, offset);
	if (mark.flags & MARK_VERBATIM)
		mark.key += offset - mark.at;
	return mark;
}

uint32_t unsettled_exit(const GArray *marks, uint32_t offset)
{
	return find_mark(marks, offset)[2].at;
}

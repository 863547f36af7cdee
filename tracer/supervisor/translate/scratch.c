// Emits the moves that free r10, r11 and the flags. In the listings, `%gs:name` is that field of
// the thread's struct agent_thread.
#include "tracer/supervisor/translate/scratch.h"

//	mov	%gs:r10, %r10
//	mov	%gs:r11, %r11
void load_program_registers(struct output *out, unsigned registers)
{
	for (enum gpr reg = GPR_R10; reg <= GPR_R11; reg++) {
		if (registers & 1U << reg)
			emit_memory(&out->code, OP_LOAD, reg, saved_register(reg));
	}
}

void record_live_registers(struct output *out, unsigned registers)
{
	record_flags(out,
		     (registers & R10_BIT ? RECOVERY_R10_LIVE : 0) |
			     (registers & R11_BIT ? RECOVERY_R11_LIVE : 0),
		     0);
}

//	mov	%r10, %gs:r10
//	mov	%r11, %gs:r11
void store_program_registers(struct output *out, unsigned registers, uint64_t next_tagged)
{
	record_done(out, next_tagged);
	record_live_registers(out, registers);
	for (enum gpr reg = GPR_R10; reg <= GPR_R11; reg++) {
		if (registers & 1U << reg)
			emit_memory(&out->code, OP_STORE, reg, saved_register(reg));
	}
}

//	mov	%rax, %r10
//	lahf
//	seto	%al
//	mov	%eax, %gs:flags
//	mov	%r10, %rax
void spill_flags(struct output *out)
{
	borrow_register(out, GPR_RAX, IN_R10);
	emit_flags_to_ax(&out->code);
	emit_memory(&out->code, OP_STORE32, GPR_RAX, thread_field(THREAD_FIELD(flags)));
	out->state.flags |= RECOVERY_FLAGS_SPILLED;
	return_register(out);
}

//	mov	%rax, %r10
//	mov	%gs:flags, %eax
//	add	$127, %al			# It overflows if al is 1.
//	sahf
//	mov	%r10, %rax
void restore_flags(struct output *out)
{
	borrow_register(out, GPR_RAX, IN_R10);
	emit_memory(&out->code, OP_LOAD32, GPR_RAX, thread_field(THREAD_FIELD(flags)));
	emit_flags_from_ax(&out->code);
	out->state.flags &= ~RECOVERY_FLAGS_SPILLED;
	return_register(out);
}

//	lea	operand, %r11
//	mov	%fs:0, %r10			# These two only with a segment.
//	lea	(%r11,%r10), %r11
void emit_operand_address(struct output *out, const struct insn *insn,
			  struct memory_operand operand)
{
	struct code *code = &out->code;
	enum segment segment = operand.segment;
	operand.segment = SEGMENT_NONE;
	if (operand.base == GPR_RIP_RELATIVE ||
	    operand.displacement != (int32_t)operand.displacement) {
		emit_constant(code, GPR_R11, operand.displacement);
	} else {
		load_program_registers(out, 1U << operand.base | 1U << operand.index);
		emit_memory(code, insn->address32 ? OP_LEA32 : OP_LEA, GPR_R11, operand);
	}
	if (segment == SEGMENT_NONE)
		return;
	// The ABI has the first word of a thread's control block point to itself.
	struct memory_operand self = based(GPR_NONE, 0);
	self.segment = SEGMENT_FS;
	emit_memory(code, OP_LOAD, GPR_R10,
		    segment == SEGMENT_FS ? self : thread_field(THREAD_FIELD(program_gs)));
	emit_memory(code, OP_LEA, GPR_R11, indexed(GPR_R11, GPR_R10, 1, 0));
}

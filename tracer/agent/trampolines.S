// The ways into and out of the agent. A trampoline saves the program's registers in its struct
// agent_thread, calls a handler on the agent's own stack, and leaves as the handler says.

#include <asm/prctl.h>
#include <asm/unistd.h>

#include "tracer/agent/offsets.h"

#define AREA(offset) %gs:((offset) - THREAD_SIZE)
#define AGENT(offset) agent + (offset)(%rip)

#define RED_ZONE 128

// Offsets of the saved registers.
#define RAX 0
#define RBX 24
#define RSP 32
#define R10 80
#define R11 88

// The words of a stack trampoline's frame.
#define ARGUMENT 0(%rsp)
#define OLD_RAX 8(%rsp)
#define OLD_R11 16(%rsp)
#define OLD_FLAGS 24(%rsp)
#define OLD_RCX 32(%rsp)
#define QUICK_TARGET OLD_RCX
#define RETURN_ADDRESS TRAMPOLINE_FRAME(%rsp)

// Applies `action` to the registers that a handler may change, but for rax, r10 and r11.
.macro argument_registers action
	\action 8, %rcx
	\action 16, %rdx
	\action 48, %rsi
	\action 56, %rdi
	\action 64, %r8
	\action 72, %r9
.endm

// These are saved for unwinding and for the supervisor. A handler preserves them, as any C function.
.macro preserved_registers action
	\action RBX, %rbx
	\action 40, %rbp
	\action 96, %r12
	\action 104, %r13
	\action 112, %r14
	\action 120, %r15
.endm

.macro save offset, register
	mov \register, \offset(%r11)
.endm

.macro restore offset, register
	mov \offset(%rbx), \register
.endm

.macro flags_to_ax
	lahf
	seto %al
.endm

.macro flags_from_ax
	add $127, %al
	sahf
.endm

// r11 is the thread and r10 the argument.
.macro run handler
	argument_registers save
	preserved_registers save
	mov %r11, %rbx
	lea THREAD_SIZE(%r11), %rsp
	mov %r11, %rdi
	mov %r10, %rsi
	call \handler
	jmp leave_agent
.endm

.macro gs_trampoline handler
	mov AREA(THREAD_SELF), %r11
	save RAX, %rax
	flags_to_ax
	save THREAD_FLAGS, %rax
	save RSP, %rsp
	run \handler
.endm

.macro native_gs_trampoline handler
	mov %r10, AREA(R10)
	mov %r11, AREA(R11)
	gs_trampoline \handler
.endm

// From the FS base in rax to the address of its entry in threads_by_fs.
.macro fs_entry register, low32, low16
	xor \low32, \low32
	crc32 %rax, \register
	movzwl \low16, \low32
	shl $3, \low32
	add AGENT(AGENT_THREADS_BY_FS), \register
.endm

// Sets r11 to the first thread whose `field` equals `value`, or jumps to `otherwise`.
.macro scan_threads field, value, otherwise
	mov AGENT(AGENT_FIRST_THREAD), %r11
	jmp 8f
7:	add AGENT(AGENT_THREAD_STRIDE), %r11
8:	cmp AGENT(AGENT_THREADS_END), %r11
	jae \otherwise
	cmp \value, \field(%r11)
	jne 7b
.endm

.macro fill_frame
	mov %rax, OLD_RAX
	mov %r11, OLD_R11
	flags_to_ax
	mov %rax, OLD_FLAGS
.endm

.macro restore_from_frame
	mov OLD_FLAGS, %rax
	flags_from_ax
	mov OLD_RAX, %rax
	mov OLD_R11, %r11
.endm

// Sets r11 to the thread, or jumps to `otherwise`. Changes rax.
.macro look_up_thread otherwise
	cmpb $0, AGENT(AGENT_OWNS_GS)
	je 6f
	mov AREA(THREAD_SELF), %r11
	jmp 1f
6:	rdfsbase %rax
	// A guess that the processor can run ahead with.
	mov AGENT(AGENT_FIRST_THREAD), %r11
	cmp %rax, THREAD_FS(%r11)
	je 1f
	fs_entry %r11, %r11d, %r11w
	mov (%r11), %r11
	test %r11, %r11
	jz \otherwise
	cmp %rax, THREAD_FS(%r11)
	jne \otherwise
1:
.endm

// The frame is filled. At the label `found`, r11 is the thread already.
.macro finish_stack_trampoline handler, found
	look_up_thread 4f
.ifnb \found
\found:
.endif
	mov OLD_RAX, %rax
	save RAX, %rax
	mov OLD_R11, %rax
	save R11, %rax
	mov OLD_FLAGS, %rax
	save THREAD_FLAGS, %rax
	lea TRAMPOLINE_FRAME(%rsp), %rax
	save RSP, %rax
	save R10, %r10
	mov ARGUMENT, %r10
	run \handler
4:	mov %rcx, OLD_RCX
	scan_threads THREAD_FS, %rax, 5f
	fs_entry %rcx, %ecx, %cx
	mov %r11, (%rcx)
2:	mov OLD_RCX, %rcx
	jmp 1b
5:	mov $__NR_gettid, %eax
	syscall
	scan_threads THREAD_TID, %eax, unknown_thread
	cmpl $0, THREAD_SHARES_FS(%r11)
	jne 2b
	rdfsbase %rax
	save THREAD_FS, %rax
	jmp 2b
.endm

.macro stack_trampoline handler
	fill_frame
	finish_stack_trampoline \handler
.endm

// Sets QUICK_TARGET from entry eax of one of the thread's tables of inner jumps. Jumps to `otherwise`
// if that is not the argument's, or if the thread is to stop.
.macro find_quick_target table, bits, otherwise
	shl $4, %eax
	add %rax, %r11
	mov \table + 8(%r11), %rax
	mov %rax, QUICK_TARGET
	mov \table(%r11), %rax
	and $-(16 << \bits), %r11
	cmp ARGUMENT, %rax
	jne \otherwise
	cmpq $0, QUICK_TARGET
	je \otherwise
	cmpl $0, THREAD_STOP(%r11)
	jne \otherwise
.endm

.macro hook_to_rax
	lea agent_code(%rip), %rax
	add ARGUMENT, %rax
.endm

.macro find_inner_target otherwise
	imul $0x9e3779b1, ARGUMENT, %eax
	shr $32 - INNER_JUMP_BITS, %eax
	find_quick_target THREAD_INNER_JUMPS, INNER_JUMP_BITS, \otherwise
.endm

.macro find_hook_target
	hook_to_rax
	mov HOOK_ALLOCATOR(%rax), %eax
	and $(1 << HOOK_JUMP_BITS) - 1, %eax
	find_quick_target THREAD_HOOK_JUMPS, HOOK_JUMP_BITS, found_hook
.endm

// Does what record_entry() does for a plain malloc, inside `depth` other calls.
.macro enter_malloc depth
.set call, THREAD_CALLS + \depth * CALL_LENGTH
.irp word, 0, 8
	hook_to_rax
	mov \word(%rax), %rax
	mov %rax, call + \word(%r11)
.endr
	mov RETURN_ADDRESS, %rax
	mov %rax, call + CALL_RETURN_ADDRESS(%r11)
	lea RETURN_ADDRESS, %rax
	mov %rax, call + CALL_STACK_POINTER(%r11)
	mov %rax, THREAD_CALL_LIMIT(%r11)
	movq $0, call + CALL_POINTER(%r11)
	mov %rdi, call + CALL_SIZE(%r11)
	movq $0, call + CALL_DETAIL(%r11)
	movb $0, THREAD_ENDS_QUIETLY(%r11)
	movl $\depth + 1, THREAD_DEPTH(%r11)
.endm

.macro take_quick_jump
	restore_from_frame
	jmp *QUICK_TARGET
.endm

.macro stack_trampoline_frame
	lea -TRAMPOLINE_FRAME(%rsp), %rsp
.endm

.macro landing_pad
0:	lea TRAMPOLINE_FRAME(%rsp), %rsp
.if . - 0b != LANDING_PAD_SIZE
.error "LANDING_PAD_SIZE"
.endif
.endm

// Makes a system call of ours on the program's stack, and changes no register or flag.
.macro quiet_syscall number, first, second
.irp register, rax, rcx, rdx, rsi, rdi, r10, r11
	push %\register
.endr
	mov \second, %rsi
	mov $\first, %edi
	mov $0, %edx
	mov $8, %r10d
	mov $\number, %eax
	syscall
.irp register, r11, r10, rdi, rsi, rdx, rcx, rax
	pop %\register
.endr
.endm

.macro restore_all
	argument_registers restore
	restore THREAD_FLAGS, %rax
	flags_from_ax
	restore RAX, %rax
	restore R10, %r10
	restore R11, %r11
	restore RSP, %rsp
.endm

	.section .text.trampolines, "ax"
	.globl agent_code
	.hidden agent_code
agent_code:
#define TRAMPOLINE(name, label) .long label - agent_code
#include "tracer/agent/trampoline_list.h"

	.p2align 4
jump:
	gs_trampoline on_jump
system_call:
	gs_trampoline on_syscall
count:
	gs_trampoline on_count
stale:
	gs_trampoline on_stale
resume:
	native_gs_trampoline on_resume
signal_return:
	native_gs_trampoline on_signal_return
at_syscall:
	syscall
after_syscall:
	native_gs_trampoline on_syscall_done

// The quick way serves the entry of a plain malloc, and that of a free which only carries on the
// work of the outermost one, as in operator delete.
	.p2align 4
hook:
	fill_frame
quick_hook:
	look_up_thread slow_hook
	hook_to_rax
	mov HOOK_SIGNATURE(%rax), %eax
	and $0xffffff, %eax
	jnz not_malloc
	find_hook_target
	cmpl $1, THREAD_DEPTH(%r11)
	jae nested_malloc
	enter_malloc 0
	take_quick_jump
nested_malloc:
	ja found_hook
	lea RETURN_ADDRESS, %rax
	cmp THREAD_CALL_LIMIT(%r11), %rax
	je 2f // A tail call has no return of its own.
	enter_malloc 1
2:	take_quick_jump
not_malloc:
	cmpl $1, THREAD_DEPTH(%r11)
	jne found_hook
	cmp $PLAIN_FREE, %eax
	jne found_hook
	cmpb $0, THREAD_ENDS_QUIETLY(%r11)
	je found_hook
	cmp %rdi, THREAD_CALLS + CALL_POINTER(%r11)
	jne found_hook
	find_hook_target
	take_quick_jump
slow_hook:
	finish_stack_trampoline on_hook, found_hook

// The quick way serves a jump that stays inside the allocator and has been taken before.
	.p2align 4
inner_jump:
	fill_frame
quick_jump:
	look_up_thread slow_jump
	lea TRAMPOLINE_FRAME(%rsp), %rax
	cmp THREAD_CALL_LIMIT(%r11), %rax
	ja found_jump
	find_inner_target found_jump
	take_quick_jump
slow_jump:
	finish_stack_trampoline on_inner_jump, found_jump

// The quick way serves such a return too, and the end of a free. Only its last instruction,
// QUICK_EXIT_SIZE bytes long, runs with rsp moved.
	.p2align 4
inner_return:
	fill_frame
quick_return:
	look_up_thread slow_return
	lea RETURN_ADDRESS, %rax
	cmp THREAD_CALL_LIMIT(%r11), %rax
	jb return_inside
	cmpb $0, THREAD_ENDS_QUIETLY(%r11)
	je found_return
	cmpl $0, THREAD_STOP(%r11)
	jne found_return
	cmpb $0, AGENT(AGENT_OWNS_GS)
	je 2f
	// The return site has a copy, which finds the program's r10 and r11 in memory.
	save R10, %r10
	mov OLD_R11, %rax
	save R11, %rax
	movzwl ARGUMENT, %eax
	add AGENT(AGENT_JUMPS_IN_WORDS), %rax
	mov (, %rax, 8), %rax
	mov %rax, ARGUMENT
	mov -TAG_DISTANCE(%rax), %rax
	cmp RETURN_ADDRESS, %rax
	jne slow_return
2:	movl $0, THREAD_DEPTH(%r11)
	restore_from_frame
	ret $TRAMPOLINE_FRAME
return_inside:
	find_inner_target found_return
	restore_from_frame
	lea 8(%rsp), %rsp
	jmp *-8 + QUICK_TARGET
slow_return:
	mov RETURN_ADDRESS, %rax
	mov %rax, ARGUMENT
	finish_stack_trampoline on_inner_return, found_return
inner_system_call:
	stack_trampoline on_syscall
inner_resume:
	stack_trampoline_frame
	stack_trampoline on_resume
	landing_pad
at_inner_syscall:
	syscall
after_inner_syscall:
	stack_trampoline_frame
	stack_trampoline on_syscall_done

// The supervisor moves a child out of here before it runs. One that does run has no state of its
// own, and must not touch its parent's.
	.balign CLONE_STUB_SIZE
clone_stubs:
.set stub, 0
.rept CLONE_STUB_COUNT
	landing_pad
	syscall
	mov %rax, %rcx
	jrcxz 1f
	jmp after_clone
1:	mov AGENT(AGENT_CLONE_RETURNS + 8 * stub), %rcx
	jmp release_child
	.balign CLONE_STUB_SIZE
.set stub, stub + 1
.endr

after_clone:
	movzbl AGENT(AGENT_OWNS_GS), %ecx
	jrcxz 1f
	jmp after_syscall
1:	jmp after_inner_syscall

release_child:
	lea -RED_ZONE(%rsp), %rsp
	push %rcx
	movzbl AGENT(AGENT_OWNS_GS), %ecx
	jrcxz 1f
	mov AREA(THREAD_PROGRAM_GS), %rcx
	quiet_syscall __NR_arch_prctl, ARCH_SET_GS, %rcx
1:	mov (%rsp), %rcx
	ret $RED_ZONE

// A thread that the supervisor has let go alone has no state. It can only be at a breakpoint.
unknown_thread:
	lea agent_code(%rip), %r11
	mov ARGUMENT, %rax
	mov HOOK_BYPASS(%r11, %rax), %eax
	add %r11, %rax
	mov %rax, ARGUMENT
	restore_from_frame
	mov OLD_RCX, %rcx
	jmp *ARGUMENT

// rbx is the thread and eax a LEAVE_ value. The supervisor sets `stop` only before `leaving`.
	.p2align 4
leave_agent:
	cmpl $0, THREAD_STOP(%rbx)
leaving:
	jne safepoint
	cmp $LEAVE_BY_STACK, %eax
	jb leave_by_gs
	je leave_by_stack
	cmp $LEAVE_BY_LANDING, %eax
	je leave_by_landing
	ja leave_rarely
	// A real return keeps the processor's prediction of later ones right.
	restore_all
	restore RBX, %rbx
	lea -8(%rsp), %rsp
	ret
leave_by_landing:
	restore_all
	restore THREAD_RETURN_PC, %r10
	restore THREAD_TARGET, %r11
	restore RBX, %rbx
	push %r11
	ret
leave_by_gs:
	restore_all
	restore RBX, %rbx
	jmp *AREA(THREAD_TARGET)
leave_by_stack:
	restore_all
	stack_trampoline_frame
	restore THREAD_TARGET, %r11
	mov %r11, ARGUMENT
	restore R11, %r11
	restore RBX, %rbx
	jmp *ARGUMENT
leave_rarely:
	cmp $LEAVE_TO_SAFEPOINT, %eax
	je safepoint
	// Signals are unblocked only on the program's stack, where their handlers belong.
	restore_all
	lea -RED_ZONE(%rsp), %rsp
	push THREAD_TARGET(%rbx)
	push %rcx
	restore THREAD_OWED_MASK, %rcx
	jrcxz 1f
	movq $0, THREAD_OWED_MASK(%rbx)
	push %rcx
	mov %rsp, %rcx
	quiet_syscall __NR_rt_sigprocmask, 2, %rcx // SIG_SETMASK
	pop %rcx
1:	pop %rcx
	restore RBX, %rbx
	ret $RED_ZONE

// The supervisor takes the thread from this sleep.
safepoint:
	lea THREAD_SIZE - 16(%rbx), %r10
	movq $0, (%r10)
	movq $50000000, 8(%r10)
	mov %r10, %rdi
	mov $128, %esi // FUTEX_WAIT_PRIVATE
	xor %edx, %edx
	mov $__NR_futex, %eax
	syscall
	lea THREAD_SIZE(%rbx), %rsp
	mov %rbx, %rdi
	call on_safepoint
	jmp leave_agent
end:

	.section .note.GNU-stack, "", @progbits

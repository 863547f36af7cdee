// The labels of trampolines.S that the rest knows. The agent's code begins with their offsets, and
// enum trampoline numbers them; both are made from this list, by defining TRAMPOLINE(name, label).

// GS trampolines take their argument in r10, and the program's r10 and r11 from memory.
TRAMPOLINE(TO_JUMP, jump) // A pc.
TRAMPOLINE(TO_SYSCALL, system_call) // The tagged pc of the instruction.
TRAMPOLINE(TO_COUNT, count) // The offset of a counted_insn.
// Returns the offset of a word that holds the tagged pc of code that has changed.
TRAMPOLINE(TO_STALE, stale)

// Stack trampolines; see TRAMPOLINE_FRAME.
TRAMPOLINE(TO_INNER_JUMP, inner_jump) // A pc.
TRAMPOLINE(TO_INNER_RETURN, inner_return) // A pc that is still on the stack.
TRAMPOLINE(TO_HOOK, hook) // The offset of a cached_hook.
TRAMPOLINE(TO_INNER_SYSCALL, inner_system_call)

// Here every register is the program's, and the thread's `tagged_pc` is its pc.
TRAMPOLINE(AT_RESUME, resume)
TRAMPOLINE(AT_INNER_RESUME, inner_resume)
TRAMPOLINE(AT_SYSCALL, at_syscall) // And two bytes on, just after it.
TRAMPOLINE(AT_INNER_SYSCALL, at_inner_syscall) // Likewise. A landing pad comes before it.
TRAMPOLINE(AT_CLONE_STUBS, clone_stubs) // Each begins with a landing pad and a system call.
TRAMPOLINE(AT_SIGNAL_RETURN, signal_return) // The pc is `pc_after_signal`.

// Between the labels of a pair, the thread is bypassing the handlers and would not see a request to
// stop. It can be sent to the second label at any time: the handlers repeat nothing that it did.
TRAMPOLINE(AT_QUICK_HOOK, quick_hook)
TRAMPOLINE(AT_SLOW_HOOK, slow_hook)
TRAMPOLINE(AT_QUICK_JUMP, quick_jump)
TRAMPOLINE(AT_SLOW_JUMP, slow_jump)
TRAMPOLINE(AT_QUICK_RETURN, quick_return)
TRAMPOLINE(AT_SLOW_RETURN, slow_return)

// From here to AT_END the thread is leaving; from AT_SAFEPOINT on, it waits for the supervisor.
TRAMPOLINE(AT_LEAVE, leaving)
TRAMPOLINE(AT_SAFEPOINT, safepoint)
TRAMPOLINE(AT_END, end)

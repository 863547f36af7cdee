// The labels of gates.S that the rest knows. The agent's code begins with their offsets, and
// enum gate numbers them; both are made from this list, by defining GATE(name, label).

// GS gates take their argument in r10, and the program's r10 and r11 from memory.
GATE(GATE_JUMP, jump) // A pc.
GATE(GATE_HOOK, hook) // The offset of a cached_hook.
GATE(GATE_SYSCALL, system_call) // The key of the instruction.
GATE(GATE_COUNT, count) // The offset of a counted_insn.
GATE(GATE_STALE, stale) // The offset of a word that holds the key of code that has changed.

// Stack gates; see GATE_FRAME_SIZE.
GATE(GATE_INNER_JUMP, inner_jump) // A pc.
GATE(GATE_INNER_RETURN, inner_return) // A pc that is still on the stack.
GATE(GATE_INNER_HOOK, inner_hook)
GATE(GATE_INNER_SYSCALL, inner_system_call)

// Here every register is the program's, and the thread's `key` is its pc.
GATE(AT_RESUME, resume)
GATE(AT_INNER_RESUME, inner_resume)
GATE(AT_SYSCALL, at_syscall) // And two bytes on, just after it.
GATE(AT_INNER_SYSCALL, at_inner_syscall) // Likewise. A landing pad comes before it.
GATE(AT_CLONE_STUBS, clone_stubs) // Each begins with a landing pad and a system call.
GATE(AT_SIGNAL_RETURN, signal_return) // The pc is `pc_after_signal`.

// Up to the next of these, a jump within the allocator is bypassing the handlers. Nothing has
// changed yet, and the thread can be sent to the slow path instead.
GATE(AT_QUICK_JUMP, quick_jump)
GATE(AT_QUICK_RETURN, quick_return)
GATE(AT_QUICK_END, quick_end)
GATE(AT_SLOW_JUMP, slow_jump)
GATE(AT_SLOW_RETURN, slow_return)

// From here to AT_END the thread is leaving; from AT_PARK on, it waits for the supervisor.
GATE(AT_LEAVE, leaving)
GATE(AT_PARK, park)
GATE(AT_END, end)

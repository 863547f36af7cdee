// The numbers that trampolines.S and the linker script share with abi.h, which checks them.
#pragma once

// struct agent ends where the agent's code begins; the cache header follows that code.
#define AGENT_DATA_SIZE 0x200000
#define AGENT_CODE_SIZE 0x20000

#define AGENT_OWNS_GS 0x1000
#define AGENT_THREADS_BY_FS 0x1008
#define AGENT_FIRST_THREAD 0x1010
#define AGENT_THREADS_END 0x1018
#define AGENT_THREAD_STRIDE 0x1020
#define AGENT_JUMPS_IN_WORDS 0x1028
#define AGENT_CLONE_RETURNS 0x1030

// struct agent_thread ends at the thread's GS base, and the agent's stack with it. Once the
// supervisor has died, a signal handler may run on that stack too.
#define THREAD_SIZE 0x90000
#define THREAD_FLAGS 128
#define THREAD_TARGET 136
#define THREAD_SELF 144
#define THREAD_RETURN_PC 160
#define THREAD_STOP 168
#define THREAD_OWED_MASK 176
#define THREAD_PROGRAM_GS 192
#define THREAD_FS 448
#define THREAD_TID 456
#define THREAD_SHARES_FS 460
#define THREAD_CALL_LIMIT 512
#define THREAD_ENDS_QUIETLY 520
#define THREAD_INNER_JUMPS 528
#define THREAD_HOOK_JUMPS 16912
#define THREAD_DEPTH 19016
#define THREAD_CALLS 19056
#define INNER_JUMP_BITS 10
#define HOOK_JUMP_BITS 7

// struct active_call
#define CALL_STACK_POINTER 16
#define CALL_RETURN_ADDRESS 24
#define CALL_POINTER 32
#define CALL_SIZE 40
#define CALL_DETAIL 48
#define CALL_LENGTH 136

// struct cached_hook. The signature is the three bytes of its role, kind and form.
#define HOOK_ALLOCATOR 8
#define HOOK_SIGNATURE 12
#define HOOK_BYPASS 16
#define PLAIN_MALLOC 0
#define PLAIN_FREE 0x700

// This far before an entry in CONTEXT_PROGRAM lies its pc, by which an indirect jump checks it.
#define TAG_DISTANCE 13

// Code that calls a stack trampoline first moves rsp down this far, past the red zone, and stores
// the argument there. The trampoline uses the four words above it.
#define TRAMPOLINE_FRAME 168

// Nothing that is still needed may lie below rsp, where a signal frame would land. So a stack
// trampoline jumps to its target with the frame still in place, and a landing pad of this size
// drops it.
#define LANDING_PAD_SIZE 8

#define QUICK_EXIT_SIZE 4

// A call that makes a thread or process runs from a stub of its own, so that a child whom the
// supervisor never meets can tell where to go on.
#define CLONE_STUB_COUNT 8
#define CLONE_STUB_SIZE 64

// How a handler wants its thread to leave the agent.
#define LEAVE_BY_GS 0
#define LEAVE_BY_STACK 1
#define LEAVE_BY_RETURN 2
#define LEAVE_BY_LANDING 3
#define LEAVE_TO_ORIGINAL 4
#define LEAVE_TO_SAFEPOINT 5

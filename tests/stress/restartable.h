// Restartable sequences, in the area that glibc has registered. There is none if __rseq_size is 0.
#pragma once
#include "stress.h"
#include <sys/rseq.h>

// Defines a function that takes the area first, and runs `body` as a restartable sequence. It
// returns 1 if that was aborted, and 0 if it ran to its end.
#define RESTARTABLE_FUNC(name, body)                                        \
	ASM_FUNC(name, ".pushsection __rseq_cs,\"aw\"\n .balign 32\n"       \
		       "4: .long 0,0\n .quad 1f, 2f-1f, 3f\n .popsection\n" \
		       "lea 4b(%rip),%rax\n mov %rax,8(%rdi)\n"             \
		       "1: " body "\n"                                      \
		       "2: xor %eax,%eax\n ret\n"                           \
		       ".long 0x53053053\n"                                 \
		       "3: mov $1,%eax\n ret")

static inline struct rseq *own_rseq_area(void)
{
	return (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
}

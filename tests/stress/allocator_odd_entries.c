// The program's own allocator: free is one ret with other code right behind it, a loop branches to
// malloc's third byte, and calloc tail-calls malloc.
// report: unledgered=6000
#include "stress.h"

_Alignas(16) char pool[1 << 20];
size_t pool_used;

int behind_free(void);
ASM_FUNC(free, "ret\n behind_free: mov $5,%eax\n ret");
ASM_FUNC(malloc, "xor %ecx,%ecx\n 1: add $16,%rcx\n cmp %rdi,%rcx\n jb 1b\n"
		 "xadd %rcx,pool_used(%rip)\n lea pool(%rip),%rax\n add %rcx,%rax\n ret");
ASM_FUNC(calloc, "imul %rsi,%rdi\n jmp malloc");

int main(void)
{
	void *(*volatile allocate)(size_t, size_t) = calloc;
	void (*volatile release)(void *) = free;
	for (int i = 0; i < 3000; i++) {
		char *first = xmalloc(40), *second = allocate(3, 10);
		KEEP(second);
		CHECK_EQ((uintptr_t)second - (uintptr_t)first, 48);
		release(first);
		release(second);
		CHECK_EQ(behind_free(), 5);
	}
	return ok("allocator_odd_entries");
}

// An allocator whose second instruction is the target of a jump from GAP bytes away. A patch over
// its first five bytes would make that jump land in the middle of an instruction.
#include <stdio.h>

#ifndef GAP
#define GAP 1000
#endif

#define TEXT(number) #number
#define FILL(size) ".fill " TEXT(size) ", 1, 0xcc\n"

char pool[64];

__asm__(".pushsection .text\n"
	".globl take\n.type take, @function\n"
	"take: xor %edi, %edi\n"
	"1: lea pool(%rip), %rax\nadd %rdi, %rax\nret\n"
	".size take, . - take\n" FILL(GAP) "take_at: jmp 1b\n"
					   ".popsection");
char *take(size_t size);
char *take_at(size_t offset);

int main(void)
{
	printf("%td %td\n", take(8) - pool, take_at(16) - pool);
	return 0;
}

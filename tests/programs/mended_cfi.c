// Allocates below a frame whose call frame information is wrong in the file and mended in memory.
// Unwind rules come from the file, and libunwind reads memory, so the two disagree.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// It claims to be 0x78 bytes large, not 0x10. Three DW_CFA_nop mark the place.
void misdescribed(void (*callee)(void));
__asm__(".pushsection .text; .type misdescribed, @function; misdescribed: .cfi_startproc;"
	"sub $8, %rsp; .cfi_escape 0x0e, 0x78, 0, 0, 0; call *%rdi; add $8, %rsp;"
	".cfi_def_cfa_offset 8; ret; .cfi_endproc; .size misdescribed, . - misdescribed; "
	".popsection");

extern char unwind_tables[] __asm__("__GNU_EH_FRAME_HDR");
static void *volatile sink;

static __attribute__((noinline)) void allocate(void)
{
	sink = malloc(10);
}

int main(void)
{
	char *claim = unwind_tables;
	while (claim[0] != 0x0e || claim[1] != 0x78 || claim[2] || claim[3] || claim[4])
		claim++;
	char *page = claim + 1 - (uintptr_t)(claim + 1) % 4096;
	if (mprotect(page, 4096, PROT_READ | PROT_WRITE))
		return 1;
	claim[1] = 0x10;
	for (volatile int i = 0; i < 100; i++)
		misdescribed(allocate);
	return 0;
}

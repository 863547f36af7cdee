// Usage: access_mix GROUP
// Runs one group of instructions on the arena, at positions on both sides of page boundaries. Not
// position-independent, so that 32-bit addresses reach the heap.
// flags: -fno-pie -no-pie -mno-red-zone -Wl,-z,now
#include "arena.h"

// Runs `code` with the position in rdi.
#define GROUP(name, code)                                                                        \
	static void name(char *position)                                                         \
	{                                                                                        \
		__asm__ volatile("" code                                                         \
				 : "+D"(position)                                                \
				 :                                                               \
				 : "rax", "rbx", "rcx", "rdx", "rsi", "rbp", "r8", "r10", "r11", \
				   "r12", "r13", "memory", "cc");                                \
	}

GROUP(integer,
      "mov %%rdi,%%r10; mov %%rdi,%%r13; mov %%rdi,%%rbp; mov $5,%%r11d; mov %%rdi,%%r12\n"
      "movb $1,(%%rdi); movw %%ax,2(%%r10); movl -4(%%r13),%%eax; mov 8(%%rbp,%%r11,8),%%rcx\n"
      "mov (%%r12),%%al; mov (%%rdi),%%ah; movzbl 4096(%%rdi),%%edx; movswq -4096(%%rdi),%%rdx\n"
      "add %%eax,(%%rdi); sub (%%rdi),%%eax; cmpq $1,(%%rdi); test %%al,(%%rdi)\n"
      "setz 1(%%rdi); cmovz (%%rdi),%%eax; cmovnz (%%rdi),%%eax; adcl $0,(%%rdi)\n"
      "incq (%%rdi); negw (%%rdi); shll $3,(%%rdi); rolb %%cl,(%%rdi); shld $1,%%eax,(%%rdi)\n"
      "mull (%%rdi); imul $3,(%%rdi),%%eax; push (%%rdi); pop 8(%%rdi); mov (,%%rdi,1),%%al\n"
      "mov 4(%%edi),%%eax; sub %%fs:0,%%r10; mov %%fs:(%%r10),%%r10\n"
      "lea (%%rdi),%%rax; nopl (%%rdi); prefetcht0 (%%rdi); prefetchw (%%rdi)\n"
      "movq $1f,(%%rdi); jmp *(%%rdi); 1: movq $2f,(%%rdi); call *(%%rdi); 2: pop %%rax\n"
      "mov %%rdi,(%%rdi); mov (%%rdi),%%rdi; mov 1(%%rdi),%%rdi")

GROUP(locked, "and $-16,%%rdi; lock addl $1,(%%rdi); lock xadd %%rax,(%%rdi); xchg %%ax,(%%rdi)\n"
	      "lock cmpxchg %%ecx,(%%rdi); lock cmpxchg %%ecx,(%%rdi); lock cmpxchg8b (%%rdi)\n"
	      "lock cmpxchg16b (%%rdi); lock notb -1(%%rdi); lock btsl $3,16(%%rdi)")

GROUP(string,
      "mov %%rdi,%%rbx; lea 4099(%%rdi),%%rsi; movsb; movsq; lodsw; stosl; scasb; cmpsl\n"
      "xor %%ecx,%%ecx; rep movsq; repe cmpsb\n"
      "mov $19,%%ecx; mov %%rbx,%%rdi; rep movsq; mov $70,%%ecx; mov %%rbx,%%rdi; rep stosb\n"
      "mov $9,%%ecx; mov %%rbx,%%rsi; rep lodsl\n"
      "mov %%rsp,%%rsi; mov %%rbx,%%rdi; mov $12,%%ecx; rep movsw\n"
      "mov %%rbx,%%rdi; xor %%eax,%%eax; mov $40,%%ecx; rep stosb; movb $1,30(%%rbx)\n"
      "mov %%rbx,%%rdi; mov $1,%%al; mov $-1,%%rcx; repne scasb\n"
      "mov %%rbx,%%rdi; lea 3(%%rbx),%%rsi; mov $99,%%ecx; repe cmpsb\n"
      "std; mov %%rbx,%%rdi; lea 4100(%%rbx),%%rsi; mov $25,%%ecx; rep movsl\n"
      "mov %%rbx,%%rdi; mov $11,%%ecx; rep stosq; mov $5,%%ecx; repe scasq; cld")

GROUP(bits,
      "mov $40000,%%r10; mov $-9,%%rcx; btl $35,(%%rdi); bt %%r10,(%%rdi); bts %%rcx,(%%rdi)\n"
      "btr %%r10d,(%%rdi); btc %%cx,(%%rdi); btc %%r10w,(%%rdi); mov %%ecx,%%ecx; bt "
      "%%ecx,(%%rdi)\n"
      "mov %%rdi,%%rbx; mov $-56,%%rax; xlat; bsf (%%rdi),%%eax")

GROUP(x87,
      "flds (%%rdi); faddl (%%rdi); fsts 4(%%rdi); fstpt (%%rdi); fldt (%%rdi); fistpll (%%rdi)\n"
      "filds (%%rdi); ficompl (%%rdi); fnstcw (%%rdi); fldcw (%%rdi); fnstsw (%%rdi)\n"
      "fnstenv (%%rdi); fldenv (%%rdi); movq (%%rdi),%%mm0; movd %%mm0,(%%rdi); emms")

GROUP(sse,
      "movups (%%rdi),%%xmm0; movups %%xmm0,1(%%rdi); movss (%%rdi),%%xmm10\n"
      "movsd %%xmm11,(%%rdi); movq %%xmm0,(%%rdi); movhps %%xmm0,(%%rdi); comisd (%%rdi),%%xmm0\n"
      "ucomiss (%%rdi),%%xmm0; cvtsi2sdl (%%rdi),%%xmm0; cvttsd2si (%%rdi),%%r11\n"
      "pinsrw $1,(%%rdi),%%xmm0; movnti %%eax,(%%rdi); stmxcsr (%%rdi); ldmxcsr (%%rdi)\n"
      "and $-16,%%rdi; paddb (%%rdi),%%xmm0; movntdq %%xmm0,(%%rdi); maskmovdqu %%xmm1,%%xmm0")

GROUP(avx2,
      "vmovdqu (%%rdi),%%ymm0; vmovdqu %%ymm0,-3(%%rdi); vpaddb (%%rdi),%%xmm0,%%xmm0\n"
      "vpbroadcastw (%%rdi),%%ymm1; vextracti128 $1,%%ymm0,(%%rdi); vpmovzxbd (%%rdi),%%ymm2\n"
      "vfmadd231sd (%%rdi),%%xmm0,%%xmm1; vpxor %%ymm3,%%ymm3,%%ymm3\n"
      "vpmaskmovd %%ymm0,%%ymm3,(%%rdi); mov %%rdi,%%r11; shlx %%r10,(%%r11),%%r10\n"
      "mulx (%%r11),%%r10,%%r11; movbe %%eax,(%%rdi); vzeroupper")

GROUP(avx512, "mov $5,%%eax; kmovw %%eax,%%k1; kmovq %%k1,(%%rdi); kmovb (%%rdi),%%k2\n"
	      "vmovdqu8 -64(%%rdi),%%zmm17; vmovdqu64 %%zmm17,4096(%%rdi)%{%%k1%}; mov $3,%%r10d\n"
	      "vpaddd 4(%%rdi)%{1to16%},%%zmm0,%%zmm0; vpxorq -64(%%rdi,%%r10),%%ymm17,%%ymm17\n"
	      "vpcmpeqb 32(%%rdi),%%ymm16,%%k3; vpmovqb %%zmm0,8(%%rdi); vzeroupper\n"
	      "vpcompressd %%zmm17,4(%%rdi)%{%%k1%}")

const int32_t dwords[16] = { 0, -1, 1024, 3, -1000, 7, 1500, 2, 9, -20, 0, 0, 1, 2000, 64, -64 };
const int64_t qwords[8] = { 1, -512, 600, 0, -1, 9, 1000, -3 };

// The indexes serve as masks too: the negative ones are active.
GROUP(gather_avx2,
      "vmovdqu dwords,%%ymm1; vmovdqu qwords,%%ymm11; mov %%rdi,%%r10\n"
      "vpcmpeqd %%ymm2,%%ymm2,%%ymm2; vpgatherdd %%ymm2,(%%rdi,%%ymm1,4),%%ymm0\n"
      "vpgatherdd %%ymm2,(%%rdi,%%ymm1,4),%%ymm0\n"
      "vmovdqu dwords,%%ymm10; vgatherdps %%ymm10,8(%%r10,%%ymm1,2),%%ymm0\n"
      "vmovdqu qwords,%%ymm2; vpgatherdq %%ymm2,(%%rdi,%%xmm1,4),%%ymm0\n"
      "vmovdqu dwords,%%xmm2; vpgatherqd %%xmm2,(%%rdi,%%ymm11,8),%%xmm0\n"
      "vpcmpeqd %%ymm2,%%ymm2,%%ymm2; vgatherqpd %%xmm2,(%%rdi,%%xmm11,8),%%xmm0; vzeroupper")

GROUP(gather_avx512, "vmovdqu32 dwords,%%zmm1; vmovdqu64 qwords,%%zmm21; mov $0xb6df,%%eax\n"
		     "kmovw %%eax,%%k1; vpgatherdd 4(%%rdi,%%zmm1,4),%%zmm0%{%%k1%}\n"
		     "kmovw %%eax,%%k7; vpgatherqq (%%rdi,%%zmm21,8),%%zmm0%{%%k7%}\n"
		     "kmovw %%eax,%%k2; vpscatterdd %%zmm0,-4(%%rdi,%%zmm1,4)%{%%k2%}\n"
		     "kmovw %%eax,%%k3; vscatterqps %%xmm0,(%%rdi,%%ymm21,2)%{%%k3%}\n"
		     "vpscatterdq %%zmm0,(%%rdi,%%ymm1,4)%{%%k3%}; vzeroupper")

// The C library picks its own instructions for this processor.
static void libc(char *position)
{
	memset(position, 'x', 300);
	position[300] = 0;
	memmove(position + 5, position, strlen(position) + 1);
	memcpy(position + PAGE, position, 700);
	CHECK_EQ(memcmp(position + PAGE, position, 700), 0);
	CHECK_EQ(strchr(position, 'y'), NULL);
}

static char *_Atomic written_arena;

// Makes each line near the accesses a shared one. The oracle does not follow this thread.
static void *write_lines(void *unused)
{
	while (!written_arena)
		sched_yield();
	for (int turn = 0; turn < 1024; turn++) {
		for (int line = PAGE; line < 6 * PAGE; line += 64)
			((volatile char *)written_arena)[line] = 0;
	}
	return NULL;
}

// With a second argument, the accesses are repeated after another thread has written their lines.
int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(char *);
	} groups[] = {
		{ "integer", integer },
		{ "locked", locked },
		{ "string", string },
		{ "bits", bits },
		{ "x87", x87 },
		{ "sse", sse },
		{ "avx2", avx2 },
		{ "avx512", avx512 },
		{ "gather_avx2", gather_avx2 },
		{ "gather_avx512", gather_avx512 },
		{ "libc", libc },
	};
	static const int offsets[] = { -70, -17, -8, -1, 0, 1, 30, 2048 };

	size_t group = 0;
	while (strcmp(groups[group].name, argv[1]) != 0)
		group++;
	const size_t count = sizeof offsets / sizeof *offsets;
	pthread_t writer;
	if (argc > 2)
		CHECK_EQ(pthread_create(&writer, NULL, write_lines, NULL), 0);
	char *arena = make_arena();
	written_arena = arena;
	if (argc > 2)
		pthread_join(writer, NULL);
	for (size_t i = 0; i < count * (argc > 2 ? 24 : 1); i++)
		groups[group].run(arena + (2 + i % count % 3) * PAGE + offsets[i % count]);
	return 0;
}

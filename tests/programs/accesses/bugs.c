// Each case makes one wrong access; see cases.h.
// flags: -w -fno-optimize-sibling-calls
#define _GNU_SOURCE
#include <emmintrin.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <wchar.h>

#include "tests/programs/accesses/cases.h"

#define AT(type, pointer, offset) (*(volatile type *)((char *)HIDE(pointer) + (offset)))

static char spare[4096];

BUG(write_one_past, overflow, write, 10, 10)
{
	AT(char, filled(10), 10) = 1;
}

BUG(read_one_past, overflow, read, 16, 16)
{
	USE(AT(char, filled(16), 16));
}

BUG(write_far_past, overflow, write, 60, 40)
{
	AT(int, filled(40), 60) = 1;
}

BUG(write_across_the_end, overflow, write, 8, 10)
{
	AT(int, filled(10), 8) = 1;
}

BUG(unaligned_read_across_the_end, overflow, read, 9, 16)
{
	USE(AT(uint64_t, filled(16), 9));
}

BUG(use_empty_block, overflow, write, 0, 0)
{
	AT(char, filled(0), 0) = 1;
}

BUG(loop_runs_over, overflow, write, 400, 400)
{
	volatile int *numbers = calloc(100, sizeof(int));
	for (int i = 0; i <= HIDE(100); i++)
		numbers[i] = i;
}

BUG(past_a_large_block, overflow, write, 3000001, 3000001)
{
	AT(char, (char *)malloc(3000001), 3000001) = 1;
}

BUG(past_a_page, overflow, read, 4096, 4096)
{
	USE(AT(char, (char *)aligned_alloc(4096, 4096), 4096));
}

BUG(past_posix_memalign, overflow, write, 100, 100)
{
	void *block;
	CHECK(posix_memalign(&block, 64, 100) == 0 && (uintptr_t)block % 64 == 0);
	AT(char, (char *)block, 100) = 1;
}

BUG(past_a_shrunk_block, overflow, read, 20, 20)
{
	USE(AT(char, (char *)realloc(filled(200), 20), 20));
}

BUG(past_reallocarray, overflow, write, 36, 36)
{
	AT(int, (char *)reallocarray(filled(8), 9, 4), 36) = 1;
}

BUG(past_strdup, overflow, read, 6, 6)
{
	USE(AT(char, strdup("hello"), 6));
}

BUG(vector_store_past, overflow, write, 16, 24)
{
	_mm_storeu_si128((__m128i *)(filled(24) + 16), _mm_set1_epi8(HIDE(1)));
}

BUG(string_instruction_past, overflow, write, 300, 300)
{
	char *block = filled(300);
	size_t count = 302;
	__asm__ volatile("rep stosb" : "+D"(block), "+c"(count) : "a"(0) : "memory");
}

BUG(read_before, underflow, read, -1, 32)
{
	USE(AT(char, filled(32), -1));
}

BUG(read_a_word_before, underflow, read, -8, 500)
{
	USE(AT(long, filled(500), -8));
}

BUG(read_before_a_large_block, underflow, read, -4, 1000000)
{
	USE(AT(int, filled(1000000), -4));
}

BUG(read_freed, use - after - free, read, 0, 24)
{
	USE(AT(long, freed(filled(24)), 0));
}

BUG(write_freed, use - after - free, write, 44, 48)
{
	AT(int, freed(filled(48)), 44) = 1;
}

BUG(read_freed_large, use - after - free, read, 700000, 1000000)
{
	USE(AT(char, freed(filled(1000000)), 700000));
}

BUG(read_freed_huge, use - after - free, read, 30000000, 40000000)
{
	USE(AT(char, freed(malloc(40000000)), 30000000));
}

BUG(read_freed_after_reuse, use - after - free, read, 8, 64)
{
	char *stale = freed(filled(64));
	for (int i = 0; i < 10000; i++)
		freed(filled(64));
	USE(AT(long, stale, 8));
}

BUG(stale_after_growth, use - after - free, write, 0, 17)
{
	char *stale = filled(17);
	CHECK(((char *)realloc(HIDE(stale), 18))[16] == 'x');
	AT(char, stale, 0) = 1;
}

BUG(stale_after_shrinking, use - after - free, read, 3, 100)
{
	char *stale = filled(100);
	USE((char *)realloc(HIDE(stale), 50));
	USE(AT(char, stale, 3));
}

BUG(walk_a_freed_list, use - after - free, read, 0, 16)
{
	void **list = NULL;
	for (int i = 0; i < 5; i++)
		list = memcpy(filled(16), &list, sizeof(list));
	for (; list; list = (void **)AT(void *, list, 0))
		free(HIDE(list));
}

BUG(call_through_freed, use - after - free, read, 0, 8)
{
	pid_t (**slot)(void) = (void *)filled(8);
	*slot = getpid;
	slot = (void *)freed((char *)slot);
	USE((*slot)());
}

BUG(atomic_on_freed, use - after - free, write, 4, 8)
{
	__atomic_fetch_add((int *)freed(filled(8)) + 1, 1, __ATOMIC_SEQ_CST);
}

static void *free_it(void *block)
{
	return freed(block);
}

BUG(freed_by_another_thread, use - after - free, read, 0, 72)
{
	char *block = filled(72);
	pthread_t thread;
	pthread_create(&thread, NULL, free_it, block);
	pthread_join(thread, NULL);
	USE(AT(char, block, 0));
}

static char *volatile for_handler;

static void use_it(int signal)
{
	AT(char, for_handler, 2) = signal;
}

BUG(freed_in_a_handler, use - after - free, write, 2, 5)
{
	for_handler = freed(filled(5));
	signal(SIGUSR1, use_it);
	raise(SIGUSR1);
}

BUG(memcpy_to_short, overflow, write, 10, 10)
{
	memcpy(filled(10), spare, HIDE(11));
}

BUG(memcpy_from_short, overflow, read, 1000, 1000)
{
	memcpy(spare, filled(1000), HIDE(1008));
}

BUG(memcpy_from_freed, use - after - free, read, 0, 40)
{
	memcpy(spare, freed(filled(40)), HIDE(40));
}

BUG(memmove_over_the_end, overflow, write, 64, 64)
{
	char *block = filled(64);
	memmove(block + 1, block, HIDE(64));
}

BUG(memset_too_long, overflow, write, 33, 33)
{
	memset(filled(33), 0, HIDE(34));
}

BUG(memcmp_too_long, overflow, read, 7, 7)
{
	USE(memcmp(filled(7), "xxxxxxxxx", HIDE(9)));
}

BUG(memchr_too_long, overflow, read, 20, 20)
{
	USE((char *)memchr(filled(20), 'y', HIDE(21)));
}

BUG(strlen_unterminated, overflow, read, 13, 13)
{
	USE(strlen(filled(13)));
}

BUG(strlen_of_freed, use - after - free, read, 0, 13)
{
	USE(strlen(freed(text_of(13))));
}

BUG(strnlen_too_long, overflow, read, 5, 5)
{
	USE(strnlen(filled(5), HIDE(6)));
}

BUG(strcpy_without_room_for_nul, overflow, write, 5, 5)
{
	strcpy(filled(5), HIDE("hello"));
}

BUG(strncpy_pads_too_far, overflow, write, 8, 8)
{
	strncpy(filled(8), HIDE("ab"), HIDE(12));
}

BUG(strcat_too_long, overflow, write, 8, 8)
{
	strcat(strcpy(filled(8), "abcd"), HIDE("efgh"));
}

BUG(strncat_without_room_for_nul, overflow, write, 8, 8)
{
	strncat(strcpy(filled(8), "abcd"), HIDE("efghij"), HIDE(4));
}

BUG(strcmp_with_freed, use - after - free, read, 0, 4)
{
	USE(strcmp(HIDE("xxx"), freed(text_of(4))));
}

BUG(strcasecmp_unterminated, overflow, read, 3, 3)
{
	USE(strcasecmp(filled(3), HIDE("XXX")));
}

BUG(strchr_unterminated, overflow, read, 40, 40)
{
	USE(strchr(filled(40), HIDE('y')));
}

BUG(strstr_in_freed, use - after - free, read, 0, 30)
{
	USE(strstr(freed(text_of(30)), HIDE("xy")));
}

BUG(strspn_unterminated, overflow, read, 9, 9)
{
	USE(strspn(filled(9), HIDE("xy")));
}

BUG(wcscpy_too_long, overflow, write, 12, 12)
{
	wcscpy((wchar_t *)filled(12), HIDE(L"abc"));
}

BUG(sprintf_too_long, overflow, write, 4, 4)
{
	sprintf(filled(4), HIDE("%d"), 1234);
}

BUG(print_freed, use - after - free, read, 0, 6)
{
	snprintf(spare, sizeof(spare), HIDE("<%s>"), freed(text_of(6)));
}

BUG(read_into_short, overflow, write, 10, 10)
{
	CHECK(read(open("/dev/zero", O_RDONLY), filled(10), HIDE(12)) == 12);
}

BUG(write_from_freed, use - after - free, read, 0, 10)
{
	CHECK(write(open("/dev/null", O_WRONLY), freed(filled(10)), 10) == 10);
}

BUG(writev_from_short, overflow, read, 3, 3)
{
	struct iovec parts[] = { { spare, 1 }, { filled(3), 4 } };
	CHECK(writev(open("/dev/null", O_WRONLY), parts, 2) == 5);
}

BUG(open_a_freed_path, use - after - free, read, 0, 10)
{
	CHECK(open(freed(strdup("/dev/null")), O_RDONLY) >= 0);
}

// No case makes a wrong access, but each comes close; see cases.h.
// flags: -w -O3
#define _GNU_SOURCE
#include <errno.h>
#include <immintrin.h>
#include <locale.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

#include "tests/programs/accesses/cases.h"

static void use_strings(char *text, char *copy, size_t size)
{
	size_t length = size - 1;
	CHECK(strlen(text) == length && strnlen(text, size + 99) == length);
	CHECK(!strchr(text, 'y') && !strrchr(text, 'y') && strchrnul(text, 'y') == text + length);
	CHECK(memchr(text, 0, size + 99) == text + length && !memrchr(text, 'y', size));
	CHECK(stpcpy(copy, text) == copy + length && !strcmp(strcpy(copy, text), text));
	CHECK(!strncmp(text, copy, size + 99) && !memcmp(text, copy, size));
	CHECK(!strcasecmp(text, copy) && !strncasecmp(text, copy, size + 99));
	CHECK(strspn(text, "xyz") == length && strcspn(text, "ab") == length);
	CHECK(!strpbrk(text, "ab") && !strstr(text, "xxy") && !strcasestr(text, "XY"));
	CHECK(strstr(text, copy) == text && !memmem(text, size, "xy", 2));
	CHECK(stpncpy(copy, text, size) == copy + length && strncpy(copy, "", size));
	CHECK(strlen(strcat(copy, text)) == length && !*strncpy(copy, "", 1));
	CHECK(strlen(strncat(copy, text, length)) == length);
	CHECK(mempcpy(copy, text, size) == copy + size && memmove(copy, copy + 1, length));
	CHECK(snprintf(copy, size, "%s", text) == length && memccpy(copy, text, 0, size));
	free(strdup(text));
	free(strndup(text, size / 2));
}

CASE(routines_at_every_size_and_alignment)
{
	for (size_t size = 1; size < 700; size += 1 + size / 140 * 7) {
		for (size_t skip = 0; skip < 20; skip += 1 + skip) {
			char *text = text_of(size + skip), *copy = filled(size + skip / 2);
			use_strings(text + skip, copy + skip / 2, size);
			free(text);
			free(copy);
		}
	}
}

CASE(bounded_routines_need_no_terminator)
{
	for (size_t size = 1; size < 140; size++) {
		char *bytes = filled(size), *same = filled(size), *room = filled(size + 1);
		CHECK(strnlen(bytes, size) == size && !strncmp(bytes, same, size));
		CHECK(!strncasecmp(bytes, same, size) && strchr(bytes, 'x') == bytes);
		*room = '\0';
		CHECK(strlen(strncat(room, bytes, size)) == size && strncpy(same, bytes, size));
		CHECK(snprintf(room, size + 1, "%.*s", (int)size, bytes) == size);
		CHECK(strcmp(bytes, "y") != 0 && memcpy(bytes + size, same + size, HIDE(0)));
		free(bytes), free(same), free(room);
	}
}

CASE(wide_routines)
{
	for (size_t length = 0; length < 80; length++) {
		wchar_t *text = calloc(length + 1, 4), *copy = malloc(4 * length + 4);
		wmemset(text, L'x', length);
		CHECK(wcslen(text) == length && wcsnlen(text, 999) == length);
		CHECK(!wcscmp(wcscpy(copy, text), text) && !wcsncmp(text, copy, 999));
		CHECK(!wcschr(text, L'y') && !wcsrchr(text, L'y') && !wmemchr(text, L'y', length));
		CHECK(!wmemcmp(wcsncpy(copy, text, length + 1), text, length + 1));
		*copy = 0;
		CHECK(wcslen(wcsncat(copy, text, length)) == length);
		free(text), free(copy);
	}
}

CASE(aligned_load_of_the_last_bytes)
{
	char *bytes = filled(21);
	USE(*(volatile uint64_t *)(bytes + 16));
	USE(_mm_movemask_epi8(*(volatile __m128i *)(bytes + 16)));
	free(bytes);
}

__attribute__((target("avx2"))) static void move_three(int *numbers)
{
	__m256i mask = _mm256_setr_epi32(-1, -1, HIDE(-1), 0, 0, 0, 0, 0);
	_mm256_maskstore_epi32(numbers, mask, _mm256_maskload_epi32(numbers + 1, mask));
}

__attribute__((target("avx512bw"))) static void move_bytes(char *bytes, uint64_t mask)
{
	_mm512_mask_storeu_epi8(bytes, mask, _mm512_maskz_loadu_epi8(mask, bytes + 1));
}

CASE(masked_moves)
{
	char *numbers = filled(16), *bytes = filled(41);
	if (__builtin_cpu_supports("avx2"))
		move_three((int *)numbers);
	if (__builtin_cpu_supports("avx512bw"))
		move_bytes(bytes, HIDE((UINT64_C(1) << 40) - 1));
	free(numbers), free(bytes);
}

CASE(usable_size_is_all_usable)
{
	for (size_t size = 1; size < 300000; size += 1 + size) {
		char *block = malloc(size);
		CHECK(malloc_usable_size(block) >= size);
		free(memset(block, 1, malloc_usable_size(block)));
	}
}

CASE(resizing_keeps_the_contents)
{
	unsigned char *bytes = NULL;
	for (size_t size = 1; size < 9000; size++) {
		bytes = realloc(bytes, size);
		bytes[size - 1] = size;
	}
	CHECK(!realloc(bytes, HIDE(SIZE_MAX - 8)) &&
	      !realloc(bytes, HIDE(UINT64_C(1) << 46 | 1) * 2));
	for (size_t size = 1; size < 9000; size++)
		CHECK(bytes[size - 1] == (unsigned char)size);
	free(realloc(bytes, 0));
}

CASE(impossible_requests_still_fail)
{
	CHECK(!HIDE(malloc(HIDE(SIZE_MAX - 20))) && !HIDE(calloc(HIDE(SIZE_MAX / 2), 4)));
}

// mimalloc 2.0.9 misses the alignments from 256 to 1024 by itself.
CASE(alignments_hold)
{
	for (size_t alignment = 8; alignment <= 1 << 16; alignment *= alignment == 128 ? 32 : 2) {
		char *first = aligned_alloc(alignment, alignment), *second = memalign(alignment, 3);
		CHECK(first && second &&
		      (HIDE((uintptr_t)first) | HIDE((uintptr_t)second)) % alignment == 0);
		free(memset(first, 1, alignment)), free(memset(second, 1, 3));
	}
}

// Far more passes through the quarantine than it holds, and the addresses come back.
static void *churn(void *unused)
{
	char *kept[64] = { 0 };
	for (unsigned i = 0; i < 30000; i++) {
		size_t size = i % 999 ? i * 7919 % 900 : i * 31;
		char **slot = &kept[i * 37 % 64];
		free(*slot);
		*slot = i % 3 ? filled(size) : calloc(size, 1);
		CHECK(i % 3 || !memchr(*slot, 'x', size));
	}
	for (int i = 0; i < 64; i++)
		free(kept[i]);
	return unused;
}

CASE(memory_is_used_again)
{
	pthread_t threads[2];
	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, churn, NULL);
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	for (int i = 0; i < 40; i++) {
		char *own = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				 -1, 0);
		char *block = filled(1 << 20);
		munmap(memset(own, 1, 1 << 20), 1 << 20);
		free(block);
	}
}

CASE(the_library_minds_its_own_heap)
{
	char *kept = filled(24);
	setlocale(LC_ALL, "C.UTF-8");
#ifdef __GLIBC__
	freed(filled(2000));
	USE(mallinfo().uordblks + malloc_trim(0));
#endif
	if (!fork())
		_exit(!freed(kept));
	int status;
	CHECK(wait(&status) > 0 && !status);
	free(kept);
}

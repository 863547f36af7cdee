// Turns the system calls that take memory from the kernel, or give it back, into ring records.
#include <linux/mman.h>
#include <sys/syscall.h>

#include "tracer/agent/recorder/recorder.h"

enum { REMAP_KEEPS_OLD = 4 }; // This is MREMAP_DONTUNMAP, which old headers lack.

enum { MAX_ERRNO = 4095 };
// Counting costs 8 bytes for each page, used or not, so the largest mappings go uncounted.
#define MAX_COUNTED_MAPPING (UINT64_C(16) << 30)
#define MAX_COUNTED_RESERVATION (UINT64_C(256) << 20)

static struct range whole_pages(uint64_t start, uint64_t size)
{
	return (struct range){ start, (start + size + HEAP_PAGE_SIZE - 1) & -HEAP_PAGE_SIZE };
}

static void write_range(struct recorder *recorder, enum record_type type, struct range range)
{
	record_rarely(recorder, (struct record_header){ .type = type },
		      (uint64_t[]){ range.start, range.end }, 2);
}

bool recorder_is_in_allocator(const struct recorder *recorder)
{
	return recorder->stack.depth && recorder->stack.calls[0].hook.role != ROLE_RESTRICTS;
}

void record_allocator_syscall(struct recorder *recorder, uint64_t number, uint64_t old_break,
			      const uint64_t registers[GPR_COUNT])
{
	uint64_t result = registers[GPR_RAX], start = registers[GPR_RDI], size = registers[GPR_RSI];
	if (result >= (uint64_t)-MAX_ERRNO)
		return;
	if (number == SYS_mmap &&
	    (registers[GPR_R10] & (MAP_ANONYMOUS | MAP_STACK)) == MAP_ANONYMOUS)
		write_range(recorder, RECORD_MAPPED, whole_pages(result, size));
	if (number == SYS_munmap || number == SYS_mremap)
		write_range(recorder, RECORD_UNMAPPED, whole_pages(start, size));
	if (number == SYS_mremap)
		write_range(recorder, RECORD_MAPPED, whole_pages(result, registers[GPR_RDX]));
	if (number == SYS_brk && start && old_break && result > old_break)
		write_range(recorder, RECORD_MAPPED, (struct range){ old_break, result });
	if (number == SYS_brk && start && result < old_break)
		write_range(recorder, RECORD_UNMAPPED, (struct range){ result, old_break });
}

static __attribute__((cold, noinline)) void end_mapping(struct recorder *recorder,
							struct range range)
{
	host_mapping_ends(recorder, range);
	write_range(recorder, RECORD_OWN_UNMAPPED, range);
}

static __attribute__((cold, noinline)) void begin_mapping(struct recorder *recorder,
							  struct range range,
							  const struct caller *caller,
							  uint64_t max_counted)
{
	struct site site = host_site(recorder, MAPPING_ALLOCATOR, caller, true);
	host_mapping_ends(recorder, range);
	bool counted = range.end - range.start <= max_counted &&
		       host_mapping_begins(recorder, range, site);
	record_rarely(recorder,
		      (struct record_header){ .type = RECORD_OWN_MAPPED, .site = site.id },
		      (uint64_t[]){ range.start, range.end, counted }, 3);
}

// Returns the pages that the call takes away, unless the kernel is sure to refuse it.
static struct range pages_given_up(uint64_t number, const uint64_t registers[GPR_COUNT])
{
	struct range pages = whole_pages(registers[GPR_RDI], registers[GPR_RSI]);
	bool gives_up = number == SYS_munmap ||
			(number == SYS_mremap && !(registers[GPR_R10] & REMAP_KEEPS_OLD));
	bool is_valid = pages.start % HEAP_PAGE_SIZE == 0 && pages.start < pages.end &&
			pages.end <= USER_SPACE_END;
	return gives_up && is_valid ? pages : (struct range){ 0 };
}

void record_before_own_syscall(struct recorder *recorder, uint64_t number,
			       const uint64_t registers[GPR_COUNT])
{
	struct range pages = pages_given_up(number, registers);
	if (pages.end)
		end_mapping(recorder, pages);
}

// Accesses to a thread's stack are never counted.
static uint64_t counting_limit(const uint64_t registers[GPR_COUNT])
{
	if (registers[GPR_R10] & MAP_STACK)
		return 0;
	return registers[GPR_RDX] == PROT_NONE ? MAX_COUNTED_RESERVATION : MAX_COUNTED_MAPPING;
}

void record_own_syscall(struct recorder *recorder, uint64_t number, uint64_t old_break,
			const struct caller *caller)
{
	const uint64_t *registers = caller->registers;
	uint64_t result = registers[GPR_RAX], flags = registers[GPR_R10];
	bool failed = result >= (uint64_t)-MAX_ERRNO;
	if (number == SYS_mremap) {
		// A call that fails leaves the old pages, which were recorded as gone.
		struct range pages = failed ? pages_given_up(number, registers)
					    : whole_pages(result, registers[GPR_RDX]);
		if (pages.end)
			begin_mapping(recorder, pages, caller, MAX_COUNTED_MAPPING);
	} else if (number == SYS_mmap && !failed) {
		struct range pages = whole_pages(result, registers[GPR_RSI]);
		if (flags & MAP_ANONYMOUS)
			begin_mapping(recorder, pages, caller, counting_limit(registers));
		else if (flags & MAP_FIXED)
			end_mapping(recorder, pages);
	} else if (number == SYS_brk && registers[GPR_RDI] && old_break) {
		if (result > old_break)
			begin_mapping(recorder, (struct range){ old_break, result }, caller,
				      MAX_COUNTED_MAPPING);
		else if (result < old_break)
			end_mapping(recorder, (struct range){ result, old_break });
	}
}

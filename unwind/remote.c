// Steps through a stack with libunwind where .eh_frame describes it, and by unwind rule elsewhere.
//
// libunwind-ptrace's accessors lie beneath ours, on a context from _UPT_create(). Theirs take a
// system call for each word and need a stopped thread, so memory comes from a cache of pages first,
// and registers come from the caller. Their search of the unwind tables misses the frames of static
// programs, lld's output and deleted files, so we hand libunwind each frame's entry. Its guesses
// are never used: they would differ from the agent's.
#include "unwind/remote.h"

#include <glib.h>
#include <libunwind-ptrace.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#include "unwind/module_private.h"

// libunwind 1.6 and 1.8 both export this function, and neither declares it.
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
			unw_proc_info_t *ret, int need_unwind_info, void *context);

enum {
	PAGE_BYTES = 4096,
	CACHED_PAGES = 64,
	STEP_CACHE_SIZE = 4096,
	STEPS_BEFORE_LARGE_CACHE = 1024,
	MAX_READS_PER_STEP = 1 << 20, // A DWARF expression may loop.
};

// libunwind wants to search a table in the target for a frame's entry. We know the entry, so it
// gets a table at an address that no process has, whose one row fits any pc.
#define TABLE_ADDRESS (UINT64_C(1) << 62)
static const struct {
	int32_t code;
	int32_t entry;
} table_row = { INT32_MIN, 0 };

static const struct register_name {
	enum gpr gpr;
	int in_ucontext;
	bool survives_calls;
} registers[] = {
	[UNW_X86_64_RAX] = { GPR_RAX, REG_RAX, false },
	[UNW_X86_64_RDX] = { GPR_RDX, REG_RDX, false },
	[UNW_X86_64_RCX] = { GPR_RCX, REG_RCX, false },
	[UNW_X86_64_RBX] = { GPR_RBX, REG_RBX, true },
	[UNW_X86_64_RSI] = { GPR_RSI, REG_RSI, false },
	[UNW_X86_64_RDI] = { GPR_RDI, REG_RDI, false },
	[UNW_X86_64_RBP] = { GPR_RBP, REG_RBP, true },
	[UNW_X86_64_RSP] = { GPR_RSP, REG_RSP, true },
	[UNW_X86_64_R8] = { GPR_R8, REG_R8, false },
	[UNW_X86_64_R9] = { GPR_R9, REG_R9, false },
	[UNW_X86_64_R10] = { GPR_R10, REG_R10, false },
	[UNW_X86_64_R11] = { GPR_R11, REG_R11, false },
	[UNW_X86_64_R12] = { GPR_R12, REG_R12, true },
	[UNW_X86_64_R13] = { GPR_R13, REG_R13, true },
	[UNW_X86_64_R14] = { GPR_R14, REG_R14, true },
	[UNW_X86_64_R15] = { GPR_R15, REG_R15, true },
};

struct unwinder {
	const struct maps *maps;
	pid_t pid;
	int memory_fd;
	// It comes from _UPT_create(), and is what libunwind gives each accessor.
	void *ptrace_context;
	unw_addr_space_t space;
	uint64_t steps;

	// These describe the step in progress.
	const struct remote_frame *frame;
	uint64_t entry_address;
	size_t reads_left;

	uint64_t walk; // It counts the calls from outside, between which memory may change.
	struct page_tag {
		uint64_t address;
		uint64_t last_walk; // The page is stale after this one.
	} tags[CACHED_PAGES];
	uint8_t (*pages)[PAGE_BYTES];
};

// The accessors' argument is libunwind-ptrace's context, so ours find their unwinder here.
static _Thread_local struct unwinder *stepping;

static bool fetch_page(const struct unwinder *unwinder, uint64_t address, void *ret)
{
	struct iovec local = { ret, PAGE_BYTES };
	struct iovec remote = { GSIZE_TO_POINTER(address), PAGE_BYTES };

	// The faster call fails once the main thread has exited, and under some seccomp filters.
	return process_vm_readv(unwinder->pid, &local, 1, &remote, 1, 0) == PAGE_BYTES ||
	       pread(unwinder->memory_fd, ret, PAGE_BYTES, (off_t)address) == PAGE_BYTES;
}

static bool is_constant(const struct maps *maps, uint64_t address)
{
	const struct mapping *mapping = maps_mapping_at(maps, address);

	return mapping && !(mapping->protection & PROT_WRITE) && maps_image_at(maps, address);
}

static const uint8_t *page_at(struct unwinder *unwinder, uint64_t address)
{
	size_t index = address / PAGE_BYTES % CACHED_PAGES;
	struct page_tag *tag = &unwinder->tags[index];

	if (tag->address != address || tag->last_walk < unwinder->walk) {
		tag->last_walk = 0;
		if (!fetch_page(unwinder, address, unwinder->pages[index]))
			return NULL;
		tag->address = address;
		tag->last_walk = is_constant(unwinder->maps, address) ? UINT64_MAX : unwinder->walk;
	}
	return unwinder->pages[index];
}

static bool read_cached_word(struct unwinder *unwinder, uint64_t address, uint64_t *ret)
{
	size_t position = address % PAGE_BYTES;
	const uint8_t *page = page_at(unwinder, address - position);
	size_t available = PAGE_BYTES - position;

	if (!page)
		return false;
	if (available >= sizeof(*ret)) {
		memcpy(ret, page + position, sizeof(*ret));
		return true;
	}
	memcpy(ret, page + position, available);
	page = page_at(unwinder, address + available);
	if (page)
		memcpy((uint8_t *)ret + available, page, sizeof(*ret) - available);
	return page != NULL;
}

// PTRACE_PEEKDATA serves where a sandbox around the tracer forbids the faster ways.
static bool read_word(uint64_t address, uint64_t *ret, void *context)
{
	struct unwinder *unwinder = context;

	return read_cached_word(unwinder, address, ret) ||
	       (unwinder->ptrace_context && _UPT_access_mem(unwinder->space, address, ret, false,
							    unwinder->ptrace_context) == 0);
}

static int access_memory(unw_addr_space_t space G_GNUC_UNUSED, unw_word_t address,
			 unw_word_t *value, int write, void *context G_GNUC_UNUSED)
{
	struct unwinder *unwinder = stepping;

	if (write || unwinder->reads_left == 0)
		return -UNW_EINVAL;
	unwinder->reads_left--;
	if (address == TABLE_ADDRESS) {
		memcpy(value, &table_row, sizeof(table_row));
		return 0;
	}
	return read_word(address, value, unwinder) ? 0 : -UNW_EINVAL;
}

// Returns an address inside the instruction that the frame is running.
static uint64_t running_address(const struct remote_frame *frame)
{
	return frame->exact ? frame->pc : frame->pc - 1;
}

static int access_register(unw_addr_space_t space G_GNUC_UNUSED, unw_regnum_t number,
			   unw_word_t *value, int write, void *context G_GNUC_UNUSED)
{
	const struct remote_frame *frame = stepping->frame;

	if (write || number < 0 || number > UNW_X86_64_RIP)
		return -UNW_EBADREG;
	*value = number == UNW_X86_64_RIP ? running_address(frame)
					  : frame->registers[registers[number].gpr];
	return 0;
}

static int find_procedure(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *ret,
			  int need_unwind_info, void *context)
{
	unw_dyn_info_t table = {
		.start_ip = ip,
		.end_ip = ip + 1,
		.format = UNW_INFO_FORMAT_REMOTE_TABLE,
		.u.rti = { .segbase = stepping->entry_address,
			   .table_len = sizeof(table_row) / sizeof(unw_word_t),
			   .table_data = TABLE_ADDRESS },
	};

	// UNW_ENOINFO would make libunwind guess.
	return search_unwind_table(space, ip, &table, ret, need_unwind_info, context) < 0
		       ? -UNW_EINVAL
		       : 0;
}

static int find_no_dynamic_list(unw_addr_space_t space G_GNUC_UNUSED, unw_word_t *ret G_GNUC_UNUSED,
				void *context G_GNUC_UNUSED)
{
	return -UNW_ENOINFO;
}

struct unwinder *unwinder_create(const struct maps *maps, pid_t pid, int memory_fd)
{
	struct unwinder *unwinder = g_new0(struct unwinder, 1);

	unwinder->maps = maps;
	unwinder->pid = pid;
	unwinder->memory_fd = memory_fd;
	unwinder->ptrace_context = _UPT_create(pid);
	unwinder->pages = g_malloc_n(CACHED_PAGES, PAGE_BYTES);
	return unwinder;
}

// The address space is made on first use, since many a forked child never allocates. Returns NULL
// if memory has run out.
static unw_addr_space_t address_space(struct unwinder *unwinder)
{
	if (unwinder->space)
		return unwinder->space;

	unw_accessors_t accessors = _UPT_accessors;

	accessors.access_mem = access_memory;
	accessors.access_reg = access_register;
	accessors.find_proc_info = find_procedure;
	accessors.get_dyn_info_list_addr = find_no_dynamic_list;
	unwinder->space = unw_create_addr_space(&accessors, 0);
	if (!unwinder->space)
		return NULL;
	unw_set_caching_policy(unwinder->space, UNW_CACHE_GLOBAL);
	return unwinder->space;
}

void unwinder_destroy(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	if (unwinder->space) {
		// Destroying the address space does not release an enlarged cache; shrinking does.
		unw_set_cache_size(unwinder->space, 128, 0);
		unw_destroy_addr_space(unwinder->space);
	}
	if (unwinder->ptrace_context)
		_UPT_destroy(unwinder->ptrace_context);
	g_free(unwinder->pages);
	g_free(unwinder);
}

void unwinder_flush(struct unwinder *unwinder)
{
	memset(unwinder->tags, 0, sizeof(unwinder->tags));
	if (unwinder->space)
		unw_flush_cache(unwinder->space, 0, 0);
}

// Each step starts a cursor of its own, so that steps by rule can come in between.
static bool step_with_libunwind(struct unwinder *unwinder, const struct remote_frame *frame,
				uint64_t entry_address, struct remote_frame *caller)
{
	unw_addr_space_t space = address_space(unwinder);
	unw_cursor_t cursor;
	// A large cache takes longer to set up than most processes spend here.
	if (space && ++unwinder->steps == STEPS_BEFORE_LARGE_CACHE)
		unw_set_cache_size(space, STEP_CACHE_SIZE, 0);

	stepping = unwinder;
	unwinder->frame = frame;
	unwinder->entry_address = entry_address;
	unwinder->reads_left = MAX_READS_PER_STEP;
	if (!space || !unwinder->ptrace_context ||
	    unw_init_remote(&cursor, space, unwinder->ptrace_context) < 0 || unw_step(&cursor) <= 0)
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(registers); i++) {
		if (registers[i].survives_calls)
			unw_get_reg(&cursor, (unw_regnum_t)i, &caller->registers[registers[i].gpr]);
	}
	return unw_get_reg(&cursor, UNW_REG_IP, &caller->pc) == 0 && caller->pc != 0 &&
	       (frame->rule.kind == UNWIND_COMPLEX ||
		caller->registers[GPR_RSP] > frame->registers[GPR_RSP]);
}

static void restore_interrupted(struct unwinder *unwinder, uint64_t ucontext,
				struct remote_frame *caller)
{
	uint64_t saved = ucontext + offsetof(ucontext_t, uc_mcontext.gregs);

	caller->exact = true;
	for (size_t i = 0; i < G_N_ELEMENTS(registers); i++)
		read_word(saved + registers[i].in_ucontext * sizeof(greg_t),
			  &caller->registers[registers[i].gpr], unwinder);
}

static enum unwind_step step_by_rule(struct unwinder *unwinder, const struct remote_frame *frame,
				     struct remote_frame *caller)
{
	struct unwind_frame state = { frame->pc, frame->registers[GPR_RSP],
				      frame->registers[GPR_RBP] };
	enum unwind_step result = unwind_step(frame->rule, &state, read_word, unwinder);

	if (result != STEP_CALLER)
		return result;
	if (frame->rule.kind == UNWIND_GUESS && !maps_allow(unwinder->maps, state.pc, PROT_EXEC))
		return STEP_LOST;
	if (frame->rule.kind == UNWIND_SIGNAL)
		restore_interrupted(unwinder, frame->registers[GPR_RSP], caller);
	caller->pc = state.pc;
	caller->registers[GPR_RSP] = state.rsp;
	caller->registers[GPR_RBP] = state.rbp;
	return STEP_CALLER;
}

// Generated code may be replaced without a word, so it is not analysed in depth. But the
// trampolines of Python 3.12 and 3.13 have no frame pointer, and return at once with
// add $SIZE, %rsp; ret
static struct unwind_rule rule_in_generated_code(struct unwinder *unwinder, uint64_t pc)
{
	uint64_t code;

	if (read_word(pc, &code, unwinder) && (code & 0xff80ffffff) == 0xc300c48348)
		return unwind_rule_make(UNWIND_RSP, (int64_t)(code >> 24 & 0x7f) + 8, 0);
	return (struct unwind_rule){ .kind = UNWIND_GUESS };
}

// The result's `fde` is an address in the target.
static struct rule_and_fde find_rule(struct unwinder *unwinder, uint64_t pc, bool exact)
{
	const struct image *image = maps_image_at(unwinder->maps, pc - !exact);

	if (!image)
		return (struct rule_and_fde){ .rule = rule_in_generated_code(unwinder, pc) };

	struct rule_and_fde found = module_rule_and_fde(image->module, pc - image->bias, exact);

	if (found.fde)
		found.fde += image->bias;
	return found;
}

struct unwind_rule unwinder_rule_at(struct unwinder *unwinder, uint64_t pc, bool exact)
{
	unwinder->walk++;
	return find_rule(unwinder, pc, exact).rule;
}

// Sets the rule of `frame`, and finds its caller.
static enum unwind_step step(struct unwinder *unwinder, struct remote_frame *frame,
			     struct remote_frame *caller)
{
	struct rule_and_fde found = find_rule(unwinder, frame->pc, frame->exact);

	frame->rule = found.rule;
	*caller = *frame;
	caller->exact = false;
	if (found.fde && found.rule.kind != UNWIND_SIGNAL && found.rule.kind != UNWIND_OUTERMOST &&
	    step_with_libunwind(unwinder, frame, found.fde, caller))
		return STEP_CALLER;
	return step_by_rule(unwinder, frame, caller);
}

size_t unwind_remote(struct unwinder *unwinder, const struct remote_frame *first, size_t capacity,
		     struct remote_frame *ret, bool *ret_complete)
{
	struct remote_frame next = *first;
	enum unwind_step result = STEP_CALLER;
	size_t count = 0;

	unwinder->walk++;
	for (; result == STEP_CALLER && count < capacity; count++) {
		ret[count] = next;
		result = step(unwinder, &ret[count], &next);
	}
	*ret_complete = result == STEP_COMPLETE;
	return count;
}

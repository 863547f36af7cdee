// Writes each allocator call as the lines that glibc's mtrace() would log.
//
// The format knows one flat address space. So that blocks never collide, an address carries its
// process's number in bits 48 to 62, and bit 63 if it is from a pool, whose first block may share
// the address of the block around it. So the first process's ordinary addresses are real.
#include "tracer/command/export/mtrace.h"

#include <inttypes.h>
#include <string.h>

#include "tracer/base/digits.h"
#include "tracer/base/error.h"

enum { PROCESS_SHIFT = 48, POOL_SHIFT = 63, MAX_PROCESSES = 1 << (POOL_SHIFT - PROCESS_SHIFT) };

struct mtrace_sink {
	struct sink sink;
	struct model *model;
	FILE *out;
	GPtrArray *callers; // Each frame's "@ ./app:[0x1186] " is made on first use.
};

static char *describe_caller(const struct catalog *catalog, const struct frame_info *frame)
{
	if (frame->module == NO_ID)
		return g_strdup_printf("@ [0x%" PRIx64 "] ", frame_instruction(frame));
	// The script splits lines at spaces, and hands the path to a shell.
	g_autofree char *path = g_strdup(catalog_module_path(catalog, frame->module));
	g_strcanon(path, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "/._+-", '_');
	return g_strdup_printf("@ %s:[0x%" PRIx64 "] ", path, frame_instruction(frame));
}

static const char *caller_of(struct mtrace_sink *mtrace, const struct site_info *site)
{
	if (!site->depth)
		return "";
	void **caller = &mtrace->callers->pdata[site->frames[0]];
	if (!*caller) {
		const struct catalog *catalog = model_catalog(mtrace->model);
		*caller = describe_caller(catalog, catalog_frame(catalog, site->frames[0]));
	}
	return *caller;
}

static uint64_t tag_address(const struct mtrace_sink *mtrace, uint32_t process, uint32_t site,
			    uint64_t address)
{
	uint32_t allocator = model_site(mtrace->model, process, site)->allocator;
	uint64_t pooled =
		catalog_allocator(model_catalog(mtrace->model), allocator)->family == FAMILY_POOL;
	return address ^ (uint64_t)process << PROCESS_SHIFT ^ pooled << POOL_SHIFT;
}

// `size` is NULL in a line that has none.
static void write_line(FILE *out, const char *caller, char operation, uint64_t address,
		       const uint64_t *size)
{
	char line[sizeof("+ 0x 0x\n") + MAX_HEX_DIGITS + MAX_HEX_DIGITS] = { operation };
	char *end = line + 1;
	end = address ? put_hex(stpcpy(end, " 0x"), address) : stpcpy(end, " (nil)");
	if (size)
		end = put_hex(stpcpy(end, " 0x"), *size);
	*end++ = '\n';
	fputs_unlocked(caller, out);
	fwrite_unlocked(line, 1, end - line, out);
}

// Returns the address that the call gave back, or 0. A free of a block from before a fork or an
// attach is left out, because the script would call it an error.
static uint64_t released_address(const struct mtrace_sink *mtrace, uint32_t process,
				 const struct call *call, const struct call_effect *effect)
{
	if (effect->release == RELEASE_BLOCK)
		return tag_address(mtrace, process, effect->freed.site, effect->freed.address);
	if (effect->release == RELEASE_UNKNOWN &&
	    model_process(mtrace->model, process)->origin == ORIGIN_EXEC)
		return tag_address(mtrace, process, call->site, call->pointer);
	return 0;
}

static void called(void *context, uint32_t process, const struct call *call,
		   const struct call_effect *effect)
{
	struct mtrace_sink *mtrace = context;
	const char *caller = caller_of(mtrace, model_site(mtrace->model, process, call->site));
	uint64_t released = released_address(mtrace, process, call, effect);
	if (released)
		write_line(mtrace->out, caller, effect->allocated ? '<' : '-', released, NULL);
	if (call->type != CALL_OUTERMOST)
		return;
	if (effect->allocated)
		write_line(mtrace->out, caller, released ? '>' : '+',
			   tag_address(mtrace, process, call->site, call->result), &call->size);
	else if (effect->failed && call->pointer)
		write_line(mtrace->out, caller, '!',
			   tag_address(mtrace, process, call->site, call->pointer), &call->size);
	else if (effect->failed)
		write_line(mtrace->out, caller, '+', 0, &call->size);
}

static void dropped(void *context, uint32_t process, const struct call *call G_GNUC_UNUSED,
		    const struct block *block)
{
	struct mtrace_sink *mtrace = context;
	write_line(mtrace->out, "", '-', tag_address(mtrace, process, block->site, block->address),
		   NULL);
}

static void consume(struct sink *sink, const struct event *event)
{
	struct mtrace_sink *mtrace = (struct mtrace_sink *)sink;
	if (event->type == EVENT_TRACE)
		fputs("= Start\n", mtrace->out);
	else if (event->type == EVENT_FRAME)
		g_ptr_array_add(mtrace->callers, NULL);
}

static bool finish(struct sink *sink, GError **error)
{
	struct mtrace_sink *mtrace = (struct mtrace_sink *)sink;
	fputs("= End\n", mtrace->out);
	if (model_process_count(mtrace->model) > MAX_PROCESSES)
		return fail(error, "the mtrace format cannot tell more than %d processes apart",
			    MAX_PROCESSES);
	return true;
}

static void destroy(struct sink *sink)
{
	struct mtrace_sink *mtrace = (struct mtrace_sink *)sink;
	g_ptr_array_unref(mtrace->callers);
	g_free(mtrace);
}

struct sink *mtrace_sink_new(struct model *model, FILE *out)
{
	struct mtrace_sink *mtrace = g_new(struct mtrace_sink, 1);
	*mtrace = (struct mtrace_sink){
		.sink = { .consume = consume, .finish = finish, .destroy = destroy },
		.model = model,
		.out = out,
		.callers = g_ptr_array_new_with_free_func(g_free),
	};
	model_observe(model, &(struct model_observer){ called, dropped, mtrace });
	return &mtrace->sink;
}

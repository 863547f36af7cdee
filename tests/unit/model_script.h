// Feeds a heap model with one made-up process, for tests of the model and what reads it.
#pragma once

#include <glib.h>

#include "tracer/command/heap/model.h"
#include "tracer/command/profile/profile.h"

enum { APP, LIBC, LIBSTDCXX };
enum { MALLOC, REALLOC, FREE, NEW, DELETE, POOL_ALLOC, POOL_FREE, SLAB_ALLOC, ALLOCATOR_COUNT };
enum { THREAD_COUNT = 4 };

struct script {
	struct model *model;
	struct profile *profile;
	uint32_t site_count;
	uint32_t thread; // Makes the next call.
	uint64_t time;
};

static inline void script_send(struct script *script, struct event event)
{
	g_autoptr(GError) error = NULL;
	model_consume(script->model, &event, &error);
	g_assert_no_error(error);
}

static inline void script_define_allocators(struct script *script, bool hooked)
{
	static const char *const paths[] = { "/bin/app", "/lib/libc.so.6", "/lib/libstdc++.so.6" };
	static const struct allocator_info allocators[] = {
		{ MALLOC, LIBC, "malloc", "malloc", KIND_MALLOC, FAMILY_MALLOC },
		{ REALLOC, LIBC, "realloc", "realloc", KIND_REALLOC, FAMILY_MALLOC },
		{ FREE, LIBC, "free", "free", KIND_FREE, FAMILY_MALLOC },
		{ NEW, LIBSTDCXX, "operator new", "_Znwm", KIND_MALLOC, FAMILY_NEW },
		{ DELETE, LIBSTDCXX, "operator delete", "_ZdlPv", KIND_FREE, FAMILY_NEW },
		{ POOL_ALLOC, APP, "pool_alloc", "pool_alloc", KIND_MALLOC, FAMILY_POOL },
		{ POOL_FREE, APP, "pool_free", "pool_free", KIND_FREE, FAMILY_POOL },
		{ SLAB_ALLOC, APP, "slab_alloc", "slab_alloc", KIND_MALLOC, FAMILY_POOL },
	};
	for (uint32_t i = 0; i < G_N_ELEMENTS(paths); i++)
		script_send(script, (struct event){ EVENT_MODULE,
						    .module = { i, paths[i], "", .file = NULL } });
	for (uint32_t i = 0; i < ALLOCATOR_COUNT; i++) {
		script_send(script, (struct event){ EVENT_ALLOCATOR, .allocator = allocators[i] });
		if (hooked)
			script_send(script, (struct event){ EVENT_HOOKED, .hooked = i });
	}
}

static inline struct script script_begin_as(struct process_info process, bool hooked)
{
	struct script script = { .model = model_new() };
	process.pid = 100;
	process.command = "./app\0-v";
	process.command_size = sizeof("./app\0-v");
	script_send(&script, (struct event){ EVENT_PROCESS, .started = process });
	script_define_allocators(&script, hooked);
	for (uint32_t i = 0; i < THREAD_COUNT; i++)
		script_send(&script,
			    (struct event){ EVENT_THREAD, .thread = { i, 100 + (pid_t)i,
								      i ? "worker" : "app" } });
	return script;
}

static inline struct script script_begin(void)
{
	return script_begin_as((struct process_info){ .origin = ORIGIN_EXEC }, true);
}

static inline void script_end(struct script *script)
{
	profile_free(script->profile);
	model_free(script->model);
}

static inline uint32_t script_frame(struct script *script, uint32_t module,
				    struct location location)
{
	uint32_t id = catalog_frame_count(model_catalog(script->model));
	script_send(script, (struct event){ EVENT_FRAME, .frame = { id, module, 0x1000 + id, false,
								    &location, 1 } });
	return id;
}

static inline uint32_t script_stack(struct script *script, uint32_t allocator,
				    const uint32_t *frames, uint32_t depth)
{
	script_send(script, (struct event){ EVENT_SITE, .site = { script->site_count, allocator,
								  frames, depth, false } });
	return script->site_count++;
}

// A site in `function`, at /src/app.c:10, called from main.
static inline uint32_t script_site(struct script *script, uint32_t allocator, const char *function)
{
	uint32_t frames[] = {
		script_frame(script, APP,
			     (struct location){ function, function, "/src/app.c", 10, false }),
		script_frame(script, APP,
			     (struct location){ "main", "main", "/src/app.c", 90, false }),
	};
	return script_stack(script, allocator, frames, 2);
}

static inline void script_call(struct script *script, struct call call)
{
	call.time = script->time;
	call.thread = script->thread;
	script_send(script, (struct event){ EVENT_CALLS, .calls = { &call, 1 } });
}

static inline void script_allocate(struct script *script, uint32_t site, uint64_t address,
				   uint64_t size)
{
	script_call(script, (struct call){ .site = site, .result = address, .size = size });
}

static inline void script_free(struct script *script, uint32_t site, uint64_t address)
{
	script_call(script, (struct call){ .site = site, .pointer = address });
}

// Valid until the next call of this function.
static inline const struct profile_process *script_profile(struct script *script)
{
	profile_free(script->profile);
	script->profile = profile_build(script->model, NULL);
	return &script->profile->processes[0];
}

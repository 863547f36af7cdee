// Recognises a setuid program, and has it repeat its exec once it has been let go.
#include "tracer/supervisor/control/setuid.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

static uint64_t real_id(const char *status, const char *label)
{
	const char *line = strstr(status, label);
	return line ? g_ascii_strtoull(line + strlen(label), NULL, 10) : 0;
}

bool is_setuid(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/exe", pid);
	struct stat file;
	if (stat(path, &file) != 0)
		return false;
	bool has_capabilities = getxattr(path, "security.capability", NULL, 0) > 0;
	if (!(file.st_mode & (S_ISUID | S_ISGID)) && !has_capabilities)
		return false;
	g_autofree char *status = proc_read(pid, "status", NULL);
	uint64_t user = real_id(status, "\nUid:"), group = real_id(status, "\nGid:");
	return !status_number(status, "NoNewPrivs", 10) &&
	       ((file.st_mode & S_ISUID && file.st_uid != user) ||
		(file.st_mode & S_ISGID && file.st_gid != group) ||
		(has_capabilities && user != 0));
}

// Returns the address of the path that the exec was given, if that still leads to the executable.
static uint64_t exec_path(const struct space *space)
{
	size_t size = 0;
	g_autofree Elf64_auxv_t *vector =
		(Elf64_auxv_t *)(void *)proc_read(space->pid, "auxv", &size);
	for (size_t i = 0; i < size / sizeof(*vector); i++) {
		char name[PATH_MAX] = "";
		if (vector[i].a_type != AT_EXECFN ||
		    !space_read(space, vector[i].a_un.a_val, name, sizeof(name) - 1))
			continue;
		g_autofree char *named = g_strdup_printf("/proc/%d/%s/%s", space->pid,
							 *name == '/' ? "root" : "cwd", name);
		g_autofree char *running = g_strdup_printf("/proc/%d/exe", space->pid);
		struct stat one, other;
		if (!stat(named, &one) && !stat(running, &other) && one.st_dev == other.st_dev &&
		    one.st_ino == other.st_ino)
			return vector[i].a_un.a_val;
	}
	return 0;
}

static uint64_t search_mapping(const struct space *space, const struct mapping *mapping)
{
	uint8_t bytes[4096];
	for (uint64_t at = mapping->start; at < mapping->end; at += sizeof(bytes)) {
		const uint8_t *found = memmem(bytes, space_read(space, at, bytes, sizeof(bytes)),
					      "\x0f\x05", SYSCALL_LENGTH);
		if (found)
			return at + (found - bytes);
	}
	return 0;
}

static uint64_t find_syscall_instruction(const struct space *space)
{
	size_t count;
	const struct mapping *mappings = maps_mappings(space->maps, &count);
	uint64_t found = 0;
	while (count-- && !found) {
		if (mappings[count].protection == (PROT_READ | PROT_EXEC))
			found = search_mapping(space, &mappings[count]);
	}
	return found;
}

void regain_privilege(struct thread *thread)
{
	static const char own_file[] = "/proc/self/exe";
	struct space *space = thread->space;
	uint64_t instruction = find_syscall_instruction(space), stack = thread->regs.rsp;
	// Under root's tracing the exec has lost nothing.
	if (geteuid() == 0 || !instruction || thread->regs.cs != USER_CODE_SEGMENT)
		return;
	uint64_t path = exec_path(space);
	if (!path) {
		path = stack - sizeof(own_file);
		space_write(space, path, own_file, sizeof(own_file));
	}
	thread->regs.rax = SYS_execve;
	thread->regs.rdi = path;
	thread->regs.rsi = stack + 8;
	thread->regs.rdx = stack + 8 * (space_peek(space, stack) + 2);
	thread_set_pc(thread, instruction);
}

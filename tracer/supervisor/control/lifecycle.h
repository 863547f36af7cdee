// The births and deaths of threads and address spaces. Each function deals with one stop.
#pragma once

#include "tracer/supervisor/process/thread.h"

// Takes on the child of a fork, vfork or clone. Its first stop joins the deferred ones.
void on_clone(struct thread *parent, pid_t child_tid);
// Forgets a thread that has been let go or has died.
void remove_thread(struct supervisor *supervisor, struct thread *thread);
void on_vfork_done(struct thread *thread);
// `thread` is the one that has the process's id, which may not be the one that called exec. It is
// replaced by the thread that this returns.
struct thread *on_exec(struct supervisor *supervisor, struct thread *thread);
struct resumption on_exit_stop(struct thread *thread);
void on_death(struct supervisor *supervisor, struct thread *thread, int status);

// Checks for leaks once the last threads of an exiting process have stopped.
void check_held_exit(struct space *space);

// Frees us from a small `ulimit -s`, which is meant for the traced program and must stay for it.
#pragma once

// Returns what `body` does. It and every later thread have a stack of the usual 8 MiB.
int run_with_usual_stack(int (*body)(void *), void *argument);

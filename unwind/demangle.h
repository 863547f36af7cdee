// Turns a symbol into the name that its author would know.
#pragma once

// Demangles C++ and Rust, and drops the suffix of a compiler's clone, as in "f.part.0".
// Any other name stays as it is. The caller frees the result with g_free().
char *demangle(const char *symbol);

// Drops only that suffix, in place.
void cut_clone_suffix(char *symbol);

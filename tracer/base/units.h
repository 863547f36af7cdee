// Numbers as people read them, the same in every locale.
//
// The result is returned by value: printf("%s", units_size(bytes).text).
#pragma once

#include <stdint.h>

struct quantity {
	char text[48];
};

struct quantity units_size(int64_t bytes); // "512 B", "1.50 KiB", "-12.3 MiB".
struct quantity units_count(int64_t count); // "1,234,567".
struct quantity units_duration(uint64_t nanoseconds); // "12.0 ms", "2.50 s", "3 min 20 s".
struct quantity signal_name(int signal); // "SIGSEGV", "signal 40".

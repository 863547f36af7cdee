// Files that become part of the executable at build time.
#pragma once

// Defines `name` as the text of the file at `path`, which export.mk must list as a prerequisite.
#define EMBED_TEXT(name, path)                                            \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n" \
		".byte 0\n"                                               \
		".popsection");                                           \
	extern const char(name)[] __attribute__((visibility("hidden")))

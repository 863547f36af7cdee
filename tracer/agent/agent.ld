/* The agent is one block of position-independent code with no writable data of its own. */
#include "tracer/agent/offsets.h"

ENTRY(agent_code)
SECTIONS {
	. = AGENT_DATA_SIZE;
	.text : {
		HIDDEN(agent = . - AGENT_DATA_SIZE);
		KEEP(*(.text.trampolines))
		*(.text .text.* .rodata .rodata.*)
	}
	ASSERT(SIZEOF(.text) <= AGENT_CODE_SIZE, "the agent has outgrown AGENT_CODE_SIZE")
	/DISCARD/ : { *(.data .data.* .bss .bss.* .eh_frame .note.* .comment) }
}

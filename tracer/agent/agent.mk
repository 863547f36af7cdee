# The agent runs inside targets: no libc, no vector registers, and none of the user's CFLAGS.
AGENT_SOURCES := tracer/agent/trampolines.S $(wildcard tracer/agent/*.c) $(wildcard tracer/agent/recorder/*.c)
# clang objects to calls of static functions from an inline one that is also declared plainly.
AGENT_FLAGS := -std=gnu11 -O3 -g -fPIE -fvisibility=hidden -ffreestanding -mgeneral-regs-only \
	-fno-stack-protector -fcf-protection=none -fno-asynchronous-unwind-tables -fno-jump-tables \
	-U_FORTIFY_SOURCE -nostdlib -static -Wl,--build-id=none -Wno-static-in-inline \
	-ffunction-sections -Wl,--gc-sections

# One translation unit, so that the recorder and its host inline into each other.
$(BUILD)/agent.elf: $(AGENT_SOURCES) $(BUILD)/agent.ld unwind/unwind_rule.h \
		$(wildcard disasm/*.h $(addprefix tracer/,agent/*.h agent/*/*.h base/*.h protocol/*.h))
	printf '#include "%s"\n' $(filter %.c,$^) >$(BUILD)/agent.c
	$(CC) -I. $(WARNINGS) $(AGENT_FLAGS) -T $(BUILD)/agent.ld -o $@ $< $(BUILD)/agent.c

$(BUILD)/agent.ld: tracer/agent/agent.ld tracer/agent/offsets.h
	@mkdir -p $(@D)
	$(CC) -I. -E -P -x c -o $@ $<

$(BUILD)/agent.bin: $(BUILD)/agent.elf
	objcopy -O binary -j .text $< $@

$(BUILD)/tracer/supervisor/translate/cache.o: $(BUILD)/agent.bin
$(BUILD)/tracer/supervisor/translate/cache.o: CPPFLAGS += -Wa,-I$(BUILD)

# The tests, the benchmark and the fuzzers.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*.c))
FUZZ_SECONDS ?= 60
SOAK_SECONDS ?= 300
PYTEST = BUILD=$(BUILD) $(PYTHON) -m pytest -q -n auto $(PYTEST_FLAGS)
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

$(BUILD)/tests/unit/%_test: $(BUILD)/tests/unit/%_test.o $(BUILD)/tracer.a
	$(LINK) -lZydis

COUNTED_CALLS := ptrace discover decode legacy_form g_string_chunk_insert_const syscall
$(BUILD)/tests/counting_tracer: $(BUILD)/tests/counting_tracer.o $(BUILD)/tracer/command/main.o \
		$(BUILD)/tracer.a
	$(LINK) $(COUNTED_CALLS:%=-Wl,--wrap=%)

test-programs: libraries
	+@$(PARALLEL_MAKE) -s $(TRACER) $(UNIT_TESTS) $(BUILD)/tests/counting_tracer

test: test-programs
	$(PYTEST) -m 'not full'

# With gcc, UBSan ignores log_path beside ASan, and the supervisor's reports would be lost.
test-sanitized: libraries
	+@$(MAKE) --no-print-directory test BUILD=$(BUILD)/sanitize CC=clang CFLAGS='$(SANITIZE)'

test-all: test-sanitized test-programs
	$(PYTEST)

soak: $(TRACER)
	BUILD=$(BUILD) $(PYTHON) tests/soak.py $(SOAK_SECONDS) $(SOAK_PROGRAMS) $(SOAK_FLAGS)

bench: $(TRACER)
	BUILD=$(BUILD) $(PYTHON) tests/bench/bench.py $(BENCH_FLAGS)

fuzz: libraries
	+@$(PARALLEL_MAKE) run-fuzzers BUILD=$(BUILD)/fuzz CC=clang \
		CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link'

run-fuzzers: $(FUZZERS:=.run)

$(FUZZERS): %: %.o $(BUILD)/tracer.a
	$(LINK) -fsanitize=fuzzer

# New inputs collect beside the fuzzer. The tests' data files are the seeds. GLib's own allocator
# would hide errors from AddressSanitizer.
$(FUZZERS:=.run): %.run: %
	mkdir -p $<.corpus
	G_SLICE=always-malloc $< -max_total_time=$(FUZZ_SECONDS) -entropic_scale_per_exec_time=1 \
		$(addprefix -dict=,$(wildcard tests/fuzz/$(<F).dict)) -artifact_prefix=$<. $<.corpus tests/data

.PHONY: test-programs test test-sanitized test-all soak bench fuzz run-fuzzers $(FUZZERS:=.run)
-include $(UNIT_TESTS:=.d) $(FUZZERS:=.d)

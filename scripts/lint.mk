# Formatters and linters.
source_files = $(shell find disasm unwind tracer tests examples scripts -name '$(1)')
TIDY_C := $(addprefix tidy/,$(call source_files,*.c))
TIDY_CXX := $(addprefix tidy/,$(call source_files,*.cc) $(call source_files,*.cpp))
FORMATTED = $(patsubst tidy/%,%,$(TIDY_C) $(TIDY_CXX)) $(call source_files,*.h)

lint: libraries
	clang-format --dry-run --Werror $(FORMATTED)
	shellcheck .ci/run $(call source_files,*.sh) $(wildcard docs/completion/*.bash)
	black --check --quiet tests
	flake8 tests
	+@$(PARALLEL_MAKE) -s --keep-going --output-sync $(TIDY_C) $(TIDY_CXX)

lint-page: $(AFTER_SETUP)

# Its output is shown only on failure: otherwise it is a count of warnings in system headers.
TIDY = findings=$$(clang-tidy --quiet $* -- $(1) 2>&1) || { echo "$$findings"; false; }

$(TIDY_C): tidy/%:
	$(call TIDY,-std=gnu11 $(INCLUDES))

# It has its own valloc, so it must not get the C library's headers by way of compat.h.
tidy/tests/programs/self_contained.c: INCLUDES =

$(TIDY_CXX): tidy/%:
	$(call TIDY,-std=gnu++17 -fsized-deallocation -I.)

format:
	clang-format -i $(FORMATTED)
	black --quiet tests

.PHONY: lint format $(TIDY_C) $(TIDY_CXX)

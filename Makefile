# make            build build/ptrace-mtrace
# make setup      install the Debian packages that the other goals on the command line need
# make demo       trace a small leaking program
# make test       the quick tests; test-all adds the slow ones and a run under ASan and UBSan
# make install    honours PREFIX and DESTDIR; make deb builds a Debian package
# make test-systems, lint, format, soak, bench, fuzz, clean

BUILD ?= build
CFLAGS ?= -O2 -g
PREFIX ?= /usr/local
# zsh and dash pass PREFIX=~/.local as it is.
override PREFIX := $(patsubst ~/%,$(HOME)/%,$(PREFIX))
PYTHON ?= /usr/bin/python3

# pkg-config is asked only when a recipe runs, because `make setup` may come first.
PACKAGES := $(shell awk '/^[^\043]/ && $$1 != "libiberty" { print $$1 }' packages/libraries.tsv)
INCLUDES = -I. -I$(BUILD) -D_GNU_SOURCE -include tracer/base/compat.h \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES)))
LIBRARIES = $(shell pkg-config --libs $(PACKAGES)) -liberty -ldl -lm -pthread
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(if $(CI),-Werror)
COMPILE = $(CC) -std=gnu11 -mpopcnt $(WARNINGS) $(INCLUDES) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed -o $@ $^ $(LIBRARIES)
PARALLEL_MAKE = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

TRACER := $(BUILD)/ptrace-mtrace
SOURCES := $(filter-out tracer/command/main.c $(wildcard tracer/agent/*.c), \
	$(shell find disasm unwind tracer -name '*.c'))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)

all: $(TRACER)

$(TRACER): $(BUILD)/tracer/command/main.o $(BUILD)/tracer.a
	$(LINK)

$(BUILD)/tracer.a: $(OBJECTS)
	$(RM) $@
	$(AR) qcs $@ $^

$(BUILD)/%.o: %.c | libraries
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

# These embed files with .incbin, which link-time optimization would part from its users.
$(addprefix $(BUILD)/tracer/,supervisor/translate/cache.o command/export/html.o \
	command/export/ctf_trace.o): override CFLAGS += -fno-lto

AFTER_SETUP := $(filter setup,$(MAKECMDGOALS))

setup:
	@scripts/setup.sh $(filter-out setup,$(MAKECMDGOALS))

libraries: $(AFTER_SETUP)
	@CC='$(CC) $(CPPFLAGS) $(LDFLAGS)' scripts/check-libraries.sh

demo: libraries
	+@$(PARALLEL_MAKE) -s all
	$(CC) -O1 -g -o $(BUILD)/leaky examples/leaky.c
	$(TRACER) $(BUILD)/leaky

install: $(TRACER)
	install -D $(TRACER) '$(DESTDIR)$(PREFIX)/bin/ptrace-mtrace'
	install -D -m 644 docs/ptrace-mtrace.1 '$(DESTDIR)$(PREFIX)/share/man/man1/ptrace-mtrace.1'
	install -D -m 644 docs/completion/ptrace-mtrace.bash \
		'$(DESTDIR)$(PREFIX)/share/bash-completion/completions/ptrace-mtrace'
	install -D -m 644 docs/completion/_ptrace-mtrace \
		'$(DESTDIR)$(PREFIX)/share/zsh/site-functions/_ptrace-mtrace'

deb: $(TRACER)
	$(RM) -r $(BUILD)/deb
	$(MAKE) install PREFIX=/usr DESTDIR=$(BUILD)/deb/debian/ptrace-mtrace
	scripts/build-deb.sh $(BUILD)/deb $(BUILD)

clean:
	$(RM) -r $(BUILD)

include tracer/agent/agent.mk
include tracer/command/export/export.mk
include tests/tests.mk
include scripts/lint.mk
include scripts/systems.mk

.PHONY: all setup libraries demo install deb clean
.SECONDARY:
-include $(OBJECTS:.o=.d) $(BUILD)/tracer/command/main.d

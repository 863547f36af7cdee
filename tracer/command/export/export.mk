# The files that the exports embed with .incbin, which the compiler's dependency lists leave out.
PAGE := tracer/command/export/page

$(BUILD)/tracer/command/export/html.o: $(wildcard $(PAGE)/*)
$(BUILD)/tracer/command/export/ctf_trace.o: tracer/command/export/ctf_metadata.tsdl

# Debian keeps its Node.js packages where only its own build of Node.js looks.
lint-page: export NODE_PATH := /usr/share/nodejs
lint-page:
	eslint --format unix $(PAGE)
	node tests/lint_css.js $(PAGE)/*.css

lint: lint-page
.PHONY: lint-page

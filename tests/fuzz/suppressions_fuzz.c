// Any bytes as a suppression file, then matched against a stack.
#include "tests/unit/model_script.h"
#include "tracer/command/suppressions/suppressor.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct suppressions *suppressions = suppressions_new();
	g_autoptr(GError) error = NULL;
	if (suppressions_parse(suppressions, "input", (const char *)data, size, &error)) {
		struct script script = script_begin();
		uint32_t site = script_site(&script, MALLOC, "make");
		struct suppressor *suppressor =
			suppressor_new(suppressions, model_catalog(script.model));
		suppressor_match_leaks(suppressor, model_site(script.model, 0, site),
				       (1 << LEAK_KIND_COUNT) - 1);
		suppressor_free(suppressor);
		script_end(&script);
	} else {
		g_assert_true(g_str_has_prefix(error->message, "input:"));
	}
	suppressions_free(suppressions);
	return 0;
}

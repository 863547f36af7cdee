// Reads the trace of --base into a model and a profile of its own.
#include "tracer/command/compare/baseline.h"

#include "tracer/command/trace/replay.h"

struct baseline {
	const char *path;
	struct model *model;
	struct profile *profile;
};

static bool consume(void *model, const struct event *event, GError **error)
{
	return model_consume(model, event, error);
}

struct baseline *baseline_load(const char *path, uint32_t depth,
			       const struct suppressions *suppressions, GError **error)
{
	struct model *model = model_new();
	const struct replay_request request = { .paths = &path,
						.path_count = 1,
						.depth = depth,
						.consume = consume,
						.context = model };
	if (!replay(&request, error)) {
		model_free(model);
		return NULL;
	}
	struct baseline *baseline = g_new(struct baseline, 1);
	*baseline = (struct baseline){ path, model, profile_build(model, suppressions) };
	return baseline;
}

void baseline_destroy(struct baseline *baseline)
{
	if (!baseline)
		return;
	profile_free(baseline->profile);
	model_free(baseline->model);
	g_free(baseline);
}

struct profile *baseline_compare(const struct baseline *baseline, const struct profile *profile)
{
	return difference_new(profile, baseline->profile, baseline->path);
}

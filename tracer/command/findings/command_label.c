// Shortens a command line word by word, until it fits.
#include "tracer/command/findings/command_label.h"

#include <string.h>

#include "tracer/base/text.h"

// This much of a word is kept before the place where it differs from its peers'.
enum { CONTEXT_BYTES = 10 };

char *cut_middle(const char *text, long width)
{
	long length = g_utf8_strlen(text, -1);
	if (length <= width)
		return g_strdup(text);
	long kept = MAX(width - 1, 0);
	long head = kept * 2 / 5;
	return g_strdup_printf("%.*s…%s", (int)(g_utf8_offset_to_pointer(text, head) - text), text,
			       g_utf8_offset_to_pointer(text, length - (kept - head)));
}

// Returns how many leading bytes of an argument all its rivals share, or SIZE_MAX if all have it.
static size_t shared_length(const struct profile_process *process, const GPtrArray *rivals,
			    guint index)
{
	const char *word = process->command[index];
	size_t shared = SIZE_MAX;
	for (guint i = 0; i < rivals->len; i++) {
		const char *const *command = rivals->pdata[i];
		if (g_strv_length((char **)command) <= index)
			return 0;
		size_t same = 0;
		while (word[same] && word[same] == command[index][same])
			same++;
		if (word[same] != command[index][same])
			shared = MIN(shared, same);
	}
	return shared;
}

// Returns the other command lines that run a program of the same name.
static GPtrArray *find_rivals(const struct profile_process *process, const GPtrArray *peers)
{
	GPtrArray *rivals = g_ptr_array_new();
	for (guint i = 0; peers && i < peers->len; i++) {
		const char *const *command =
			((const struct profile_process *)peers->pdata[i])->command;
		if (command[0] && !g_strv_equal(command, process->command) &&
		    strcmp(text_basename(command[0]), text_basename(process->command[0])) == 0)
			g_ptr_array_add(rivals, (void *)command);
	}
	return rivals;
}

// Returns a shorter form of an argument, which is "…" if it tells nothing.
static char *shorten(const struct profile_process *process, const GPtrArray *rivals, guint index)
{
	const char *word = process->command[index];
	size_t shared = shared_length(process, rivals, index);
	// With a space, the first word is rather a title that the program gave itself.
	if (shared == SIZE_MAX && index == 0)
		return text_safe(strchr(word, ' ') ? word : text_basename(word));
	if (!rivals->len && *word == '/' && strchr(word + 1, '/'))
		shared = (size_t)(text_basename(word) - word) - 1 + CONTEXT_BYTES;
	else if (!rivals->len)
		shared = 0;
	if (shared == SIZE_MAX)
		return g_strdup("…");
	const char *rest = shared > CONTEXT_BYTES + 1
				   ? g_utf8_find_prev_char(word, word + shared - CONTEXT_BYTES + 1)
				   : NULL;
	g_autofree char *safe = text_safe(rest ?: word);
	return g_strconcat(rest ? "…" : "", safe, NULL);
}

static char *join_words(char *const *words)
{
	GString *line = g_string_new(NULL);
	for (char *const *word = words; *word; word++) {
		if (word == words || strcmp(word[-1], "…") != 0 || strcmp(*word, "…") != 0)
			g_string_append_printf(line, "%s%s", word == words ? "" : " ", *word);
	}
	return g_strchomp(g_string_free(line, false));
}

char *command_label(const struct profile_process *process, const GPtrArray *peers, long width)
{
	guint count = g_strv_length((char **)process->command);
	g_auto(GStrv) words = g_new0(char *, count + 1);
	long length = -1;
	for (guint i = 0; i < count; i++) {
		words[i] = text_safe(process->command[i]);
		length += g_utf8_strlen(words[i], -1) + 1;
	}
	g_autoptr(GPtrArray) rivals = count ? find_rivals(process, peers) : g_ptr_array_new();
	for (guint i = 0; i < count && length > width; i++) {
		length -= g_utf8_strlen(words[i], -1);
		g_free(words[i]);
		words[i] = shorten(process, rivals, i);
		length += g_utf8_strlen(words[i], -1);
	}
	g_autofree char *line = join_words(words);
	return cut_middle(line, width);
}

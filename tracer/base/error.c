// Fills in a GError from a message or from errno.
#include "tracer/base/error.h"

#include <errno.h>

static GError *G_GNUC_PRINTF(1, 0) error_new(const char *format, va_list arguments)
{
	return g_error_new_valist(g_quark_from_static_string("ptrace-mtrace"), 0, format,
				  arguments);
}

bool fail(GError **error, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_propagate_error(error, error_new(format, arguments));
	va_end(arguments);
	return false;
}

bool fail_errno(GError **error, const char *format, ...)
{
	const char *cause = g_strerror(errno);
	va_list arguments;
	va_start(arguments, format);
	g_autoptr(GError) what = error_new(format, arguments);
	va_end(arguments);
	return fail(error, "%s: %s", what->message, cause);
}

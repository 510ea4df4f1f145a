#include "harness/check.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void fail_at(const char *where, const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fprintf(stderr, "%s: %s\n", where, text);
	/* Not exit: other threads may be inside libfabric while its destructor runs. */
	_exit(1);
}

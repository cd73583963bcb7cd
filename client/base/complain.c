#include "client/base/complain.h"

#include "metrics/util/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

const char *command_name;

static void complain(const char *format, va_list arguments, bool point_to_help)
{
    const char *space = command_name ? " " : "", *name = command_name ? command_name : "";
    struct buffer line = {0};
    char *message;

    if (vasprintf(&message, format, arguments) < 0)
        return;
    buffer_format(&line, "pmweave%s%s: ", space, name);
    buffer_add_printable(&line, text_of(message));
    if (point_to_help)
        buffer_format(&line, "; see 'pmweave%s%s --help'", space, name);
    fprintf(stderr, "%s\n", buffer_string(&line));
    buffer_free(&line);
    free(message);
}

#define COMPLAIN(format, point_to_help) \
    do { \
        va_list arguments; \
        va_start(arguments, format); \
        complain(format, arguments, point_to_help); \
        va_end(arguments); \
    } while (0)

void command_warn(const char *format, ...)
{
    COMPLAIN(format, false);
}

int command_fail(const char *format, ...)
{
    COMPLAIN(format, false);
    return EXIT_FAILED;
}

int command_misuse(const char *format, ...)
{
    COMPLAIN(format, true);
    return EXIT_MISUSED;
}

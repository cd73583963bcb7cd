/* What a subcommand says on stderr, and the status that it exits with. For the main thread. */
#pragma once

#include "metrics/util/base.h"

enum exit_status {
    EXIT_OK,
    EXIT_FAILED,
    EXIT_MISUSED
};

/* The running subcommand; NULL for the dashboard. */
extern const char *command_name;

/* Each prints one line on stderr, after "pmweave NAME: ", with control characters escaped. */
void command_warn(const char *format, ...) PRINTF_LIKE(1);
/* Returns EXIT_FAILED. */
int command_fail(const char *format, ...) PRINTF_LIKE(1);
/* Adds a pointer to --help, and returns EXIT_MISUSED. */
int command_misuse(const char *format, ...) PRINTF_LIKE(1);

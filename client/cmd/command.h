/*
 * A subcommand of pmweave: one file that ends with COMMAND_REGISTER. Its options are parsed, and
 * its --help and -? are made, from what it declares here. All of this is for the main thread.
 */
#pragma once

#include "client/feed/feed.h"

enum exit_status {
    EXIT_OK,
    EXIT_FAILED,
    EXIT_MISUSED
};

struct command_option {
    const char *name;     /* the long form, without dashes */
    char letter;          /* or 0 */
    const char *argument; /* its name in the help, or NULL for a flag */
    const char *help;
};

/* The options that subcommands share. */
enum {
    TAKES_HOSTS = 1 << 0,    /* -h */
    TAKES_ARCHIVES = 1 << 1, /* -a */
    TAKES_WINDOW = 1 << 2,   /* -S -T */
    TAKES_INTERVAL = 1 << 3, /* -t */
    TAKES_ZONE = 1 << 4,     /* -Z -z: they set TZ, so use localtime_r() */
    TAKES_FILTER = 1 << 5,   /* -x */
    TAKES_SOURCES = (1 << 6) - 1,
};

struct invocation {
    const struct command *command;
    struct feed_options sources; /* from the shared options; -x is known to compile */
    struct string_list operands; /* followed by a NULL */
    struct string_list *values;  /* for the functions below */
};

struct command {
    const char *name;        /* NULL for the dashboard */
    const char *summary;     /* a few words in lower case, for the list of subcommands */
    const char *usage;       /* what follows "pmweave NAME"; one line for each form */
    const char *description; /* lines of up to 80 columns, or NULL */
    unsigned takes;
    const struct command_option *options; /* up to one with no name; or NULL */
    bool takes_operands;
    bool runs_command; /* the first operand ends the options */
    int (*run)(const struct invocation *invocation);
};

#define COMMAND_REGISTER(definition) \
    static const struct command *const registered_##definition \
        __attribute__((used, section("weave_commands"))) = &(definition)

/* `name` is the long form of one of the command's own options. */
bool option_given(const struct invocation *invocation, const char *name);
/* The last value given, or NULL. */
const char *option_value(const struct invocation *invocation, const char *name);
struct string_list option_values(const struct invocation *invocation, const char *name);

/* Each prints one line on stderr, after "pmweave NAME: ", with control characters escaped. */
void command_warn(const char *format, ...) PRINTF_LIKE(1);
/* Returns EXIT_FAILED. */
int command_fail(const char *format, ...) PRINTF_LIKE(1);
/* Adds a pointer to --help, and returns EXIT_MISUSED. */
int command_misuse(const char *format, ...) PRINTF_LIKE(1);

/* feed_open(); on failure it prints the cause, sets `*status` and returns NULL. */
struct feed *command_open_feed(const struct feed_options *options, int *status);

/*
 * For subcommands that print and exit. command_read_feed() hands `take` each event, sample and
 * probe until the feed ends, `take` returns false, or SIGINT or SIGTERM comes. Before it waits it
 * calls `take` with NULL, which is the time to flush. It reports notices and hosts in trouble on
 * stderr, and stops if no host can give what was asked for. Returns EXIT_FAILED if a host or a
 * metric gave nothing or a file is damaged, and else EXIT_OK.
 */
typedef bool feed_consumer(void *context, const struct feed_item *item);
int command_read_feed(struct feed *feed, feed_consumer *take, void *context);

/* Parses the arguments, runs the subcommand, and checks that standard output was written. */
int command_main(int argc, char **argv);

/*
 * A subcommand of pmweave: one file that ends with COMMAND_REGISTER. From what the file
 * declares, command.c parses its options and prints its --help. Main thread only.
 */
#pragma once

#include "client/base/complain.h"
#include "client/feed/feed.h"
#include "client/runs/find.h"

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
    TAKES_RUN = 1 << 6, /* --run: the sources are narrowed to it */
    TAKES_MEMORY = 1 << 7,
};

struct invocation {
    const struct command *command;
    struct feed_options sources;     /* from the shared options; -x is known to compile */
    struct feed_options all_sources; /* the same, as they were before --run narrowed them */
    struct chosen_run chosen;        /* by --run; its `run` is NULL without that */
    size_t memory;                   /* in bytes: --memory, or its default */
    struct string_list operands;     /* followed by a NULL */
    struct string_list *values;      /* of each option; read them with the functions below */
};

struct command {
    const char *name;        /* NULL for the dashboard */
    const char *summary;     /* a few words in lower case, for the list of subcommands */
    const char *usage;       /* what follows "pmweave NAME"; one line for each form */
    const char *description; /* lines of up to 80 columns, or NULL */
    unsigned takes;
    const struct command_option *options; /* the last has no name; or NULL */
    bool takes_operands;
    bool runs_command; /* the first operand ends the options */
    int (*run)(const struct invocation *invocation);
    /* Or NULL. It is called once a wrong option has been reported, and gives the exit status. */
    int (*after_misuse)(const struct invocation *invocation, int status);
};

#define COMMAND_REGISTER(definition) \
    static const struct command *registered_##definition \
        __attribute__((used, section("weave_commands"))) = &(definition)

/* `name` is the long form of one of the command's own options. */
bool option_given(const struct invocation *invocation, const char *name);
/* The last value given, or NULL. */
const char *option_value(const struct invocation *invocation, const char *name);
struct string_list option_values(const struct invocation *invocation, const char *name);

/* Parses the arguments, runs the subcommand, and checks that standard output was written. */
int command_main(int argc, char **argv);

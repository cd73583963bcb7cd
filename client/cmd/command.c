/* Finds the subcommand, parses its arguments and prints its help. */
#include "client/cmd/command.h"

#include "client/base/pcp.h"
#include "client/base/spill.h"
#include "metrics/config/config.h"
#include "metrics/filter/filter.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

/* The linker gathers what COMMAND_REGISTER defines between these two. */
extern const struct command *__start_weave_commands[], *__stop_weave_commands[];

enum {
    OPTIONS_MAX = 64,
    FIRST_LONG_CODE = 256, /* getopt_long() codes for options that have no letter */
    HELP_CODE = 1,
    HELP_COLUMN = 26,
    MEMORY_MIN = 2 * MEBIBYTE,
    PARSED = -1, /* in place of an exit status: go on */
};

static const struct {
    unsigned group;
    struct command_option option;
} shared_options[] = {
    {TAKES_HOSTS, {"host", 'h', "HOST", "a live host; may be repeated"}},
    {TAKES_ARCHIVES,
     {"archive", 'a', "ARCHIVE", "an archive, a directory or a trace; may be repeated"}},
    {TAKES_WINDOW, {"start", 'S', "TIME", "the start of the time window, such as 14:02 or -5min"}},
    {TAKES_WINDOW, {"finish", 'T', "TIME", "its end, or its length"}},
    {TAKES_INTERVAL, {"interval", 't', "DELTA", "the time between samples of a live host"}},
    {TAKES_ZONE, {"timezone", 'Z', "ZONE", "read and show times in this zone"}},
    {TAKES_ZONE, {"hostzone", 'z', NULL, "read and show times in the first host's zone"}},
    {TAKES_FILTER, {"filter", 'x', "FILTER", "only events that pass; see weave-filter(7)"}},
    {TAKES_RUN, {"run", 0, "RUN", "only this run: last, slowest, failed, or an id from 'runs'"}},
    {TAKES_MEMORY, {"memory", 0, "SIZE", "use no more than this, whatever the trace (1G)"}},
};

/* The running subcommand's options: its own, then the shared ones that it takes. */
static const struct command_option *options[OPTIONS_MAX];
static size_t option_count;

static void gather_options(const struct command *command)
{
    for (const struct command_option *own = command->options; own && own->name; own++) {
        assert(option_count + COUNT_OF(shared_options) < OPTIONS_MAX);
        options[option_count++] = own;
    }
    for (size_t i = 0; i < COUNT_OF(shared_options); i++)
        if (command->takes & shared_options[i].group)
            options[option_count++] = &shared_options[i].option;
}

struct string_list option_values(const struct invocation *invocation, const char *name)
{
    for (size_t i = 0; i < option_count; i++)
        if (!strcmp(options[i]->name, name))
            return invocation->values[i];
    return (struct string_list){0};
}

bool option_given(const struct invocation *invocation, const char *name)
{
    return option_values(invocation, name).count > 0;
}

const char *option_value(const struct invocation *invocation, const char *name)
{
    struct string_list values = option_values(invocation, name);

    return values.count ? values.items[values.count - 1] : NULL;
}

static void print_option(const struct command_option *option)
{
    int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

    width += printf("--%s", option->name);
    if (option->argument)
        width += printf(" %s", option->argument);
    if (width >= HELP_COLUMN) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s\n", HELP_COLUMN - width, "", option->help);
}

static int compare_names(const void *first, const void *second)
{
    const struct command *const *a = first, *const *b = second;

    return strcmp((*a)->name ?: "", (*b)->name ?: "");
}

static void print_subcommands(void)
{
    const struct command **all = __start_weave_commands;

    qsort(all, __stop_weave_commands - all, sizeof *all, compare_names);
    puts("\nSubcommands, each with a --help of its own:");
    for (; all < __stop_weave_commands; all++)
        if ((*all)->name)
            printf("  %-8s %s\n", (*all)->name, (*all)->summary);
}

static void print_help(const struct command *command)
{
    const char *lead = "Usage:", *name = command->name ? command->name : "";

    for (const char *line = command->usage;; lead = "      ") {
        int length = (int)strcspn(line, "\n");
        printf("%s pmweave %s%s%.*s\n", lead, name, *name && length ? " " : "", length, line);
        if (!line[length])
            break;
        line += length + 1;
    }
    if (!command->name)
        puts("       pmweave SUBCOMMAND [ARGUMENT]...");
    const char *description = command->description ? command->description : command->summary;
    printf("\n%s%s", description, description[strlen(description) - 1] == '\n' ? "" : "\n");
    if (!command->name)
        print_subcommands();
    puts("\nOptions:");
    for (size_t i = 0; i < option_count; i++)
        print_option(options[i]);
    print_option(&(struct command_option){"help", '?', NULL, "show this help"});
    if (!command->name)
        print_option(&(struct command_option){"version", 0, NULL, "show the release"});
    if (command->name)
        printf("\nThe manual is pmweave-%s(1).\n", name);
    else
        puts("\nThe manual is pmweave(1), which also says where the tutorial, the glossary and\n"
             "the troubleshooting page are.");
}

static void add_value(struct string_list *list, const char *value)
{
    const char **items = must_realloc((void *)list->items, list->count + 1, sizeof *items);

    items[list->count++] = value;
    list->items = items;
}

static int option_code(size_t index)
{
    return options[index]->letter ? options[index]->letter : FIRST_LONG_CODE + (int)index;
}

static int refuse_option(int code, const char *word)
{
    bool is_long = !strncmp(word, "--", 2);

    if (code == ':')
        return is_long ? command_misuse("%s needs a value", word)
                       : command_misuse("-%c needs a value", optopt);
    if (optopt == 0)
        return command_misuse("unknown option '%s'", word);
    for (size_t i = 0; i < option_count; i++)
        if (optopt == option_code(i))
            return command_misuse("--%s takes no value", options[i]->name);
    return command_misuse("unknown option '-%c'", optopt);
}

static int parse_options(struct invocation *invocation, int argc, char **argv)
{
    struct option longs[OPTIONS_MAX + 2] = {{"help", no_argument, NULL, HELP_CODE}};
    char letters[2 * OPTIONS_MAX + 3];
    char *end = stpcpy(letters, invocation->command->runs_command ? "+:" : ":");

    for (size_t i = 0; i < option_count; i++) {
        longs[i + 1] =
            (struct option){options[i]->name, options[i]->argument != NULL, NULL, option_code(i)};
        if (options[i]->letter)
            end += sprintf(end, "%c%s", options[i]->letter, options[i]->argument ? ":" : "");
    }
    int status = PARSED;
    for (int code; (code = getopt_long(argc, argv, letters, longs, NULL)) != -1;) {
        if (status == PARSED && (code == HELP_CODE || (code == '?' && optopt == '?'))) {
            print_help(invocation->command);
            return EXIT_OK;
        }
        if (status == PARSED && (code == '?' || code == ':'))
            status = refuse_option(code, argv[optind - 1]);
        for (size_t i = 0; i < option_count; i++)
            if (code == option_code(i))
                add_value(&invocation->values[i], optarg ? optarg : "");
    }
    /* An unknown option may have a value, so only "--" then shows where the operands begin. */
    if (status != PARSED && strcmp(argv[optind - 1], "--") != 0)
        return status;
    invocation->operands = (struct string_list){(const char *const *)argv + optind, argc - optind};
    if (status == PARSED && optind < argc && !invocation->command->takes_operands &&
        !invocation->command->runs_command)
        return command_misuse("unexpected argument '%s'", argv[optind]);
    return status;
}

/* libc takes any word for UTC, so a misspelt zone would pass unnoticed. */
static bool zone_exists(const char *zone)
{
    const char *directory = getenv("TZDIR");

    zone += *zone == ':';
    bool is_rule = strpbrk(zone, "0123456789") && zone[strcspn(zone, ",/")] != '/';
    if (is_rule || !strcmp(zone, "UTC") || !strcmp(zone, "GMT"))
        return true;
    char *path = must_format("%s/%s", directory ? directory : "/usr/share/zoneinfo", zone);
    bool exists = *zone && access(*zone == '/' ? zone : path, R_OK) == 0;
    free(path);
    return exists;
}

static int set_zone(const struct invocation *invocation)
{
    const char *zone = option_value(invocation, "timezone");

    if (!zone)
        return PARSED;
    if (invocation->sources.host_zone)
        return command_misuse("give -Z or -z, not both");
    if (!zone_exists(zone))
        return command_misuse("unknown time zone '%s'", zone);
    setenv("TZ", zone, 1);
    tzset();
    return PARSED;
}

static bool parse_memory(const char *text, size_t *size)
{
    struct config_entry entry = {.key = "memory", .value = text ?: "1G", .file = ""};
    struct error unused;

    return config_get_size(&entry, size, &unused) && *size >= MEMORY_MIN;
}

/* It goes by `takes`, since a subcommand's own option may have the name of a shared one. */
static int read_shared_options(struct invocation *invocation)
{
    struct feed_options *sources = &invocation->sources;
    unsigned takes = invocation->command->takes;
    struct error error;

    if (takes & TAKES_HOSTS)
        sources->hosts = option_values(invocation, "host");
    if (takes & TAKES_ARCHIVES) {
        sources->archives = option_values(invocation, "archive");
        signal(SIGXFSZ, SIG_IGN); /* a cache or a temporary file that is too large is an error */
    }
    if (takes & TAKES_WINDOW) {
        sources->start = option_value(invocation, "start");
        sources->finish = option_value(invocation, "finish");
    }
    if ((takes & TAKES_INTERVAL) && option_given(invocation, "interval")) {
        if (!pcp_parse_interval(option_value(invocation, "interval"), &sources->interval, &error))
            return command_misuse("-t: %s", error.message);
        if (sources->interval < MILLISECOND)
            return command_misuse("-t: the shortest interval is 1ms");
    }
    if (!parse_memory(takes & TAKES_MEMORY ? option_value(invocation, "memory") : NULL,
                      &invocation->memory))
        return command_misuse("--memory needs a size of at least 2M, such as 256M or 4G");
    if (takes & TAKES_MEMORY)
        spill_set_limit(invocation->memory);
    if ((takes & TAKES_FILTER) && option_given(invocation, "filter")) {
        if (option_values(invocation, "filter").count > 1)
            return command_misuse("-x is given twice: join the filters with && or ||");
        sources->filter = option_value(invocation, "filter");
        struct filter *filter = filter_compile(sources->filter, &error);
        if (!filter)
            return command_misuse("-x: %s", error.message);
        filter_free(filter);
    }
    if (!(takes & TAKES_ZONE))
        return PARSED;
    sources->host_zone = option_given(invocation, "hostzone");
    return set_zone(invocation);
}

static int narrow_to_run(struct invocation *invocation)
{
    const char *choice = option_value(invocation, "run");

    invocation->all_sources = invocation->sources;
    if (!choice)
        return PARSED;
    int status = run_choose(&invocation->chosen, &invocation->all_sources, choice);
    invocation->sources = invocation->chosen.scope.sources;
    return status == EXIT_OK ? PARSED : status;
}

static const struct command *find_command(const char *name)
{
    for (const struct command *const *c = __start_weave_commands; c < __stop_weave_commands; c++)
        if (name && (*c)->name ? !strcmp((*c)->name, name) : name == (*c)->name)
            return *c;
    return NULL;
}

static int run_command(const struct command *command, int argc, char **argv)
{
    struct string_list values[OPTIONS_MAX] = {0};
    struct invocation invocation = {.command = command, .values = values};

    command_name = command->name;
    /* While SIGCHLD is ignored, waitpid() gives no status. A user's command must inherit it. */
    if (!command->runs_command)
        signal(SIGCHLD, SIG_DFL);
    gather_options(command);
    int status = parse_options(&invocation, argc, argv);
    if (status == PARSED)
        status = read_shared_options(&invocation);
    if (status == PARSED)
        status = narrow_to_run(&invocation);
    if (status == PARSED)
        status = command->run(&invocation);
    else if (status != EXIT_OK && command->after_misuse)
        status = command->after_misuse(&invocation, status);
    for (size_t i = 0; i < option_count; i++)
        free((void *)values[i].items);
    chosen_run_free(&invocation.chosen);
    return status;
}

static int dispatch(int argc, char **argv)
{
    const char *word = argc > 1 ? argv[1] : "-";

    if (!strcmp(word, "--version") || !strcmp(word, "-V")) {
        puts("pmweave " WEAVE_VERSION);
        return EXIT_OK;
    }
    /* A first word that is an option, or looks like a metric, is for the dashboard. */
    bool is_name = *word != '-' && !strpbrk(word, ".=");
    const struct command *command = find_command(is_name ? word : NULL);
    if (!command)
        return command_misuse("unknown subcommand '%s'", word);
    return run_command(command, argc - is_name, argv + is_name);
}

/* If descriptor 0, 1 or 2 is closed, the next file or socket would take its number and receive our
 * output. The placeholders cannot be read or written, and no command inherits them. */
static void reserve_standard_descriptors(void)
{
    int descriptor;

    do
        descriptor = open("/dev/null", O_PATH | O_CLOEXEC);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    if (descriptor >= 0)
        close(descriptor);
}

int command_main(int argc, char **argv)
{
    reserve_standard_descriptors();
    pmSetProgname("pmweave");
    int status = dispatch(argc, argv);

    if (filter_undecided_events() > 0)
        command_warn(FILTER_UNDECIDED_WARNING);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_OK)
        return command_fail("cannot write to standard output: %s", strerror(errno));
    return status;
}

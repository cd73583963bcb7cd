/* pmweave host: starts, stops and describes a private pmcd. */
#include "client/cmd/command.h"

#include "client/base/files.h"
#include "client/host/host.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    NAME_MAX_LENGTH = 63,
    PORT_MAX = 65535
};

/* It must be one word in pmcd.conf. */
static bool is_host_name(const char *name)
{
    for (const char *c = name; *c; c++)
        if ((unsigned char)*c <= ' ' || strchr("\"#/\\\x7f", *c))
            return false;
    return *name && strlen(name) <= NAME_MAX_LENGTH;
}

static int start(const struct invocation *invocation, const char *directory)
{
    struct private_host_options options = {.name = option_value(invocation, "name"),
                                           .config_file = option_value(invocation, "config")};
    const char *port = option_value(invocation, "port");
    struct private_host host;
    struct error error;

    if (options.name && !is_host_name(options.name))
        return command_misuse("--name takes one word of up to %d bytes, without \" # / or \\",
                              NAME_MAX_LENGTH);
    if (port) {
        char *end;
        long number = strtol(port, &end, 10);
        if (*end || number < 1 || number > PORT_MAX)
            return command_misuse("--port takes a number from 1 to %d, not '%s'", PORT_MAX, port);
        options.port = (int)number;
    }
    if (!private_host_start(&host, directory, &options, &error))
        return command_fail("%s", error.message);
    private_host_free(&host);
    return EXIT_OK;
}

static int stop(struct private_host *host)
{
    if (faccessat(AT_FDCWD, host->directory, R_OK | W_OK, AT_EACCESS) < 0)
        return command_fail("%s is another user's; only its owner can stop it", host->directory);
    if (host->pmcd < 0)
        return command_fail("%s runs in another PID namespace; stop it there", host->directory);
    private_host_stop(host);
    return EXIT_OK;
}

static void print_export(const char *name, const char *value)
{
    printf("export %s='", name);
    for (; *value; value++)
        if (*value == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*value);
    puts("'");
}

static int print_environment(const struct private_host *host)
{
    char *helper = library_path("pcp.sh");

    /* Another user cannot see the lock, but can see the socket, which a stop removes. */
    if (host->pmcd == 0 &&
        (access(host->directory, W_OK) == 0 || access(host->address + strlen("unix:"), F_OK) < 0))
        command_warn("no host is running in %s; 'pmweave host start' starts it", host->directory);
    print_export("WEAVE_HOST", host->address);
    print_export("WEAVE_DIR", host->rings);
    print_export("PCP_TRACE_SH", helper);
    free(helper);
    return EXIT_OK;
}

static int run(const struct invocation *invocation)
{
    struct string_list words = invocation->operands;
    const char *action = words.count ? words.items[0] : "";
    bool starts = !strcmp(action, "start"), stops = !strcmp(action, "stop");
    struct private_host host;
    struct error error;

    if (!starts && !stops && strcmp(action, "env") != 0)
        return words.count ? command_misuse("'%s' is not start, stop or env", action)
                           : command_misuse("say start, stop or env");
    if (words.count != 2 || !*words.items[1])
        return command_misuse("%s takes one directory", action);
    if (starts)
        return start(invocation, words.items[1]);
    for (const struct command_option *option = invocation->command->options; option->name; option++)
        if (option_given(invocation, option->name))
            return command_misuse("--%s goes with start, not %s", option->name, action);
    if (!private_host_find(&host, words.items[1], &error))
        return command_fail("%s", error.message);
    int status = stops ? stop(&host) : print_environment(&host);
    private_host_free(&host);
    return status;
}

static const struct command host_command = {
    .name = "host",
    .summary = "run a private pmcd with the agent, as any user",
    .usage = "start DIR [--name NAME] [--port N] [--config FILE]\nstop DIR\nenv DIR",
    .description = "start runs a pmcd with pmdaweave, which keeps its files in DIR; stop ends it.\n"
                   "env prints WEAVE_HOST (for -h), WEAVE_DIR and PCP_TRACE_SH, for the shell:\n"
                   "    eval \"$(pmweave host env DIR)\"",
    .options =
        (const struct command_option[]){
            {"name", 0, "NAME", "the host's name; by default the machine's"},
            {"port", 0, "N", "also listen on this TCP port of 127.0.0.1"},
            {"config", 0, "FILE", "the agent's configuration; see weave.conf(5)"},
            {0},
        },
    .takes_operands = true,
    .run = run,
};
COMMAND_REGISTER(host_command);

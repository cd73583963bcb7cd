#include "shell/helper/remote.h"

#include "shell/common/call.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <limits.h>

enum {
    ADDITIONS_MAX = 9
};

static const char *const settings[] = {"PCP_TRACE_MASK", "PCP_TRACE_EXPAND", LITERAL_VARIABLE};

static int run(char **arguments)
{
    execvp(arguments[0], arguments); /* NOLINT(*NonNullParamChecker): the name is always there */
    int error = errno;
    complain("%s: %s", arguments[0], strerror(error));
    return error == ENOENT ? 127 : 126;
}

/* Runs the program with `additions`, up to a NULL, put in before its argument number `at`. */
static int run_with(char **arguments, size_t at, char *const *additions)
{
    size_t count = 1, added = 0;

    while (arguments[count])
        count++;
    while (additions[added])
        added++;
    char **all = calloc(count + added + 1, sizeof *all);
    if (!all)
        return run(arguments);
    memcpy(all, arguments, at * sizeof *all);
    memcpy(all + at, additions, added * sizeof *all);
    memcpy(all + at + added, arguments + at, (count - at) * sizeof *all);
    int status = run(all);
    free(all);
    return status;
}

/* The calling span's TRACEPARENT, or NULL. */
static const char *traceparent(void)
{
    const char *text = getenv("TRACEPARENT");
    struct traceparent context;

    return traceparent_read(text, &context) ? text : NULL;
}

/* BASH_ENV if the caller has its commands traced, or NULL. */
static const char *auto_start(void)
{
    const char *path = getenv("BASH_ENV");

    return bash_env_is_ours(path) ? path : NULL;
}

struct option_syntax {
    const char *with_value;       /* the letters that take one */
    const char *const *long_ones; /* likewise, up to a NULL */
    const char *notable;          /* letters to look out for */
};

struct option_scan {
    size_t next; /* the first argument that is not an option */
    bool is_notable, saw_dashes;
};

static bool long_option_takes_value(const struct option_syntax *syntax, const char *option)
{
    for (const char *const *known = syntax->long_ones; known && *known; known++)
        if (strncmp(*known, option, strlen(option)) == 0)
            return true;
    return false;
}

static void skip_options(char **arguments, const struct option_syntax *syntax,
                         struct option_scan *scan)
{
    const char *option;

    while (!scan->saw_dashes && (option = arguments[scan->next]) && option[0] == '-' && option[1]) {
        bool value_follows;

        scan->next++;
        scan->saw_dashes = strcmp(option, "--") == 0;
        if (option[1] == '-') {
            value_follows = option[2] && long_option_takes_value(syntax, option + 2);
        } else {
            size_t flags = strcspn(option + 1, syntax->with_value);
            scan->is_notable |= option[1 + strcspn(option + 1, syntax->notable)] &&
                                strcspn(option + 1, syntax->notable) <= flags;
            value_follows = option[1 + flags] && !option[2 + flags];
        }
        scan->next += value_follows && arguments[scan->next];
    }
}

static void write_export(FILE *stream, const char *name, const char *value)
{
    fprintf(stream, "export %s=", name);
    write_quoted(stream, value);
    fputs("; ", stream);
}

/* Weave may be installed elsewhere on the other host, or not at all. */
static void write_auto_start(FILE *stream)
{
    char path[PATH_MAX + sizeof "auto.bash"] = "";

    if (realpath("/proc/self/exe", path))
        memcpy(strrchr(path, '/') + 1, "auto.bash", sizeof "auto.bash");
    fputs("_weave=$(readlink -f \"${PCP_TRACE_SH:-/etc/pcp.sh}\" 2>/dev/null); "
          "for _weave in \"${_weave%/*}/auto.bash\" ",
          stream);
    write_quoted(stream, path);
    fputs("; do if [ -O \"$_weave\" ] || [ -n \"$(find \"$_weave\" -user 0 2>/dev/null)\" ]; then "
          "case ${BASH_ENV-} in ''|*/weave/auto.bash) ;; *) export WEAVE_BASH_ENV=\"$BASH_ENV\";; "
          "esac; "
          "export BASH_ENV=\"$_weave\"; break; fi; done; unset _weave; ",
          stream);
}

/* Shell commands to stand before the remote command, or NULL. */
static char *remote_preamble(void)
{
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);

    if (!stream)
        return NULL;
    write_export(stream, "TRACEPARENT", traceparent());
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        if (getenv(settings[i]))
            write_export(stream, settings[i], getenv(settings[i]));
    if (auto_start())
        write_auto_start(stream);
    return fclose(stream) == 0 ? text : NULL;
}

int run_ssh(char **arguments)
{
    /* With -s the command is a subsystem's name, which no shell reads. */
    static const struct option_syntax syntax = {"BDEFIJLOPQRSWbceilmopw", NULL, "s"};
    struct option_scan scan = {.next = 1};

    if (!traceparent())
        return run(arguments);
    skip_options(arguments, &syntax, &scan);
    scan.next += arguments[scan.next] != NULL; /* the host */
    skip_options(arguments, &syntax, &scan);

    const char *command = arguments[scan.next];
    if (!command || !*command || scan.is_notable)
        return run_with(arguments, 1, (char *[]){"-o", "SendEnv=TRACEPARENT", NULL});
    char *preamble = remote_preamble();
    int status = run_with(arguments, scan.next, (char *[]){preamble, NULL});
    free(preamble);
    return status;
}

static size_t add_assignment(char **additions, size_t count, const char *name, const char *value)
{
    if (value && asprintf(&additions[count], "%s=%s", name, value) > 0)
        return count + 1;
    additions[count] = NULL;
    return count;
}

int run_sudo(char **arguments)
{
    static const char *const long_ones[] = {"chdir", "chroot", "close-from", "command-timeout",
                                            "group", "host",   "other-user", "prompt",
                                            "role",  "type",   "user",       NULL};
    /* Editing, listing and validating run no command. */
    static const struct option_syntax syntax = {"CDRTUacghprtu", long_ones, "KVelv"};
    struct option_scan scan = {.next = 1};
    char *additions[ADDITIONS_MAX] = {NULL};

    skip_options(arguments, &syntax, &scan);
    if (!arguments[scan.next] || scan.is_notable)
        return run(arguments);

    /* Even if empty, so that a rule that forbids it does so with or without an agent. */
    size_t count = add_assignment(additions, 0, "TRACEPARENT", traceparent() ?: "");
    if (traceparent()) {
        count = add_assignment(additions, count, "WEAVE_DIR", getenv("WEAVE_DIR"));
        count = add_assignment(additions, count, "BASH_ENV", auto_start());
        count = add_assignment(additions, count, SINCE_VARIABLE, getenv(SINCE_VARIABLE));
        for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
            count = add_assignment(additions, count, settings[i], getenv(settings[i]));
    }
    int status = run_with(arguments, scan.next - scan.saw_dashes, additions);
    while (count > 0)
        free(additions[--count]);
    return status;
}

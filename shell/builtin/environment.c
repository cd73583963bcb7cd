#include "shell/builtin/environment.h"

#include "shell/builtin/interpreter.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ADDITIONS_MAX = 8
};

/* "BASH_ENV=" and the path of auto.bash. */
static char auto_start[2 * PATH_MAX];

const char *installed_file(const char *name)
{
    static char path[PATH_MAX];
    static size_t directory_length;
    Dl_info library;

    if (!directory_length && dladdr(path, &library) && library.dli_fname) {
        snprintf(path, sizeof path - NAME_MAX, "%s", library.dli_fname);
        directory_length = file_name(path) - path;
    }
    if (strcmp(path + directory_length, name) != 0)
        snprintf(path + directory_length, NAME_MAX, "%s", name);
    return path;
}

static char **find(const struct environment *environment, const char *name)
{
    size_t length = strlen(name);

    for (char **entry = environment->entries; *entry; entry++)
        if (**entry == *name && strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return entry;
    return NULL;
}

static const char *get(const struct environment *environment, const char *name)
{
    char **entry = find(environment, name);

    return entry ? *entry + strlen(name) + 1 : NULL;
}

static void put(struct environment *environment, const char *name, char *entry)
{
    *(find(environment, name) ?: &environment->entries[environment->count++]) = entry;
    environment->entries[environment->count] = NULL;
}

static void set(struct environment *environment, const char *name, const char *value)
{
    size_t size = strlen(name) + strlen(value) + sizeof "=";
    bool fits = environment->used + size <= sizeof environment->text;
    char *entry = fits ? environment->text + environment->used : malloc(size);

    if (!entry)
        return;
    environment->used += fits ? size : 0;
    stpcpy(stpcpy(stpcpy(entry, name), "="), value);
    put(environment, name, entry);
}

/* bash expands the value of BASH_ENV as if it stood in double quotes. */
void environment_prepare(void)
{
    char *out = stpcpy(auto_start, "BASH_ENV=");

    for (const char *at = installed_file("auto.bash"); *at; *out++ = *at++)
        if (strchr("$`\\", *at))
            *out++ = '\\';
    *out = '\0';
}

static void add_auto_start(struct environment *environment)
{
    const char *own = get(environment, "BASH_ENV");

    if (own && !is_auto_start(own))
        set(environment, CHAINED_VARIABLE, own);
    else if (!own && find(environment, CHAINED_VARIABLE)) /* untraced, nothing would read it */
        set(environment, CHAINED_VARIABLE, "");
    put(environment, "BASH_ENV", auto_start);
}

static void add_context(struct environment *environment, const struct bequest *bequest)
{
    const char *own = get(environment, "TRACEPARENT");
    char text[EMIT_TRACEPARENT_SIZE];

    /* A script that has set another since is running a trace of its own. */
    if (own && *own && strcmp(own, bequest->inherited ?: "") != 0)
        return;
    traceparent_format(text, bequest->context.trace, bequest->context.parent);
    set(environment, "TRACEPARENT", text);

    if (bequest->script) {
        char script[COMMAND_NAME_SIZE + 32];
        snprintf(script, sizeof script, "%d:%d:%s", getpid(), bequest->reaper, bequest->script);
        set(environment, SCRIPT_VARIABLE, script);
    }
}

bool environment_build(struct environment *environment, char *const original[],
                       const struct bequest *bequest)
{
    static const char *const settings[] = {"WEAVE_DIR", "PCP_TRACE_MASK", "PCP_TRACE_EXPAND"};
    size_t count = 0;

    while (original[count])
        count++;
    size_t room = count + ADDITIONS_MAX + 1;
    environment->entries =
        room <= ENVIRONMENT_USUAL_MAX ? environment->usual : calloc(room, sizeof *original);
    if (!environment->entries)
        return false;
    memcpy(environment->entries, original, (count + 1) * sizeof *original);
    environment->count = count;
    environment->used = 0;

    add_context(environment, bequest);
    if (bequest->has_values)
        set(environment, VALUES_VARIABLE, "1");
    if (bequest->traces_commands)
        add_auto_start(environment);
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        const char *value = bash_variable(settings[i]);
        if (value && !find(environment, settings[i]))
            set(environment, settings[i], value);
    }
    return true;
}

bool environment_names_script(const char *script, pid_t *reaper)
{
    const char *value = bash_variable(SCRIPT_VARIABLE);
    char *rest;

    if (!value || strtol(value, &rest, 10) != getpid() || *rest != ':')
        return false;
    *reaper = (pid_t)strtol(rest + 1, &rest, 10);
    return *rest == ':' && strcmp(rest + 1, file_name(script)) == 0;
}

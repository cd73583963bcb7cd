#include "shell/builtin/environment.h"

#include "shell/builtin/hot.h"
#include "shell/builtin/interpreter.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ADDITIONS_MAX = 9
};

/* The entries for BASH_ENV and SINCE_VARIABLE. */
static char *auto_start, job_start[sizeof SINCE_VARIABLE + 24];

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

static char **find(const struct exec_environment *environment, const char *name)
{
    for (char **entry = environment->entries; *entry; entry++) {
        const char *rest = text_past(*entry, name);
        if (rest && *rest == '=')
            return entry;
    }
    return NULL;
}

static const char *get(const struct exec_environment *environment, const char *name)
{
    char **entry = find(environment, name);

    return entry ? text_past(*entry, name) + 1 : NULL;
}

static void put(struct exec_environment *environment, const char *name, char *entry)
{
    *(find(environment, name) ?: &environment->entries[environment->count++]) = entry;
    environment->entries[environment->count] = NULL;
}

static void set(struct exec_environment *environment, const char *name, const char *value)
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

void environment_prepare(int64_t since)
{
    char *value = bash_env_for(installed_file("auto.bash"));

    if (value && asprintf(&auto_start, "BASH_ENV=%s", value) < 0)
        auto_start = NULL;
    free(value);
    snprintf(job_start, sizeof job_start, SINCE_VARIABLE "=%lld", (long long)since);
}

static void add_auto_start(struct exec_environment *environment)
{
    const char *own = get(environment, "BASH_ENV");

    if (own && !bash_env_is_ours(own))
        set(environment, CHAINED_VARIABLE, own);
    else if (!own && find(environment, CHAINED_VARIABLE)) /* untraced, nothing would read it */
        set(environment, CHAINED_VARIABLE, "");
    put(environment, "BASH_ENV", auto_start);
    put(environment, SINCE_VARIABLE, job_start);
}

static void add_context(struct exec_environment *environment, const struct exec_context *exec)
{
    const char *own = get(environment, "TRACEPARENT");

    /* A script that has set another since is running a trace of its own. */
    const char *rest = own && *own ? text_past(own, exec->inherited ?: "") : "";
    if (!rest || *rest)
        return;
    memcpy(environment->traceparent, TRACEPARENT_START, sizeof TRACEPARENT_START);
    traceparent_write(environment->traceparent + strlen(TRACEPARENT_START), &exec->context);
    put(environment, "TRACEPARENT", environment->traceparent);

    if (exec->script) {
        char script[COMMAND_NAME_SIZE + 32];
        snprintf(script, sizeof script, "%d:%d:%s", getpid(), exec->reaper, exec->script);
        set(environment, SCRIPT_VARIABLE, script);
    }
}

bool environment_build(struct exec_environment *environment, char *const original[],
                       const struct exec_context *exec)
{
    size_t count = 0;

    while (original[count])
        count++;
    size_t room = count + ADDITIONS_MAX + 1;
    environment->entries =
        room <= ENVIRONMENT_USUAL_MAX ? environment->usual : calloc(room, sizeof *original);
    if (!environment->entries)
        return false;
    for (size_t i = 0; (environment->entries[i] = original[i]); i++)
        continue;
    environment->count = count;
    environment->used = 0;

    add_context(environment, exec);
    if (exec->literal) {
        char hash[16];
        snprintf(hash, sizeof hash, "%u", name_hash(exec->literal));
        set(environment, LITERAL_VARIABLE, hash);
    }
    if (exec->traces_commands && auto_start)
        add_auto_start(environment);
    for (enum shell_setting setting = 0; setting < SETTING_COUNT; setting++) {
        const char *value = bash_setting(setting);
        if (value && !find(environment, setting_names[setting]))
            set(environment, setting_names[setting], value);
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

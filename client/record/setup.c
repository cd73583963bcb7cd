#include "client/record/setup.h"

#include "client/base/files.h"
#include "client/record/logger.h"
#include "metrics/config/config.h"

#include <glob.h>
#include <stdlib.h>

enum {
    SETTINGS_MAX = 6
};

static bool refuse_preload(const char *name, struct error *error)
{
    char *directory = library_path("preload/");
    char *pattern = must_format("%s*.so", directory);
    struct buffer names = {0};
    glob_t found = {0};

    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *file = strrchr(found.gl_pathv[i], '/') + 1;
        buffer_format(&names, "%s%.*s", i ? ", " : "", (int)(strlen(file) - strlen(".so")), file);
    }
    error_set(error, "--preload: there is no wrapper '%s'; this installation has %s", name,
              names.length ? buffer_string(&names) : "none");
    buffer_free(&names);
    globfree(&found);
    free(pattern);
    free(directory);
    return false;
}

static bool add_preload(struct buffer *list, const char *name, struct error *error)
{
    char *file = must_format("preload/%s.so", name);
    char *path = strchr(name, '/') ? absolute_path(name) : library_path(file);
    bool ok = access(path, R_OK) == 0 || refuse_preload(name, error);

    if (ok && strpbrk(path, " :"))
        ok = error_set(error, "--preload: LD_PRELOAD cannot name %s, which has a space or a colon",
                       path);
    buffer_format(list, "%s%s", list->length ? ":" : "", path);
    free(path);
    free(file);
    return ok;
}

/* Bash expands the value of BASH_ENV. */
static char *bash_env_setting(void)
{
    char *path = library_path("auto.bash");
    struct buffer setting = {0};

    buffer_add_text(&setting, TEXT("BASH_ENV="));
    for (const char *c = path; *c; c++)
        buffer_format(&setting, "%s%c", strchr("$`\\", *c) ? "\\" : "", *c);
    buffer_string(&setting);
    free(path);
    return setting.data;
}

/* A recording within a recording has our own BASH_ENV, and the user's is already put aside. */
static bool is_users_own(const char *bash_env)
{
    const char *name = bash_env ? strstr(bash_env, "/weave/auto.bash") : NULL;

    return bash_env && *bash_env && (!name || name[strlen("/weave/auto.bash")]);
}

char **setup_environment(const struct recording *recording, const char *rings, struct error *error)
{
    const char *bash_env = getenv("BASH_ENV"), *preloaded = getenv("LD_PRELOAD");
    struct buffer preloads = {0};

    for (size_t i = 0; i < recording->preloads.count; i++) {
        if (!add_preload(&preloads, recording->preloads.items[i], error)) {
            buffer_free(&preloads);
            return NULL;
        }
    }
    char **settings = must_calloc(SETTINGS_MAX, sizeof *settings), **next = settings;
    char *helper = library_path("pcp.sh");
    *next++ = must_format("WEAVE_DIR=%s", rings);
    *next++ = must_format("PCP_TRACE_SH=%s", helper);
    *next++ = bash_env_setting();
    if (is_users_own(bash_env))
        *next++ = must_format("WEAVE_BASH_ENV=%s", bash_env);
    if (preloads.length > 0)
        *next = must_format("LD_PRELOAD=%s%s%s", buffer_string(&preloads),
                            preloaded && *preloaded ? ":" : "", preloaded ? preloaded : "");
    buffer_free(&preloads);
    free(helper);
    return settings;
}

static bool is_repeat(struct string_list paths, size_t index, const char *absolute)
{
    bool found = false;

    for (size_t i = 0; i < index && !found; i++) {
        char *earlier = absolute_path(paths.items[i]);
        found = !strcmp(earlier, absolute);
        free(earlier);
    }
    return found;
}

static void add_logs(struct string_list paths, struct buffer *config)
{
    for (size_t i = 0; i < paths.count; i++) {
        char *path = absolute_path(paths.items[i]);
        if (!is_repeat(paths, i, path)) {
            buffer_format(config, "[log file%zu]\n", i + 1);
            config_add_entry(config, "file", path);
            config_add_entry(config, "name", strrchr(path, '/') + 1);
        }
        free(path);
    }
}

static void add_kernel(const struct recording *recording, pid_t command, struct buffer *config)
{
    char *here = absolute_path(".");

    buffer_format(config, "[kernel]\npids = %d\n", command);
    config_add_entry(config, "directory", here);
    for (size_t i = 0; i < recording->kernel_events.count; i++)
        config_add_entry(config, "event", recording->kernel_events.items[i]);
    if (recording->sources.filter)
        config_add_entry(config, "filter", recording->sources.filter);
    free(here);
}

void setup_agent_config(const struct recording *recording, pid_t command, struct buffer *config)
{
    if (recording->packed || recording->preloads.count > 0 || recording->kernel_events.count > 0)
        buffer_format(config, "[agent]\nmemory = 256M\n");
    if (logger_needs_subscription(recording))
        buffer_format(config, "[subscription " LOGGER_SUBSCRIPTION "]\ndurable = yes\n");
    if (recording->sources.filter)
        config_add_entry(config, "filter", recording->sources.filter);
    add_logs(recording->logs, config);
    if (recording->kernel_events.count > 0)
        add_kernel(recording, command, config);
}

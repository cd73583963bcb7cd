#include "client/record/setup.h"

#include "client/base/files.h"
#include "client/record/allowance.h"
#include "metrics/config/config.h"
#include "metrics/shell/bash_env.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SETTINGS_MAX = 10,
    AGENT_FILE_MIN = 6 /* MiB, for its subscriptions */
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

static char *put_in_front(const char *variable, const char *value)
{
    const char *rest = getenv(variable) ?: "";

    return must_format("%s=%s%s%s", variable, value, *rest ? ":" : "", rest);
}

/* The file that execvp() would run, for the caller to free. */
static char *find_command(const char *command)
{
    const char *next = strchr(command, '/') ? NULL : getenv("PATH");

    while (next) {
        int length = (int)strcspn(next, ":");
        char *path = must_format("%.*s%s%s", length, next, length ? "/" : "", command);
        if (access(path, X_OK) == 0)
            return path;
        free(path);
        next = next[length] ? next + length + 1 : NULL;
    }
    return must_strdup(command);
}

/* Whether it is bash, or a script whose first line names bash. */
static bool is_run_by_bash(const char *command)
{
    char *path = find_command(command), line[256] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    const char *slash = strrchr(command, '/');

    free(path);
    if (file >= 0 && pread(file, line, sizeof line - 1, 0) > 0)
        *strchrnul(line, '\n') = '\0';
    if (file >= 0)
        close(file);
    return strcmp(slash ? slash + 1 : command, "bash") == 0 ||
           (strncmp(line, "#!", 2) == 0 && strstr(line, "bash"));
}

char **setup_environment(const struct record_options *options, const char *rings,
                         struct watched_job *job, struct error *error)
{
    const char *bash_env = getenv("BASH_ENV"), *string = command_string_in(options->command);
    struct buffer preloads = {0};

    for (size_t i = 0; i < options->preloads.count; i++) {
        if (!add_preload(&preloads, options->preloads.items[i], error)) {
            buffer_free(&preloads);
            return NULL;
        }
    }
    char **settings = must_calloc(SETTINGS_MAX, sizeof *settings), **next = settings;
    char *helper = library_path("pcp.sh"), *start = library_path("auto.bash");
    char *ours = bash_env_for(start);
    *next++ = must_format("WEAVE_DIR=%s", rings);
    *next++ = must_format("PCP_TRACE_SH=%s", helper);
    *next++ = must_format("BASH_ENV=%s", ours ?: start);
    *next++ = must_format(SINCE_VARIABLE "=%lld", (long long)job_start_time(NULL));
    /* Only an agent that watches processes can join the command's span to a script's or to the
     * kernel's own. Without one, those stand for the command. */
    if (!options->skips_processes ||
        (options->kernel_events.count == 0 && !is_run_by_bash(*options->command)))
        *next++ = job_begin_trace(job, *options->command);
    if (string)
        *next++ = must_format(LITERAL_VARIABLE "=%u", shell_text_hash(string, UINT64_MAX));
    /* A recording within a recording has our own BASH_ENV, and the user's is already put aside. */
    if (bash_env && *bash_env && !bash_env_is_ours(bash_env))
        *next++ = must_format("WEAVE_BASH_ENV=%s", bash_env);
    if (preloads.length > 0) {
        *next++ = put_in_front("LD_PRELOAD", buffer_string(&preloads));
        /* Or a program under AddressSanitizer would refuse to run after the wrappers. */
        *next = put_in_front("ASAN_OPTIONS", "verify_asan_link_order=0");
    }
    buffer_free(&preloads);
    free(ours);
    free(start);
    free(helper);
    return settings;
}

static bool has_directory(const char *path)
{
    char *copy = must_strdup(path);
    bool exists = access(dirname(copy), F_OK) == 0;

    free(copy);
    return exists;
}

/* A log that is not there yet may be made by the command. */
bool setup_check(const struct record_options *options, struct error *error)
{
    struct stat status;

    for (size_t i = 0; i < options->logs.count; i++) {
        const char *path = options->logs.items[i];
        if (access(path, R_OK) < 0 && errno != ENOENT)
            return error_set(error, "--log: cannot read %s: %s", path, strerror(errno));
        if (!has_directory(path))
            return error_set(error, "--log: the directory of %s does not exist; make it first",
                             path);
        if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
            return error_set(error, "--log: %s is not a regular file", path);
    }
    return largest_file_size() >= AGENT_FILE_MIN * MEBIBYTE ||
           error_set(error, "the agent needs files of %d MiB, which 'ulimit -f' forbids",
                     AGENT_FILE_MIN);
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

static void add_kernel(const struct record_options *options, pid_t command, struct buffer *config)
{
    char *here = absolute_path(".");

    buffer_format(config, "[kernel]\npids = %d\n", command);
    config_add_entry(config, "directory", here);
    for (size_t i = 0; i < options->kernel_events.count; i++)
        config_add_entry(config, "event", options->kernel_events.items[i]);
    if (options->sources.filter)
        config_add_entry(config, "filter", options->sources.filter);
    free(here);
}

void setup_agent_config(const struct record_options *options, pid_t command, struct buffer *config)
{
    bool is_busy = options->preloads.count > 0 || options->kernel_events.count > 0;

    /* Its sources wait for us, since a ring holds events more densely than the history. The largest
     * of its files takes half of its memory. */
    buffer_format(config, "[agent]\nwait = yes\nmemory = %zuM\n",
                  min_size(is_busy ? 256 : 64, 2 * (largest_file_size() / MEBIBYTE - 1)));
    if (options->skips_processes)
        buffer_add_text(config, TEXT("[process]\nscripts = no\n"));
    add_logs(options->logs, config);
    if (options->kernel_events.count > 0)
        add_kernel(options, command, config);
}

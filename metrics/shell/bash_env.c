#include "metrics/shell/bash_env.h"

#include "metrics/util/base.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_readable_by_all(const char *path)
{
    char name[PATH_MAX];
    struct stat status;

    if (!realpath(path, name) || stat(name, &status) < 0 || !(status.st_mode & S_IROTH))
        return false;
    for (char *slash; (slash = strrchr(name, '/')) > name;) {
        *slash = '\0';
        if (stat(name, &status) < 0 || !(status.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

static void write_escaped(FILE *stream, const char *text, const char *special)
{
    for (; *text; text++)
        fprintf(stream, strchr(special, *text) ? "\\%c" : "%c", *text);
}

/*
 * bash expands the value as if it stood in double quotes. It complains of a file that it cannot
 * read, but not of one that is missing. So where not everyone can read ours, the bash of another
 * user tests it first, and puts a missing directory in front if the test fails.
 */
char *bash_env_for(const char *path)
{
    char *value = NULL;
    size_t length;
    FILE *stream = open_memstream(&value, &length);

    if (!stream)
        return NULL;
    if (!is_readable_by_all(path)) {
        fprintf(stream, "${BASH_VERSINFO[EUID==%u?9:0]:+$({ [[ -r \"", geteuid());
        write_escaped(stream, path, "$`\\\"");
        fputs("\" ]] || echo /proc/none; } 2>/dev/null)}", stream);
    }
    write_escaped(stream, path, "$`\\");
    return fclose(stream) == 0 ? value : NULL;
}

bool bash_env_is_ours(const char *value)
{
    static const char ending[] = "/weave/auto.bash";
    size_t length = value ? strlen(value) : 0;

    return length >= strlen(ending) && strcmp(value + length - strlen(ending), ending) == 0;
}

const char *command_string_in(const char *const *arguments)
{
    const char *string = NULL;

    for (bool follows = false; *arguments; arguments++) {
        const char *word = *arguments;

        if (follows && word[0] != '-')
            string = word;
        follows = word[0] == '-' && (follows || (word[1] != '-' && strchr(word, 'c')));
    }
    return string;
}

bool is_own_script(const char *path, int64_t since)
{
    struct stat status;

    if (strncmp(path, "/proc/", 6) == 0 || strncmp(path, "/dev/fd/", 8) == 0 ||
        strcmp(path, "/dev/stdin") == 0)
        return false;
    /* `touch -r`, `cp -p` and tar set a file's mtime back, but nothing can set its ctime. */
    return stat(path, &status) < 0 ||
           (S_ISREG(status.st_mode) &&
            (status.st_ctim.tv_sec < since / SECOND ||
             (status.st_ctim.tv_sec == since / SECOND && status.st_ctim.tv_nsec < since % SECOND)));
}

int64_t job_start_time(const char *value)
{
    return value && *value ? strtoll(value, NULL, 10) : clock_read(CLOCK_REALTIME);
}

uint32_t shell_text_hash(const char *text, uint64_t length)
{
    uint32_t hash = 2166136261u;

    for (; length > 0 && *text; length--)
        hash = (hash ^ (uint8_t)*text++) * 16777619u;
    return hash;
}

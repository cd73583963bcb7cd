#include "pmda/source/process/proc/shell_setup.h"

#include "metrics/shell/bash_env.h"
#include "metrics/util/format.h"
#include "pmda/source/process/proc/names.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>

static const char *next_string(const char *string)
{
    return string + strlen(string) + 1;
}

static bool names_strict_mode(const char *options)
{
    return options && (strstr(options, "posix") || strstr(options, "privileged"));
}

struct bash_mode {
    bool is_interactive;
    bool is_strict; /* POSIX or privileged, so that it does not read BASH_ENV */
};

static struct bash_mode read_options(pid_t pid, const struct buffer *arguments)
{
    const char *end = arguments->data + arguments->length, *word = next_string(arguments->data);
    struct bash_mode mode = {0};
    struct stat input;

    for (; word < end && (*word == '-' || *word == '+'); word = next_string(word)) {
        bool is_long = word[1] == '-', sets = *word == '-' && !is_long;
        bool has_value = is_long ? strstr(word, "file") : strpbrk(word, "oO");
        mode.is_interactive |= sets && strchr(word, 'i');
        mode.is_strict |= !strcmp(word, "--posix") || (sets && strchr(word, 'p'));
        if (has_value && next_string(word) < end) {
            word = next_string(word);
            mode.is_strict |= sets && names_strict_mode(word);
        }
    }
    mode.is_interactive |= word >= end &&
                           stat(format_short("/proc/%d/fd/0", pid).text, &input) == 0 &&
                           S_ISCHR(input.st_mode);
    return mode;
}

static bool is_other_directory(int32_t pid, const char *path, const char *rings)
{
    struct file_identity theirs, ours;

    return proc_identify(&theirs, "/proc/%d/%s/%s", pid, *path == '/' ? "root" : "cwd", path) &&
           proc_identify(&ours, "%s", rings) &&
           (theirs.inode != ours.inode || theirs.device != ours.device);
}

static enum shell_setup read_setup(int32_t pid, const char *rings, struct buffer *file)
{
    if (!proc_read(file, "/proc/%d/cmdline", pid))
        return SETUP_UNKNOWN;
    if (*file->data == '-' || strcmp(basename(file->data), "sh") == 0) /* a login, or no bash */
        return SETUP_SOUND;
    if (!is_traceable_shell(file->data))
        return SETUP_UNKNOWN;
    struct bash_mode mode = read_options(pid, file);
    enum shell_setup cut_off = strcmp(basename(file->data), "bash") == 0 && !mode.is_interactive
                                   ? SETUP_CUT_OFF
                                   : SETUP_SOUND;
    /* Another user's environment is closed, so only its spans can show that it is traced. */
    if (!proc_read(file, "/proc/%d/environ", pid))
        return kill(pid, 0) != 0 && errno == EPERM ? cut_off : SETUP_UNKNOWN;
    const char *directory = environment_find(file, TEXT("WEAVE_DIR="));
    if (!directory)
        return cut_off;
    if (*directory && is_other_directory(pid, directory, rings))
        return SETUP_ELSEWHERE;
    mode.is_strict |= environment_find(file, TEXT("POSIXLY_CORRECT=")) ||
                      environment_find(file, TEXT("POSIX_PEDANTIC=")) ||
                      names_strict_mode(environment_find(file, TEXT("SHELLOPTS=")));
    /* `pcp_trace off` takes our BASH_ENV away, and a script may load the builtin by itself. */
    return mode.is_strict && bash_env_is_ours(environment_find(file, TEXT("BASH_ENV="))) &&
                   proc_read(file, "/proc/%d/maps", pid) && !strstr(file->data, "/pcp_trace.so")
               ? cut_off
               : SETUP_SOUND;
}

/* During an exec or an exit, a process seems to have no environment. */
static bool is_settled(int32_t pid, struct proc_stat *stat)
{
    return proc_read_stat(pid, 0, stat) && !stat->is_exiting && !stat->is_loading;
}

enum shell_setup shell_setup_read(int32_t pid, const char *rings)
{
    struct buffer file = {0};
    struct proc_stat before, after;
    enum shell_setup setup = is_settled(pid, &before) && !before.is_forked
                                 ? read_setup(pid, rings, &file)
                                 : SETUP_UNKNOWN;

    buffer_free(&file);
    return setup == SETUP_CUT_OFF && !(is_settled(pid, &after) && after.stack == before.stack)
               ? SETUP_UNKNOWN
               : setup;
}

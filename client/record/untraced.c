#include "client/record/untraced.h"

#include "client/base/files.h"
#include "metrics/shell/bash_env.h"
#include "metrics/util/format.h"

#include <sys/stat.h>

/* A process that is just starting or ending looks untraced once. */
enum {
    SIGHTINGS_NEEDED = 2
};

static bool user_has_ring(pid_t pid, const char *rings)
{
    struct directory_listing files = directory_list(rings);
    struct stat process;
    bool found = stat(format_short("/proc/%d", pid).text, &process) < 0;

    for (size_t i = 0; i < files.count && !found; i++)
        found = text_starts_with(text_of(files.entries[i]->d_name),
                                 text_of(format_short("%u.", process.st_uid).text));
    directory_listing_free(&files);
    return found;
}

static const char *next_string(const char *string)
{
    return string + strlen(string) + 1;
}

/* `start` is NAME=. Returns the value, or NULL. */
static const char *find_variable(const struct buffer *environment, const char *start)
{
    const char *end = environment->data + environment->length;

    for (const char *entry = environment->data; entry < end; entry = next_string(entry))
        if (text_starts_with(text_of(entry), text_of(start)))
            return entry + strlen(start);
    return NULL;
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

/* That the builtin is missing proves nothing by itself: the portable hook leaves no sign. */
static bool is_untraced_bash(pid_t pid, const char *rings, struct buffer *file)
{
    if (!(proc_read(file, "/proc/%d/cmdline", pid) != NULL) ||
        strcmp(basename(file->data), "bash") != 0)
        return false;
    struct bash_mode mode = read_options(pid, file);
    if (mode.is_interactive)
        return false;
    /* Another user's environment is closed, but their ring shows that they had ours. */
    if (!(proc_read(file, "/proc/%d/environ", pid) != NULL))
        return mode.is_strict || !user_has_ring(pid, rings);
    if (!find_variable(file, "WEAVE_DIR="))
        return true;
    mode.is_strict |= find_variable(file, "POSIXLY_CORRECT=") ||
                      find_variable(file, "POSIX_PEDANTIC=") ||
                      names_strict_mode(find_variable(file, "SHELLOPTS="));
    /* `pcp_trace off` takes our BASH_ENV away, and a script may load the builtin by itself. */
    return mode.is_strict && bash_env_is_ours(find_variable(file, "BASH_ENV=") ?: "") &&
           (proc_read(file, "/proc/%d/maps", pid) != NULL) && !strstr(file->data, "/pcp_trace.so");
}

void untraced_find(struct untraced_finder *finder, pid_t command, const char *rings, id_list *found)
{
    struct table before = finder->sightings;
    id_list tree = {0};
    struct buffer scratch = {0};

    finder->sightings = (struct table){.value_size = sizeof(uint64_t)};
    *ARRAY_PUSH(tree) = command;
    while (tree.count > 0) {
        pid_t pid = tree.items[--tree.count];
        if (!is_untraced_bash(pid, rings, &scratch)) {
            proc_list_children(&tree, pid, 0);
            continue;
        }
        uint32_t known = table_find(&before, KEY_OF(pid));
        uint64_t *count =
            table_value(&finder->sightings, table_add(&finder->sightings, KEY_OF(pid), NULL));
        *count = 1 + (known == TABLE_NONE ? 0 : *(const uint64_t *)table_value(&before, known));
        if (*count == SIGHTINGS_NEEDED)
            *ARRAY_PUSH(*found) = pid;
    }
    table_clear(&before);
    buffer_free(&scratch);
    free(tree.items);
}

void untraced_finder_free(struct untraced_finder *finder)
{
    table_clear(&finder->sightings);
}

#include "client/record/untraced.h"

#include "client/base/files.h"
#include "metrics/util/format.h"

#include <sys/stat.h>

/* A process that is just starting or ending looks untraced once. */
enum {
    SIGHTINGS_NEEDED = 2
};

static bool is_bash(pid_t pid, struct buffer *scratch)
{
    return process_read_file(pid, "cmdline", scratch) && !strcmp(basename(scratch->data), "bash");
}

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

/* Another user's environment is closed, but their ring shows that they had ours. */
static bool is_traced(pid_t pid, const char *rings, struct buffer *environment)
{
    if (!process_read_file(pid, "environ", environment))
        return user_has_ring(pid, rings);
    for (size_t at = 0; at < environment->length; at += strlen(environment->data + at) + 1)
        if (text_starts_with(text_of(environment->data + at), TEXT("WEAVE_DIR=")))
            return true;
    return false;
}

void untraced_find(struct untraced_finder *finder, pid_t command, const char *rings,
                   struct pid_list *found)
{
    struct table before = finder->sightings;
    struct pid_list tree = {0};
    struct buffer scratch = {0};

    finder->sightings = (struct table){.value_size = sizeof(uint64_t)};
    *ARRAY_PUSH(tree) = command;
    while (tree.count > 0) {
        pid_t pid = tree.items[--tree.count];
        if (!is_bash(pid, &scratch) || is_traced(pid, rings, &scratch)) {
            process_add_children(pid, &tree);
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

#include "shell/helper/sources.h"

#include "metrics/shell/syntax.h"

#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

/* One in which a file was sourced. The shell may have left it before that file's functions run. */
struct source_directory {
    struct source_directory *next;
    char path[];
};

static struct source_directory *directories;
static int64_t job_start;
static void *hashes; /* for tsearch(): of the words, and of the paths that have been read */

static int compare_hashes(const void *a, const void *b)
{
    return (a > b) - (a < b);
}

static void *key_of(const char *text, size_t length)
{
    return (void *)(uintptr_t)shell_text_hash(text, length); /* NOLINT(*int-to-ptr) */
}

/* Shells print commands with their own blanks and quotes, but leave these runs as they are. Sets
 * `length`, and gives NULL at the end. */
static const char *find_word(const char *at, size_t *length)
{
    while (*at && !is_name_character(*at) && !(*at & 0x80))
        at++;
    for (*length = 0; is_name_character(at[*length]) || (at[*length] & 0x80);)
        ++*length;
    return *at ? at : NULL;
}

static void add_words(FILE *file)
{
    char *line = NULL;
    size_t size = 0, length;

    while (getline(&line, &size, file) > 0) {
        for (const char *word = line; (word = find_word(word, &length)); word += length) {
            tsearch(key_of(word, length), &hashes, compare_hashes);
            if (word > line && word[-1] == '\\') /* $'a\nb' is printed with a real newline */
                tsearch(key_of(word + 1, length - 1), &hashes, compare_hashes);
        }
    }
    free(line);
}

void sources_start(int64_t since)
{
    job_start = since;
}

/* 1 if the file has been read, 0 if there is none, -1 if it is not a script's own. */
static int read_source(const char *directory, const char *name)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s%s%s", *name == '/' ? "" : directory, *name == '/' ? "" : "/",
             name);
    if (tfind(key_of(path, sizeof path), &hashes, compare_hashes))
        return 1;
    if (!is_own_script(path, job_start))
        return -1;
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    add_words(file);
    fclose(file);
    tsearch(key_of(path, sizeof path), &hashes, compare_hashes);
    return 1;
}

bool sources_add(const struct spool_note *note)
{
    int found = read_source(note->directory, note->file);

    for (const struct source_directory *other = directories; other && !found; other = other->next)
        found = read_source(other->path, note->file);
    return found >= 0;
}

static void add_directory(const char *path)
{
    struct source_directory *directory = directories;

    while (directory && strcmp(directory->path, path) != 0)
        directory = directory->next;
    if (directory || !(directory = malloc(sizeof *directory + strlen(path) + 1)))
        return;
    stpcpy(directory->path, path);
    directory->next = directories;
    directories = directory;
}

bool sources_hold(const struct spool_note *note)
{
    size_t length;

    if (word_is(note->text, ".") || word_is(note->text, "source"))
        add_directory(note->directory);
    if ((*note->file && !sources_add(note)) ||
        (strchr(note->options, 's') && !strpbrk(note->options, "ci") && note->depth == 0))
        return false;
    /* A shell adds single digits of its own, as in 1>&2. */
    for (const char *word = note->text; (word = find_word(word, &length)); word += length)
        if (length > 1 && !tfind(key_of(word, length), &hashes, compare_hashes))
            return false;
    return true;
}

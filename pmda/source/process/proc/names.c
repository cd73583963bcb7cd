#include "pmda/source/process/proc/names.h"

#include "metrics/shell/mask.h"
#include "metrics/shell/patterns.h"

#include <stdio.h>
#include <unistd.h>

enum {
    INTERPRETER_WORDS_MAX = 3, /* a script's file comes after its interpreter and one option */
    LAUNCHER_WORDS_MAX = 8,    /* `env -S` may give the interpreter more */
    ARGUMENTS_MAX = 256,
    SEARCH_PATH_MAX = 4096,
    COMMAND_SIZE = 1024
};

static const char *without_directory(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

static bool is_cut_from(const char *comm, const char *name)
{
    return strncmp(comm, name, COMM_LENGTH) == 0;
}

const char *environment_find(const struct buffer *environment, struct text start)
{
    for (size_t at = 0; at < environment->length; at += strlen(environment->data + at) + 1)
        if (text_starts_with(text_after(buffer_text(environment), at), start))
            return environment->data + at + start.length;
    return NULL;
}

static bool names_a_file(int32_t pid, const char *word)
{
    struct file_identity file;

    return word[strspn(word, "./")] &&
           proc_identify(&file, "/proc/%d/%s/%s", pid, *word == '/' ? "root" : "cwd", word);
}

static bool is_in_one_of(struct text directories, int32_t pid, const char *name)
{
    struct file_identity file;

    for (size_t at = 0, end; at < directories.length; at = end + 1) {
        const char *directory = directories.data + at;
        for (end = at; end < directories.length && directories.data[end] != ':';)
            end++;
        /* Our own files stand in for those of a process that may not be inspected. */
        if (proc_identify(&file, "/proc/%d/root/%.*s/%s", pid, (int)(end - at), directory, name) ||
            proc_identify(&file, "/%.*s/%s", (int)(end - at), directory, name))
            return true;
    }
    return false;
}

/* Whether there is a program of that name, as opposed to a title that a process has taken. */
static bool is_program_name(int32_t pid, const char *name)
{
    struct buffer environment = {0};

    if (is_in_one_of(TEXT("/usr/bin:/usr/sbin"), pid, name) || names_a_file(pid, name))
        return true;
    proc_read(&environment, "/proc/%d/environ", pid);
    const char *path = environment_find(&environment, TEXT("PATH="));
    bool is_found = path && is_in_one_of(text_cut(text_of(path), SEARCH_PATH_MAX), pid, name);
    buffer_free(&environment);
    return is_found;
}

/* The kernel's name is right but cut short, unless the program has given itself a title, which may
 * hold a secret. A title goes into the kernel's name whole, so a path of which that is only the
 * last part is the one that was run. */
void process_name_read(int32_t pid, char *name, size_t size)
{
    struct buffer words = {0}, executable = {0};
    struct proc_stat stat = {0};

    if (proc_read_stat(pid, 0, &stat) && stat.state == 'Z')
        pid = proc_living_thread(pid);
    const char *word = proc_read(&words, "/proc/%d/cmdline", pid), *found = NULL;
    if (words.length == 0) { /* as in the middle of an exec */
        *name = '\0';
        buffer_free(&words);
        return;
    }
    for (int i = 0; word && !found && i < INTERPRETER_WORDS_MAX && word < words.data + words.length;
         i++, word += strlen(word) + 1)
        if (*word && is_cut_from(stat.name, without_directory(word)) &&
            (strchr(word, '/') || is_program_name(pid, word)))
            found = without_directory(word);
    if (!found && (found = proc_read_link(&executable, "/proc/%d/exe", pid))) {
        char *deleted = strstr(executable.data, " (deleted)");
        if (deleted)
            *deleted = '\0';
        found = without_directory(found);
    }
    if (!found)
        found = *stat.name && is_program_name(pid, stat.name) ? stat.name : "process";
    snprintf(name, size, "%s", found);
    buffer_free(&words);
    buffer_free(&executable);
}

void process_script_read(int32_t pid, char *name, size_t size)
{
    struct buffer words = {0};

    *name = '\0';
    proc_read(&words, "/proc/%d/cmdline", pid);
    for (size_t at = 0, i = 0; at < words.length && i < LAUNCHER_WORDS_MAX && !*name;
         at += strlen(words.data + at) + 1, i++) {
        const char *word = words.data + at;
        if (i > 0 && strlen(without_directory(word)) > COMM_LENGTH && names_a_file(pid, word))
            snprintf(name, size, "%s", without_directory(word));
    }
    buffer_free(&words);
}

bool is_traceable_shell(const char *path)
{
    return path && (strcmp(without_directory(path), "bash") == 0 ||
                    strcmp(without_directory(path), "zsh") == 0);
}

static bool is_among(char *const *words, size_t count, const char *word)
{
    while (count > 0 && strcmp(words[count - 1], word) != 0)
        count--;
    return count > 0;
}

char *process_command_read(int32_t pid, uint32_t uid, const char *name)
{
    struct buffer line = {0}, environment = {0};
    char *words[ARGUMENTS_MAX + 1] = {(char *)name}, command[COMMAND_SIZE];
    size_t count = 1;

    bool is_open = proc_read(&environment, "/proc/%d/environ", pid);
    const char *expand = environment_find(&environment, TEXT("PCP_TRACE_EXPAND="));
    const char *patterns = environment_find(&environment, TEXT("PCP_TRACE_MASK="));
    bool keeps_all = expand && strcmp(expand, "1") == 0;
    /* Another user's regular expressions could hold up everybody's looks. */
    if (is_open && (!patterns || uid == geteuid()))
        proc_read(&line, "/proc/%d/cmdline", pid);
    for (size_t at = 0, i = 0; at < line.length && i < ARGUMENTS_MAX;
         at += strlen(line.data + at) + 1, i++) {
        char *word = line.data + at;
        if (i < INTERPRETER_WORDS_MAX && strcmp(without_directory(word), name) == 0)
            count = 1;
        else if (i > 0 && (keeps_all || (!is_among(words, count, word) && names_a_file(pid, word))))
            words[count++] = word;
    }
    words[count] = NULL;
    if (count > 1) {
        patterns_set(patterns);
        mask_words(name, words + 1, command, sizeof command);
    }
    buffer_free(&line);
    buffer_free(&environment);
    return count > 1 ? must_strdup(command) : NULL;
}

#include "pmda/source/kernel/uprobes.h"

#include "pmda/source/kernel/cleanup.h"
#include "pmda/source/kernel/plan.h"
#include "pmda/source/kernel/symbols.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <tracefs.h>
#include <unistd.h>

#define ENTER UPROBE_PREFIX "enter_"
#define EXIT UPROBE_PREFIX "exit_"

/* The parts point into `text`. */
struct uprobe_definition {
    char *text;
    const char *file, *function, *arguments;
};

bool uprobe_is_definition(const char *pattern)
{
    const char *rest = after_prefix(pattern, UPROBE_PREFIX);

    return rest && strpbrk(rest, ":/");
}

static bool parse(struct uprobe_definition *definition, struct error *error)
{
    char *text = definition->text, *slash = strrchr(text, '/');
    char *open = strchr(slash ? slash : text, '(');
    size_t length = strlen(text);

    definition->arguments = "";
    if (open && text[length - 1] == ')') {
        *open = text[length - 1] = '\0';
        definition->arguments = open + 1;
        for (char *comma = open + 1; (comma = strchr(comma, ','));)
            *comma = ' ';
    }
    char *colon = strrchr(text, ':');
    if (!colon || colon == text || !colon[1] || strpbrk(colon, " */?[\\") ||
        !text_is_plain(text_of(colon)) || !text_is_plain(text_of(definition->arguments))) {
        error_set(error, "expected uprobe:FILE:FUNCTION or uprobe:FILE:FUNCTION(NAME=FETCH,...)");
        return false;
    }
    *colon = '\0';
    definition->file = text;
    definition->function = colon + 1;
    return true;
}

static int open_file(const char *file, const char *directory, struct error *error)
{
    struct stat status;

    if (*file != '/' && !directory) {
        error_set(error, "the file's path must be absolute");
        return -1;
    }
    char *path = *file == '/' ? must_strdup(file) : must_format("%s/%s", directory, file);
    int descriptor = -1;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        error_set(error, "not a regular file");
    else if ((descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0)
        error_set(error, "%s", strerror(errno));
    free(path);
    return descriptor;
}

/* The file is named by its descriptor: the kernel's syntax has no room for blanks in a path. */
static bool tell_kernel(const struct uprobes *uprobes, char kind, int descriptor, uint64_t offset,
                        const char *arguments, struct error *error)
{
    char *line = must_format("%c:%s/%c%zu /proc/self/fd/%d:0x%" PRIx64 " %s\n", kind,
                             uprobes->group, kind, uprobes->count, descriptor, offset, arguments);
    bool told = tracefs_instance_file_append(NULL, "uprobe_events", line) >= 0;

    if (!told)
        error_set(error, "the kernel refuses it%s: %s",
                  errno == EINVAL && kind == 'p' && *arguments ? " or its arguments" : "",
                  strerror(errno));
    free(line);
    return told;
}

static bool define(struct uprobes *uprobes, const struct kernel_settings *settings,
                   const struct uprobe_definition *definition, bool *has_return,
                   struct error *error)
{
    struct function_place place;
    struct error no_return = {""};

    for (size_t i = 0; i < uprobes->count; i++)
        if (strcmp(uprobes->all[i].function, definition->function) == 0)
            return error_set(error, "that name is taken by %s", uprobes->all[i].pattern);
    int file = open_file(definition->file, settings->directory, error);
    if (file < 0)
        return false;
    bool defined = symbols_find(file, definition->function, &place, error) &&
                   tell_kernel(uprobes, 'p', file, place.offset, definition->arguments, error);
    if (defined && settings->returns == RETURNS_SAFE && place.unwinder)
        error_set(&no_return, "that can crash a %s program (see returns in weave-kernel(5))",
                  place.unwinder);
    else if (defined && settings->returns == RETURNS_SAFE && place.has_odd_return)
        error_set(&no_return, "that can break the program (see returns in weave-kernel(5))");
    else if (defined && settings->returns != RETURNS_NEVER)
        *has_return = tell_kernel(uprobes, 'r', file, place.offset, "ret=$retval:s64", &no_return);
    if (*no_return.message && uprobes->notice.length == 0)
        buffer_format(&uprobes->notice, "the return of %s is not traced: %s", definition->function,
                      no_return.message);
    close(file);
    return defined;
}

const struct uprobe *uprobes_define(struct uprobes *uprobes, const struct kernel_settings *settings,
                                    const char *pattern, struct error *error)
{
    for (size_t i = 0; i < uprobes->count; i++)
        if (strcmp(uprobes->all[i].pattern, pattern) == 0)
            return &uprobes->all[i];
    struct uprobe_definition definition = {.text = must_strdup(pattern + strlen(UPROBE_PREFIX))};
    struct uprobe *uprobe = NULL;
    bool has_return = false;

    if (parse(&definition, error) && define(uprobes, settings, &definition, &has_return, error)) {
        uprobes->all = must_realloc(uprobes->all, uprobes->count + 1, sizeof *uprobes->all);
        uprobe = &uprobes->all[uprobes->count++];
        *uprobe =
            (struct uprobe){must_strdup(pattern), must_strdup(definition.function), has_return};
    } else {
        error_set(error, "%.200s: %s", pattern, error->message);
    }
    free(definition.text);
    return uprobe;
}

void uprobes_list(const struct uprobes *uprobes, struct buffer *names)
{
    for (size_t i = 0; i < uprobes->count; i++) {
        buffer_format(names, ENTER "%s\n", uprobes->all[i].function);
        if (uprobes->all[i].has_return)
            buffer_format(names, EXIT "%s\n", uprobes->all[i].function);
    }
}

bool uprobes_know(const struct uprobes *uprobes, const char *pattern)
{
    struct buffer names = {0};
    bool known = false;

    for (size_t i = 0; i < uprobes->count; i++)
        known |= strcmp(uprobes->all[i].pattern, pattern) == 0;
    uprobes_list(uprobes, &names);
    char *rest = (char *)buffer_string(&names);
    for (const char *name; !known && (name = strsep(&rest, "\n"));)
        known = fnmatch(pattern, name, 0) == 0;
    buffer_free(&names);
    return known;
}

char *uprobes_event(const struct uprobes *uprobes, const char *name)
{
    const char *entered = after_prefix(name, ENTER),
               *function = entered ?: after_prefix(name, EXIT);

    for (size_t i = 0; function && i < uprobes->count; i++)
        if (strcmp(uprobes->all[i].function, function) == 0)
            return must_format("%s/%c%zu", uprobes->group, entered ? 'p' : 'r', i);
    return NULL;
}

void uprobes_remove(struct uprobes *uprobes)
{
    if (uprobes->count)
        cleanup_remove_uprobes(uprobes->group);
    for (size_t i = 0; i < uprobes->count; i++) {
        free(uprobes->all[i].pattern);
        free(uprobes->all[i].function);
    }
    free(uprobes->all);
    buffer_free(&uprobes->notice);
}

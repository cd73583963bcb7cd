#include "metrics/elf/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

bool probe_has_prefix(const char *pattern)
{
    return text_starts_with(text_of(pattern), TEXT(UPROBE_PREFIX)) ||
           text_starts_with(text_of(pattern), TEXT(USDT_PREFIX));
}

static bool is_usdt(const char *pattern)
{
    return text_starts_with(text_of(pattern), TEXT(USDT_PREFIX));
}

bool probe_names_file(const char *pattern)
{
    int colons = 0;

    for (const char *at = pattern; *at; at++)
        colons += *at == ':';
    return probe_has_prefix(pattern) && (strchr(pattern, '/') || colons > 1 + is_usdt(pattern));
}

/* Cuts off what follows the last colon. NULL if that is no name. */
static const char *take_last_part(char *text)
{
    char *colon = strrchr(text, ':');

    if (!colon || colon == text || !colon[1] || strpbrk(colon, " /") ||
        !text_is_plain(text_of(colon)))
        return NULL;
    *colon = '\0';
    return colon + 1;
}

bool probe_pattern_parse(struct probe_pattern *parsed, const char *pattern, struct error *error)
{
    char *text = must_strdup(strchr(pattern, ':') + 1), *slash = strrchr(text, '/');
    char *open = strchr(slash ? slash : text, '(');
    size_t length = strlen(text);

    *parsed = (struct probe_pattern){.text = text, .file = text, .arguments = ""};
    if (open && text[length - 1] == ')') {
        *open = text[length - 1] = '\0';
        parsed->arguments = open + 1;
        for (char *comma = open + 1; (comma = strchr(comma, ','));)
            *comma = ' ';
    }
    bool is_valid =
        (parsed->name = take_last_part(text)) && text_is_plain(text_of(parsed->arguments));
    if (is_usdt(pattern))
        return (is_valid && (parsed->provider = take_last_part(text))) ||
               error_set(error, "expected usdt:FILE:PROVIDER:NAME; 'pmweave ctl list usdt:FILE' "
                                "shows a file's probes");
    if (is_valid && text[strlen(text) - 1] == ':')
        return error_set(error, "give a function by its mangled name, or a glob such as *%s*",
                         parsed->name);
    return is_valid ||
           error_set(error,
                     "expected uprobe:FILE:FUNCTION or uprobe:FILE:FUNCTION(NAME=FETCH,...)");
}

int probe_open_file(const char *file, const char *directory, struct error *error)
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

void probe_sites_free(struct probe_sites *sites)
{
    for (size_t i = 0; i < sites->count; i++) {
        free(sites->items[i].event);
        free(sites->items[i].arguments);
    }
    free(sites->items);
}

#include "pmda/settings.h"

#include "pmda/source/runner.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define FILE_SIZE_MAX MEBIBYTE

static bool read_all(int descriptor, const char *path, struct buffer *contents, struct error *error)
{
    enum {
        STEP = 64 << 10
    };
    struct stat status;
    ssize_t got;

    if (fstat(descriptor, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISCHR(status.st_mode))
        return error_set(error, "%s: not a regular file", path);
    while ((got = read(descriptor, buffer_reserve(contents, STEP), STEP)) > 0)
        if ((contents->length += got) > FILE_SIZE_MAX)
            return error_set(error, "%s: larger than %zu bytes", path, FILE_SIZE_MAX);
    return got == 0 || error_set(error, "%s: %s", path, strerror(errno));
}

static bool read_file(const char *path, bool optional, struct buffer *contents, struct error *error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (descriptor < 0)
        return (optional && errno == ENOENT) || error_set(error, "%s: %s", path, strerror(errno));
    bool read = read_all(descriptor, path, contents, error);
    close(descriptor);
    return read;
}

static bool check_kind(const struct config_section *section, const char *const *kinds,
                       struct error *error)
{
    struct buffer known = {0};

    for (const char *const *kind = kinds; *kind; kind++)
        if (strcmp(*kind, section->kind) == 0)
            return true;
    const char *nearest = config_nearest(section->kind, kinds);
    if (nearest)
        return config_section_error(section, error, "unknown section [%s]; did you mean [%s]?",
                                    section->kind, nearest);
    for (; *kinds; kinds++)
        buffer_format(&known, " [%s]", *kinds);
    config_section_error(section, error, "unknown section [%s]; there are%s", section->kind,
                         buffer_string(&known));
    buffer_free(&known);
    return false;
}

static bool check_kinds(const struct config *config, struct error *error)
{
    static const char *const own[] = {CORE_SECTIONS};
    ARRAY_OF(const char *) kinds = {0};
    bool valid = true;

    for (size_t i = 0; i < COUNT_OF(own); i++)
        *ARRAY_PUSH(kinds) = own[i];
    for (size_t i = 0; i < source_type_count(); i++)
        for (const char *const *kind = source_type_at(i)->sections; kind && *kind; kind++)
            *ARRAY_PUSH(kinds) = *kind;
    *ARRAY_PUSH(kinds) = NULL;
    for (size_t i = 0; valid && i < config->section_count; i++)
        valid = check_kind(&config->sections[i], kinds.items, error);
    free(kinds.items);
    return valid;
}

static bool interpret(struct agent_settings *settings, const struct config *config,
                      struct special_users special, struct error *error)
{
    if (!check_kinds(config, error) ||
        !(settings->core = core_settings_read(config, special, error)))
        return false;
    settings->of_sources = must_calloc(source_type_count(), sizeof *settings->of_sources);
    for (size_t i = 0; i < source_type_count(); i++)
        if (!(settings->of_sources[i] = source_type_at(i)->read_settings(config, error)))
            return false;
    return true;
}

bool settings_read(struct agent_settings *settings, const char *path, bool optional,
                   struct special_users special, struct error *error)
{
    struct buffer contents = {0};

    *settings = (struct agent_settings){0};
    buffer_reserve(&contents, 1);
    if (!path || read_file(path, optional, &contents, error))
        settings->config = config_parse(path ? path : "", buffer_text(&contents), error);
    bool valid = settings->config && interpret(settings, settings->config, special, error);
    if (!valid)
        settings_free(settings);
    buffer_free(&contents);
    return valid;
}

void settings_free(struct agent_settings *settings)
{
    for (size_t i = 0; settings->of_sources && i < source_type_count(); i++)
        if (settings->of_sources[i])
            source_type_at(i)->free_settings(settings->of_sources[i]);
    free(settings->of_sources);
    core_settings_free(settings->core);
    if (settings->config)
        config_free(settings->config);
    *settings = (struct agent_settings){0};
}

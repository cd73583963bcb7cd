#include "pmda/source/log/settings.h"

#include "pmda/intake/sink.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    INSTANCE_LENGTH_MAX = 64,
    ZONE_FILE_MAX = 65536
};

/* Opens `name` within `directory`, in any letter case. Closes `directory`. */
static int open_within(int directory, const char *name)
{
    const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
    int found = openat(directory, name, flags);
    DIR *listing = found < 0 ? fdopendir(directory) : NULL;
    if (!listing) {
        close(directory);
        return found;
    }
    for (const struct dirent *entry; found < 0 && (entry = readdir(listing));)
        if (strcasecmp(entry->d_name, name) == 0)
            found = openat(directory, entry->d_name, flags);
    closedir(listing);
    return found;
}

static bool load_zone(const char *name, struct buffer *contents)
{
    const char *root = getenv("TZDIR");
    char *parts = must_strdup(name), *rest = parts;
    int file = open(root ? root : "/usr/share/zoneinfo", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (file >= 0 && rest)
        file = open_within(file, strsep(&rest, "/"));
    free(parts);
    if (file < 0)
        return false;
    ssize_t length = read(file, buffer_reserve(contents, ZONE_FILE_MAX), ZONE_FILE_MAX);
    close(file);
    contents->length += length > 0 ? (size_t)length : 0;
    return length > 0;
}

static const char *instance_of(const struct config_section *section)
{
    return section->name[0] ? section->name : section->kind;
}

static bool check_instance(const struct config *config, const struct config_section *section,
                           struct error *error)
{
    const char *instance = instance_of(section);
    if (strlen(instance) > INSTANCE_LENGTH_MAX || strpbrk(instance, "/ \t\""))
        return config_section_error(section, error,
                                    "the name of a [%s] section must be one word of "
                                    "at most %d bytes without /",
                                    section->kind, INSTANCE_LENGTH_MAX);
    for (const struct config_section *other = config->sections; other < section; other++)
        if ((strcmp(other->kind, "log") == 0 || strcmp(other->kind, "journal") == 0) &&
            strcmp(instance_of(other), instance) == 0)
            return config_section_error(section, error, "the log on line %d is named '%s' too",
                                        other->line, instance);
    return true;
}

bool log_settings_read(struct log_settings *settings, const struct config *config,
                       const struct config_section *section, struct error *error)
{
    static const char *const starts[] = {"end", "beginning", NULL};
    const struct config_entry *name = config_find(section, "name");
    int start = 0;
    *settings = (struct log_settings){
        .instance = must_strdup(instance_of(section)),
        .event_name = must_strdup(name ? name->value : instance_of(section)),
        .key = text_hash(text_of(instance_of(section))),
        .audience = sink_audience(section->kind, section->name),
    };
    if (name && name->value[0] == '\0')
        return config_entry_error(name, error, "name: expected a name for the events");
    if (!check_instance(config, section, error) ||
        !config_get_choice(config_find(section, "start"), starts, &start, error))
        return false;
    settings->from_beginning = start == 1;
    return log_format_read(&settings->format, config, section, load_zone, error);
}

void log_settings_clear(struct log_settings *settings)
{
    free(settings->instance);
    free(settings->event_name);
    log_format_clear(&settings->format);
}

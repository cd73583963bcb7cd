#include "metrics/log/format.h"

#include <stdlib.h>

static bool read_patterns(struct log_format *format, const struct config_section *section,
                          struct error *error)
{
    format->patterns = must_calloc(section->entry_count + 1, sizeof *format->patterns);
    for (size_t i = 0; i < section->entry_count; i++)
        if (strcmp(section->entries[i].key, "pattern") == 0 &&
            !log_read_regex(&section->entries[i], &format->patterns[format->pattern_count++],
                            error))
            return false;
    return true;
}

static bool read_zone(struct log_format *format, const struct config_entry *entry,
                      struct error *error)
{
    if (!entry || strcasecmp(entry->value, "local") == 0)
        return true;
    const char *name = entry->value;
    format->zone = zone_from_rule(name);
    if (format->zone)
        return true;
    if ((strncasecmp(name, "UTC", 3) == 0 || strncasecmp(name, "GMT", 3) == 0) &&
        (name[3] == '+' || name[3] == '-'))
        return config_entry_error(entry, error,
                                  "timezone: '%.40s' could be east or west of Greenwich; write "
                                  "+02:00 for two hours east",
                                  name);

    format->zone = zone_from_name(name, format->load_zone);
    return format->zone || config_entry_error(entry, error,
                                              "timezone: '%.60s' is unknown; expected a name of "
                                              "tzdata such as Europe/Paris, or UTC, or +02:00",
                                              name);
}

static bool read_time_format(struct log_format *format, const struct config_entry *entry,
                             struct error *error)
{
    /* Times since 1970 are among the well-known forms. */
    if (!entry || strcasecmp(entry->value, "auto") == 0 || strcasecmp(entry->value, "epoch") == 0 ||
        strcmp(entry->value, "%s") == 0)
        return true;
    format->ignores_times = strcasecmp(entry->value, "none") == 0;
    if (format->ignores_times)
        return true;
    return time_formats_add(&format->time_formats, entry->value, error) ||
           config_entry_error(entry, error, "time_format: %s", error->message);
}

static bool read_field_name(const struct config_entry *entry, char **name, struct error *error)
{
    if (!entry)
        return true;
    *name = must_strdup(entry->value);
    return **name || config_entry_error(entry, error, "%s: expected a field's name", entry->key);
}

static bool read_spans(struct log_format *format, const struct config_section *section,
                       struct error *error)
{
    const struct config_entry *start = config_find(section, "start_pattern");
    const struct config_entry *end = config_find(section, "end_pattern");
    const struct config_entry *key = config_find(section, "span_key");
    if (!start && !end && !key)
        return true;
    if (!start || !end)
        return config_entry_error(start ? start
                                  : end ? end
                                        : key,
                                  error, "spans need both start_pattern and end_pattern");
    if (!log_read_regex(start, &format->start_pattern, error) ||
        !log_read_regex(end, &format->end_pattern, error) ||
        !read_field_name(key, &format->span_key, error))
        return false;
    if (key)
        return true;

    bool start_has_key = regex_has_group(format->start_pattern, TEXT("key"));
    if (start_has_key != regex_has_group(format->end_pattern, TEXT("key")))
        return config_entry_error(start_has_key ? end : start, error,
                                  "this pattern lacks the group (?<key>...) that the other has");
    format->span_key = start_has_key ? must_strdup("key") : NULL;
    return true;
}

static bool read_encoding(struct log_format *format, const struct config_entry *entry,
                          struct error *error)
{
    /* Those of enum encoding, other names for the last, and those that leave it to the file. */
    static const char *const names[] = {
        "utf-8",  "utf-16le",   "utf-16be", "utf-32le", "utf-32be", "windows-1252",
        "latin1", "iso-8859-1", "auto",     "utf-16",   "utf-32",   NULL,
    };
    const int automatic = ENCODING_WINDOWS_1252 + 3;
    int choice = automatic;
    if (!config_get_choice(entry, names, &choice, error))
        return false;
    format->has_encoding = choice < automatic;
    format->encoding = choice < ENCODING_WINDOWS_1252 ? choice : ENCODING_WINDOWS_1252;
    return true;
}

static bool read_join(struct log_format *format, const struct config_section *section,
                      struct error *error)
{
    static const char *const names[] = {"no", "indented", "untimed", NULL};
    const struct config_entry *join = config_find(section, "join");
    const struct config_entry *pattern = config_find(section, "entry_pattern");
    if (join && pattern)
        return config_entry_error(pattern, error, "give either join or entry_pattern, not both");
    int choice = pattern ? JOIN_UNMATCHED : JOIN_NONE;
    if (!config_get_choice(join, names, &choice, error))
        return false;
    format->join = choice;
    return log_read_regex(pattern, &format->entry_pattern, error);
}

static bool read_syntax(struct log_format *format, const struct config_entry *entry,
                        struct error *error)
{
    static const char *const syntaxes[] = {"auto", "plain", "json", "logfmt", NULL};
    int syntax = SYNTAX_AUTO;
    for (size_t i = 0; entry && i < format->known.formats.count; i++) {
        const struct known_format *known = &format->known.formats.items[i];
        if (strcasecmp(entry->value, known->name) == 0) {
            format->only = known->wraps ? NULL : known;
            entry = NULL;
        }
    }
    if (entry && !config_get_choice(entry, syntaxes, &syntax, error))
        return config_entry_error(entry, error,
                                  "format: expected auto, plain, json, logfmt or the name of a "
                                  "[format] with a pattern, not '%.40s'",
                                  entry->value);
    format->syntax = syntax;
    format->expects_format =
        format->only || (format->known.own_count > 0 && syntax != SYNTAX_PLAIN);
    return true;
}

bool log_format_read(struct log_format *format, const struct config *config,
                     const struct config_section *section, zone_loader *load_zone,
                     struct error *error)
{
    static const struct config no_config;
    static const struct config_section no_section;
    section = section ?: &no_section;
    *format = (struct log_format){.span_timeout = 86400 * SECOND, .load_zone = load_zone};
    bool good =
        known_formats_read(&format->known, config ?: &no_config, error) &&
        read_syntax(format, config_find(section, "format"), error) &&
        read_patterns(format, section, error) &&
        read_zone(format, config_find(section, "timezone"), error) &&
        read_time_format(format, config_find(section, "time_format"), error) &&
        read_field_name(config_find(section, "time_field"), &format->time_field, error) &&
        read_spans(format, section, error) &&
        config_get_duration(config_find(section, "span_timeout"), &format->span_timeout, error) &&
        read_encoding(format, config_find(section, "encoding"), error) &&
        read_join(format, section, error);
    format->is_simple = format->pattern_count == 0 && !format->start_pattern &&
                        format->syntax < SYNTAX_JSON && !format->only && !format->time_field;
    return good;
}

void log_format_clear(struct log_format *format)
{
    for (size_t i = 0; i < format->pattern_count; i++)
        regex_free(format->patterns[i]);
    free(format->patterns);
    known_formats_clear(&format->known);
    time_formats_clear(&format->time_formats);
    free(format->time_field);
    zone_free(format->zone);
    regex_free(format->start_pattern);
    regex_free(format->end_pattern);
    free(format->span_key);
    regex_free(format->entry_pattern);
    *format = (struct log_format){0};
}

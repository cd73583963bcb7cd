#include "metrics/log/known.h"

#include "metrics/log/time_suffix.h"

enum {
    OWN_FORMATS_MAX = 32 /* a cursor has six bits for these and ours */
};

static const char built_in[] =
#include "gen/log_formats.h"
    ;

/* One section as it is read. */
struct format_reading {
    struct known_formats *known;
    struct known_format *format;
    bool is_built_in;
    struct error *error;
};

static char *keep(struct known_formats *known, const char *string)
{
    return *ARRAY_PUSH(known->strings) = must_strdup(string);
}

static bool take_item(const char **rest, struct text *item)
{
    *rest += strspn(*rest, " \t,");
    *item = (struct text){*rest, strcspn(*rest, " \t,")};
    *rest += item->length;
    return item->length > 0;
}

bool log_read_regex(const struct config_entry *entry, struct regex **regex, struct error *error)
{
    const char *pattern;
    size_t offset;
    if (!entry)
        return true;
    if (!config_get_pattern(entry, &pattern, error))
        return false;
    if (*pattern == '\0')
        return config_entry_error(entry, error, "%s: expected a regular expression", entry->key);
    *regex = regex_compile(text_of(pattern), &offset, error);
    return *regex || config_entry_error(entry, error, "%s: column %zu: %s", entry->key, offset + 1,
                                        error->message);
}

static bool read_pattern(const struct format_reading *reading, const struct config_entry *entry)
{
    const char *const special[GROUP_FIELD] = {"time", "level", "priority",
                                              reading->format->wraps ?: "payload", "more"};
    struct known_pattern *pattern = ARRAY_PUSH(reading->format->patterns);
    *pattern = (struct known_pattern){.is_loose = strcmp(entry->key, "pattern") != 0,
                                      .is_built_in = reading->is_built_in};
    if (reading->is_built_in)
        pattern->regex = regex_compile_trusted(entry->whole);
    else if (!log_read_regex(entry, &pattern->regex, reading->error))
        return false;
    if (regex_group_count(pattern->regex) > UINT8_MAX)
        return config_entry_error(entry, reading->error, "%s: there may be %d groups", entry->key,
                                  UINT8_MAX);
    for (size_t number = 1; number <= regex_group_count(pattern->regex); number++) {
        struct text name = regex_group_name(pattern->regex, number);
        enum known_group group = 0;
        while (group < GROUP_FIELD && !text_equal(name, text_of(special[group])))
            group++;
        if (group < GROUP_FIELD && pattern->numbers[group] != 0)
            return config_entry_error(entry, reading->error, "%s: give one group the name %s",
                                      entry->key, special[group]);
        if (group < GROUP_FIELD)
            pattern->numbers[group] = (uint8_t)number;
        else if (name.length > 0)
            *ARRAY_PUSH(pattern->fields) = (struct field_group){name, number};
    }
    return true;
}

/* WORD=LEVEL */
static bool add_level(struct known_format *format, struct text item)
{
    const char *equals = memrchr(item.data, '=', item.length);
    struct text word = {item.data, equals ? (size_t)(equals - item.data) : 0};
    enum level level = equals ? level_of_word(text_after(item, word.length + 1)) : LEVEL_NONE;
    *ARRAY_PUSH(format->levels) = (struct level_spelling){word, level};
    return level != LEVEL_NONE;
}

static bool read_list(const struct format_reading *reading, const struct config_entry *entry)
{
    static const char *const field_keys[KEY_COUNT] = {"time_field", "level_field", "message_field"};
    struct known_formats *known = reading->known;
    char *list = keep(known, entry->value);
    for (char *at = list; (at = strstr(at, "\u00a0"));)
        at[0] = at[1] = ' ';
    const char *rest = list, *key = entry->key;
    bool is_months = strcmp(key, "months") == 0;
    int count = 0;
    for (struct text item; take_item(&rest, &item); count++) {
        const char *dot = memchr(item.data, '.', item.length);
        for (enum known_key i = 0; i < KEY_COUNT; i++)
            if (strcmp(key, field_keys[i]) == 0)
                *ARRAY_PUSH(reading->format->keys[i]) =
                    (struct field_name){item, {item.data, dot ? (size_t)(dot - item.data) : 0}};
        if (is_months || strcmp(key, "weekdays") == 0)
            time_words_add_name(&known->words, item, is_months ? count % 12 + 1 : 0);
        if (strcmp(key, "levels") == 0 && !add_level(reading->format, item))
            return config_entry_error(entry, reading->error,
                                      "levels: expected a word and its level, such as LOG=info, "
                                      "not '%.*s'",
                                      TEXT_ARGS(text_cut(item, 40)));
        if (strcmp(key, "zones") == 0 && !time_words_add_zone(&known->words, item))
            return config_entry_error(entry, reading->error,
                                      "zones: expected an abbreviation and its offset, such as "
                                      "CST=+08:00, not '%.*s'",
                                      TEXT_ARGS(text_cut(item, 40)));
    }
    if (is_months && count != 12)
        return config_entry_error(entry, reading->error, "months: expected 12 names, not %d",
                                  count);
    return count > 0 || config_entry_error(entry, reading->error, "%s: expected a value", key);
}

static bool read_entry(const struct format_reading *reading, const struct config_entry *entry)
{
    if (strstr(entry->key, "pattern"))
        return read_pattern(reading, entry);
    if (strcmp(entry->key, "time_format") != 0)
        return read_list(reading, entry);
    return time_formats_add(&reading->format->time_formats, entry->value, reading->error) ||
           config_entry_error(entry, reading->error, "time_format: %s", reading->error->message);
}

static bool read_section(struct format_reading reading, const struct config_section *section)
{
    static const char *const keys[] = {"pattern+",
                                       "loose_pattern+",
                                       "fallback",
                                       "wraps",
                                       "time_format+",
                                       "time_field+",
                                       "level_field+",
                                       "message_field+",
                                       "levels+",
                                       "months+",
                                       "weekdays+",
                                       "zones+",
                                       NULL};
    struct known_formats *known = reading.known;
    const struct config_entry *wraps = config_find(section, "wraps");
    const struct config_entry *needy = wraps ?: config_find(section, "loose_pattern");
    bool is_fallback = false;
    if (!config_check_keys(section, keys, reading.error) ||
        !config_get_bool(config_find(section, "fallback"), &is_fallback, reading.error))
        return false;
    reading.format = &known->any;
    if (config_find(section, "pattern")) {
        reading.format = ARRAY_PUSH(known->formats);
        *reading.format = (struct known_format){.name = keep(known, section->name),
                                                .is_fallback = is_fallback,
                                                .wraps = wraps ? keep(known, wraps->value) : NULL};
    } else if (needy) {
        return config_entry_error(needy, reading.error, "%s needs a pattern too", needy->key);
    }
    size_t key_count = known->any.keys[KEY_TIME].count;
    for (size_t i = 0; i < section->entry_count; i++)
        if (!read_entry(&reading, &section->entries[i]))
            return false;
    if (known->any.keys[KEY_TIME].count > key_count)
        known->fallback_keys = is_fallback ? known->any.keys[KEY_TIME].count - key_count : 0;
    return true;
}

static bool has_section(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->section_count; i++)
        if (strcmp(config->sections[i].kind, "format") == 0 &&
            strcmp(config->sections[i].name, name) == 0)
            return true;
    return false;
}

bool known_formats_read(struct known_formats *known, const struct config *config,
                        struct error *error)
{
    struct config *ours = config_parse("formats.conf", text_of(built_in), error);
    struct format_reading reading = {.known = known, .error = error};
    bool good = ours != NULL;
    for (size_t i = 0; good && i < config->section_count; i++) {
        const struct config_section *section = &config->sections[i];
        if (strcmp(section->kind, "format") == 0)
            good = known->formats.count < OWN_FORMATS_MAX
                       ? read_section(reading, section)
                       : config_section_error(section, error, "there may be %d [format] sections",
                                              OWN_FORMATS_MAX);
    }
    known->own_count = known->formats.count;
    reading.is_built_in = true;
    for (size_t i = 0; good && i < ours->section_count; i++)
        if (!has_section(config, ours->sections[i].name))
            good = read_section(reading, &ours->sections[i]);
    if (ours)
        config_free(ours);
    return good;
}

static void clear_format(struct known_format *format)
{
    for (size_t i = 0; i < format->patterns.count; i++) {
        regex_free(format->patterns.items[i].regex);
        free(format->patterns.items[i].fields.items);
    }
    free(format->patterns.items);
    time_formats_clear(&format->time_formats);
    for (enum known_key key = 0; key < KEY_COUNT; key++)
        free(format->keys[key].items);
    free(format->levels.items);
}

void known_formats_clear(struct known_formats *known)
{
    for (size_t i = 0; i < known->formats.count; i++)
        clear_format(&known->formats.items[i]);
    free(known->formats.items);
    clear_format(&known->any);
    table_clear(&known->words);
    for (size_t i = 0; i < known->strings.count; i++)
        free(known->strings.items[i]);
    free(known->strings.items);
}

static enum level spelled_level(const struct known_format *format, struct text word)
{
    enum level in_other_case = LEVEL_NONE;
    for (size_t i = 0; format && i < format->levels.count; i++) {
        const struct level_spelling *spelling = &format->levels.items[i];
        if (text_equal(spelling->word, word))
            return spelling->level;
        if (spelling->word.length == word.length &&
            strncasecmp(spelling->word.data, word.data, word.length) == 0)
            in_other_case = in_other_case ?: spelling->level;
    }
    return in_other_case;
}

enum level known_level(const struct known_formats *known, const struct known_format *format,
                       struct text word)
{
    return spelled_level(format, word) ?: spelled_level(&known->any, word) ?: level_of_word(word);
}

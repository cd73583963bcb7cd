/* Looking up and checking the keys and values of a parsed configuration. */
#include "metrics/config/config.h"
#include "metrics/util/number.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    SLIP_LENGTH_MAX = 40
};

static bool error_at(const char *file, int line, struct error *error, const char *format,
                     va_list arguments)
{
    char cause[sizeof error->message];
    vsnprintf(cause, sizeof cause, format, arguments);
    return error_set(error, "%s:%d: %s", file, line, cause);
}

bool config_entry_error(const struct config_entry *entry, struct error *error, const char *format,
                        ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_at(entry->file, entry->line, error, format, arguments);
    va_end(arguments);
    return false;
}

bool config_section_error(const struct config_section *section, struct error *error,
                          const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_at(section->file, section->line, error, format, arguments);
    va_end(arguments);
    return false;
}

/* A listed word without the '+' that lets a key repeat. */
static struct text listed(const char *word)
{
    return (struct text){word, strcspn(word, "+")};
}

/* Letters added, dropped, changed or swapped with a neighbour. */
static size_t count_slips(struct text a, struct text b)
{
    unsigned char slips[SLIP_LENGTH_MAX + 1][SLIP_LENGTH_MAX + 1];
    if (a.length > SLIP_LENGTH_MAX || b.length > SLIP_LENGTH_MAX)
        return SIZE_MAX;
    for (size_t i = 0; i <= a.length; i++) {
        for (size_t j = 0; j <= b.length; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0)
                best = min_size(min_size(slips[i - 1][j], slips[i][j - 1]) + 1,
                                slips[i - 1][j - 1] + (a.data[i - 1] != b.data[j - 1]));
            if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] && a.data[i - 2] == b.data[j - 1])
                best = min_size(best, slips[i - 2][j - 2] + 1);
            slips[i][j] = (unsigned char)best;
        }
    }
    return slips[a.length][b.length];
}

const char *config_nearest(const char *word, const char *const *words)
{
    const char *nearest = NULL;
    size_t fewest = strlen(word) / 3 + 2;
    for (; *words; words++) {
        size_t slips = count_slips(text_of(word), listed(*words));
        if (slips < fewest && slips < strlen(word)) {
            fewest = slips;
            nearest = *words;
        }
    }
    return nearest;
}

/* Adds "a, b or c". */
static void add_list(struct buffer *list, const char *const *words)
{
    for (size_t i = 0; words[i]; i++)
        buffer_format(list, "%s%.*s",
                      i == 0         ? ""
                      : words[i + 1] ? ", "
                                     : " or ",
                      TEXT_ARGS(listed(words[i])));
}

static bool refuse_key(const struct config_section *section, const struct config_entry *entry,
                       const char *const *keys, struct error *error)
{
    struct buffer advice = {0};
    const char *nearest = config_nearest(entry->key, keys);
    if (nearest) {
        buffer_format(&advice, "did you mean '%.*s'?", TEXT_ARGS(listed(nearest)));
    } else {
        buffer_format(&advice, "expected %s", keys[0] ? "" : "none");
        add_list(&advice, keys);
    }
    config_entry_error(entry, error, "unknown key '%.60s' in [%s]; %s", entry->key, section->kind,
                       buffer_string(&advice));
    buffer_free(&advice);
    return false;
}

bool config_check_keys(const struct config_section *section, const char *const *keys,
                       struct error *error)
{
    for (size_t i = 0; i < section->entry_count; i++) {
        const struct config_entry *entry = &section->entries[i];
        const char *const *key = keys;
        while (*key && !text_equal(listed(*key), text_of(entry->key)))
            key++;
        if (!*key)
            return refuse_key(section, entry, keys, error);
        const struct config_entry *first = config_find(section, entry->key);
        if (first != entry && !strchr(*key, '+'))
            return config_entry_error(entry, error, "'%s' is already set on line %d", entry->key,
                                      first->line);
    }
    return true;
}

const struct config_entry *config_find(const struct config_section *section, const char *key)
{
    for (size_t i = 0; i < section->entry_count; i++)
        if (strcmp(section->entries[i].key, key) == 0)
            return &section->entries[i];
    return NULL;
}

static bool refuse_value(const struct config_entry *entry, const char *expected,
                         struct error *error)
{
    return config_entry_error(entry, error, "%s: expected %s, not '%.80s'", entry->key, expected,
                              entry->value);
}

static int index_of(const char *word, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(word, words[i]) == 0)
            return i;
    return -1;
}

bool config_get_bool(const struct config_entry *entry, bool *value, struct error *error)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on",
                                        "0",  "1",   "n",     "y",    NULL};
    if (!entry)
        return true;
    int index = index_of(entry->value, words);
    if (index < 0)
        return refuse_value(entry, "yes or no", error);
    *value = index % 2;
    return true;
}

bool config_get_choice(const struct config_entry *entry, const char *const *choices, int *value,
                       struct error *error)
{
    if (!entry)
        return true;
    int index = index_of(entry->value, choices);
    if (index >= 0) {
        *value = index;
        return true;
    }
    struct buffer list = {0};
    add_list(&list, choices);
    refuse_value(entry, buffer_string(&list), error);
    buffer_free(&list);
    return false;
}

/* The bytes in a unit such as "M", "MB" or "MiB", or 0. */
static int64_t size_unit(struct text unit)
{
    static const char *const endings[] = {"", "b", "ib", "byte", "bytes", NULL};
    static const char prefixes[] = "kmgt";
    const char *prefix = unit.length ? strchr(prefixes, unit.data[0] | 0x20) : NULL;
    if (index_of(unit.data + (prefix != NULL), endings) < 0)
        return 0;
    return prefix ? INT64_C(1024) << 10 * (prefix - prefixes) : 1;
}

/* A number that is not negative, and a unit. Zero needs none. */
static bool read_quantity(const char *string, int64_t (*unit_of)(struct text), int64_t *quantity)
{
    struct text rest = text_of(string);
    struct number number;
    if (!number_parse(&rest, &number) || number.value < 0)
        return false;
    struct text name = text_of(rest.data + strspn(rest.data, " \t"));
    int64_t unit = name.length == 0 && number.value == 0 ? 1 : unit_of(name);
    return unit > 0 && number_scale(number.value, unit, quantity);
}

bool config_get_size(const struct config_entry *entry, size_t *value, struct error *error)
{
    int64_t size;
    if (!entry)
        return true;
    if (!read_quantity(entry->value, size_unit, &size) || (int64_t)(size_t)size != size)
        return refuse_value(entry, "a size such as 512K, 64M or 1G", error);
    *value = (size_t)size;
    return true;
}

bool config_get_duration(const struct config_entry *entry, int64_t *value, struct error *error)
{
    if (entry && !read_quantity(entry->value, number_time_unit, value))
        return refuse_value(entry, "a number and a unit of time (" TIME_UNITS ")", error);
    return true;
}

bool config_get_pattern(const struct config_entry *entry, const char **value, struct error *error)
{
    if (!entry)
        return true;
    /* What is set off as comments usually are could be meant either way. */
    const char *tail = entry->whole + strlen(entry->value);
    size_t gap = strspn(tail, " \t");
    if ((gap > 1 || tail[0] == '\t') && tail[gap + 1] == ' ')
        return config_entry_error(entry, error,
                                  "%s: is '%.40s' a comment? Move it to a line of its own, or put "
                                  "the pattern in quotes",
                                  entry->key, tail + gap);
    *value = entry->whole;
    return true;
}

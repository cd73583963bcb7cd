/* Reads [pair NAME] sections. */
#include "metrics/pairing/rules.h"

#include "metrics/util/glob.h"

#include <stdlib.h>

#define BLANKS " \t\r\n"

static const char built_in[] =
#include "gen/pairing_rules.h"
    ;

static const char *const setting_words[SETTING_COUNT] = {"key", "name",   "lane",
                                                         "tid", "status", "parent"};

bool list_take(const char **rest, struct text *item)
{
    if (!*rest || !**rest)
        return false;
    *item = (struct text){*rest, strcspn(*rest, ",")};
    *rest += item->length + ((*rest)[item->length] == ',');
    return true;
}

/* `*star` is what the pattern's one star stands for, which must be something. */
static bool event_matches(struct text pattern, struct text event, struct text *star)
{
    const char *at = memchr(pattern.data, '*', pattern.length);

    *star = (struct text){0};
    if (event.length < pattern.length || !glob_match(pattern, event))
        return false;
    if (at)
        *star = (struct text){event.data + (at - pattern.data), event.length - pattern.length + 1};
    return true;
}

bool step_matches(const struct step *step, struct text event, struct text *star)
{
    bool has_system = event.length && memchr(event.data, ':', event.length);
    struct text pattern;

    for (const char *rest = step->events; list_take(&rest, &pattern);) {
        if (!has_system)
            pattern = text_after(pattern, strcspn(pattern.data, ":") + 1);
        if (event_matches(pattern, event, star))
            return true;
    }
    return false;
}

static bool take_word(const char **rest, struct text *word)
{
    *rest += strspn(*rest, BLANKS);
    *word = (struct text){*rest, strcspn(*rest, BLANKS)};
    *rest += word->length;
    return word->length > 0;
}

static bool split_assignment(struct text word, struct text *key, struct text *value,
                             struct error *error)
{
    const char *equals = memchr(word.data, '=', word.length);

    if (!equals || equals == word.data) {
        error_set(error, "expected NAME=VALUE, not '%.*s'", TEXT_ARGS(word));
        return false;
    }
    *key = (struct text){word.data, equals - word.data};
    *value = text_after(word, key->length + 1);
    return true;
}

static bool add_assignment(struct assignment **list, struct text key, struct text value,
                           struct error *error)
{
    for (; *list; list = &(*list)->next)
        if (text_equal(text_of((*list)->key), key))
            return error_set(error, "%.*s= is given twice", TEXT_ARGS(key));
    *list = must_calloc(1, sizeof **list);
    (*list)->key = text_dup(key);
    return ((*list)->value = template_parse(value, error));
}

static bool set_template(struct template **template, struct text source, struct error *error)
{
    template_free(*template);
    return (*template = template_parse(source, error));
}

static bool set_list(char **list, struct text value)
{
    free(*list);
    *list = text_dup(value);
    return true;
}

static bool read_step_word(struct step *step, struct text word, struct error *error)
{
    struct text key, value;

    if (text_equal(word, TEXT("optional")))
        return step->optional = true;
    if (text_equal(word, TEXT("anywhere")))
        return step->anywhere = true;
    if (text_equal(word, TEXT("unwinds")))
        return step->unwinds = true;
    if (text_equal(word, TEXT("incidental")))
        return step->incidental = true;
    if (!split_assignment(word, &key, &value, error))
        return false;
    if (text_equal(key, TEXT("during")))
        return set_list(&step->during, value);
    if (text_equal(key, TEXT("unless")))
        return set_list(&step->unless, value);
    if (text_equal(key, TEXT("finishes")))
        return set_list(&step->finishes, value);
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (text_equal(key, text_of(setting_words[i])))
            return set_template(&step->settings[i], value, error);
    return add_assignment(&step->assignments, key, value, error);
}

static bool check_events(const char *events, struct error *error)
{
    struct text pattern = {0};

    for (const char *rest = events; list_take(&rest, &pattern);) {
        size_t system = strcspn(pattern.data, ":*?[,");
        if (system == 0 || system + 1 >= pattern.length || pattern.data[system] != ':' ||
            strcspn(pattern.data, "?[\\") < pattern.length ||
            memchr(pattern.data, '*', pattern.length) != memrchr(pattern.data, '*', pattern.length))
            return error_set(error,
                             "expected SYSTEM:EVENT, with at most one * in EVENT, not '%.*s'",
                             TEXT_ARGS(pattern));
    }
    return pattern.length > 0 || error_set(error, "expected SYSTEM:EVENT");
}

static bool read_step(struct step *step, const char *rest, struct error *error)
{
    struct text word;

    take_word(&rest, &word);
    step->events = text_dup(word);
    if (!check_events(step->events, error))
        return false;
    while (take_word(&rest, &word)) {
        if (text_equal(word, TEXT("if")))
            return (step->condition = filter_compile(rest + strspn(rest, BLANKS), error)) ||
                   error_set(error, "after 'if', %s", error->message);
        if (!read_step_word(step, word, error))
            return false;
    }
    return true;
}

static bool read_fields(struct pairing_rule *rule, const char *rest, struct error *error)
{
    rule->copies_fields = false;
    for (struct text word, key, value; take_word(&rest, &word);) {
        if (text_equal(word, TEXT("*")))
            rule->copies_fields = true;
        else if (!split_assignment(word, &key, &value, error) ||
                 !add_assignment(&rule->assignments, key, value, error))
            return false;
    }
    return true;
}

static bool read_entry(struct pairing_rule *rule, const struct config_entry *entry,
                       struct error *error)
{
    static const char *const actions[] = {"start", "end", "note"};

    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (strcmp(entry->key, actions[i]) == 0) {
            struct step *step = &rule->steps[rule->step_count++];
            *step = (struct step){.action = i};
            return read_step(step, entry->value, error);
        }
    }
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (strcmp(entry->key, setting_words[i]) == 0)
            return set_template(&rule->settings[i], text_of(entry->value), error);
    return strcmp(entry->key, "fields") != 0 || read_fields(rule, entry->value, error);
}

static bool check_section(const struct config_section *section, struct error *error)
{
    static const char *const keys[] = {"start+",  "end+",    "note+",   "key",    "name",
                                       "lane",    "tid",     "status",  "parent", "fields",
                                       "overlap", "threads", "lasting", NULL};
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";

    if (!*section->name || section->name[strspn(section->name, allowed)])
        return config_section_error(section, error,
                                    "[pair NAME] needs a name of letters, digits, _, . and -");
    if (!config_check_keys(section, keys, error))
        return false;
    return (config_find(section, "start") && config_find(section, "end")) ||
           config_section_error(section, error, "[pair %s] needs a start and an end",
                                section->name);
}

static bool read_rule(struct pairing_rule *rule, const struct config_section *section,
                      struct error *error)
{
    static const char *const overlaps[] = {"replace", "follow", "nest", "queue", "stack", NULL};
    char *name = must_format("pair:%s", section->name);
    int overlap = OVERLAP_REPLACE;

    *rule = (struct pairing_rule){
        .name = must_strdup(section->name),
        .steps = must_calloc(section->entry_count + 1, sizeof *rule->steps),
        .settings[SETTING_KEY] = template_parse(TEXT("{tid}"), error),
        .settings[SETTING_TID] = template_parse(TEXT("{tid}"), error),
        .settings[SETTING_NAME] = template_parse(text_of(name), error),
        .settings[SETTING_LANE] = template_parse(text_of(section->name), error),
        .copies_fields = true,
        .threads = true,
    };
    free(name);
    if (!check_section(section, error) ||
        !config_get_choice(config_find(section, "overlap"), overlaps, &overlap, error) ||
        !config_get_bool(config_find(section, "threads"), &rule->threads, error) ||
        !config_get_bool(config_find(section, "lasting"), &rule->lasting, error))
        return false;
    rule->overlap = overlap;
    for (size_t i = 0; i < section->entry_count; i++) {
        const struct config_entry *entry = &section->entries[i];
        if (!read_entry(rule, entry, error))
            return config_entry_error(entry, error, "%s: %s", entry->key, error->message);
    }
    return true;
}

static void free_parts(struct template **settings, struct assignment *assignments)
{
    for (size_t i = 0; i < SETTING_COUNT; i++)
        template_free(settings[i]);
    for (struct assignment *next; assignments; assignments = next) {
        next = assignments->next;
        free(assignments->key);
        template_free(assignments->value);
        free(assignments);
    }
}

static void free_rule(struct pairing_rule *rule)
{
    for (struct step *step = rule->steps; step < rule->steps + rule->step_count; step++) {
        free(step->events);
        free(step->during);
        free(step->unless);
        free(step->finishes);
        filter_free(step->condition);
        free_parts(step->settings, step->assignments);
    }
    free_parts(rule->settings, rule->assignments);
    free(rule->steps);
    free(rule->name);
}

/* A rule replaces an earlier one of the same name. */
static bool read_rules(struct pairing_rules *rules, const struct config *config,
                       struct error *error)
{
    for (size_t i = 0; i < config->section_count; i++) {
        const struct config_section *section = &config->sections[i];
        size_t at = 0;
        if (strcmp(section->kind, "pair") != 0)
            continue;
        while (at < rules->count && strcmp(rules->all[at].name, section->name) != 0)
            at++;
        if (at == PAIRING_RULES_MAX)
            return config_section_error(section, error, "there may be %d rules, with the built-in",
                                        PAIRING_RULES_MAX);
        if (at < rules->count)
            free_rule(&rules->all[at]);
        else
            rules->count++;
        if (!read_rule(&rules->all[at], section, error))
            return false;
    }
    return true;
}

struct pairing_rules *pairing_rules_read(const struct config *config, struct error *error)
{
    struct pairing_rules *rules = must_calloc(1, sizeof *rules);
    struct config *own = config_parse("pairing.conf", text_of(built_in), error);
    bool valid = own && read_rules(rules, own, error);

    for (size_t i = 0; i < rules->count; i++)
        rules->all[i].is_built_in = true;
    valid = valid && (!config || read_rules(rules, config, error));
    if (own)
        config_free(own);
    if (valid)
        return rules;
    pairing_rules_free(rules);
    return NULL;
}

void pairing_rules_free(struct pairing_rules *rules)
{
    for (size_t i = 0; rules && i < rules->count; i++)
        free_rule(&rules->all[i]);
    free(rules);
}

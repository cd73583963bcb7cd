#include "pmda/source/kernel/settings.h"

#include "metrics/tracepoint/tracepoint.h"

#include <stdlib.h>

#define BLANKS " \t\r\n"
#define BUFFER_MIN (16 * KIBIBYTE)
#define BUFFER_MAX (1024 * MEBIBYTE)

void requests_remove(struct trace_requests *requests, size_t index)
{
    free(requests->all[index].pattern);
    memmove(requests->all + index, requests->all + index + 1,
            (--requests->count - index) * sizeof *requests->all);
}

void requests_add(struct trace_requests *requests, enum control_action action, struct text pattern)
{
    for (size_t i = requests->count; i-- > 0;)
        if (text_equal(text_of(requests->all[i].pattern), pattern))
            requests_remove(requests, i);
    requests->all = must_realloc(requests->all, requests->count + 1, sizeof *requests->all);
    requests->all[requests->count++] = (struct trace_request){action, text_dup(pattern)};
}

void requests_add_pid(struct trace_requests *requests, int32_t pid)
{
    for (size_t i = 0; i < requests->pid_count; i++)
        if (requests->pids[i] == pid)
            return;
    requests->pids = must_realloc(requests->pids, requests->pid_count + 1, sizeof *requests->pids);
    requests->pids[requests->pid_count++] = pid;
}

void requests_add_all(struct trace_requests *requests, const struct trace_requests *more)
{
    for (size_t i = 0; i < more->count; i++)
        requests_add(requests, more->all[i].action, text_of(more->all[i].pattern));
    for (size_t i = 0; i < more->pid_count; i++)
        requests_add_pid(requests, more->pids[i]);
}

void requests_clear(struct trace_requests *requests)
{
    for (size_t i = 0; i < requests->count; i++)
        free(requests->all[i].pattern);
    free(requests->all);
    free(requests->pids);
    *requests = (struct trace_requests){0};
}

/* Words are separated by blanks and commas, except within brackets. */
static bool take_pattern(const char **rest, struct text *word)
{
    int depth = 0;

    *rest += strspn(*rest, BLANKS ",");
    word->data = *rest;
    for (; **rest && (depth > 0 || !strchr(BLANKS ",", **rest)); ++*rest)
        depth += (**rest == '(') - (**rest == ')');
    word->length = (size_t)(*rest - word->data);
    return word->length > 0;
}

static void read_patterns(struct trace_requests *requests, enum control_action action,
                          const char *rest)
{
    for (struct text word; take_pattern(&rest, &word);) {
        if (word.data[0] == '!')
            requests_add(requests, CONTROL_DISABLE, text_after(word, 1));
        else
            requests_add(requests, action, word);
    }
}

static bool read_pids(struct trace_requests *requests, const struct config_entry *entry,
                      struct error *error)
{
    const char *rest = entry->value;

    for (struct text word; take_pattern(&rest, &word);) {
        char *end;
        long pid = strtol(word.data, &end, 10);
        if (end != rest || pid <= 0 || pid > INT32_MAX)
            return config_entry_error(entry, error, "pids: '%.*s' is no process id",
                                      TEXT_ARGS(word));
        requests_add_pid(requests, (int32_t)pid);
    }
    /* Taken as it stands, it would have every process traced. */
    return requests->pid_count || config_entry_error(entry, error, "pids: expected a process id");
}

static bool read_entry(struct kernel_settings *settings, const struct config_entry *entry,
                       struct error *error)
{
    bool is_single = strcmp(entry->key, "event") == 0;

    if (is_single && probe_has_prefix(entry->value))
        requests_add(&settings->requests, CONTROL_ENABLE, text_of(entry->value));
    else if (is_single || strcmp(entry->key, "events") == 0)
        read_patterns(&settings->requests, CONTROL_ENABLE, entry->value);
    else if (strcmp(entry->key, "count") == 0)
        read_patterns(&settings->requests, CONTROL_COUNT, entry->value);
    else if (strcmp(entry->key, "pids") == 0)
        return read_pids(&settings->requests, entry, error);
    else if (strcmp(entry->key, "directory") == 0)
        return *(settings->directory = must_strdup(entry->value)) == '/' ||
               config_entry_error(entry, error, "directory: expected an absolute path");
    else if (strcmp(entry->key, "filter") == 0)
        return (settings->filter = filter_compile(entry->value, error)) ||
               config_entry_error(entry, error, "filter: %s", error->message);
    return true;
}

static bool read_options(struct kernel_settings *settings, const struct config_section *section,
                         struct error *error)
{
    static const char *const choices[] = {"safe", "always", "never", NULL};
    const struct config_entry *buffer = config_find(section, "buffer");
    bool pointers = false, data = false;
    int returns = RETURNS_SAFE;

    if (!config_get_size(buffer, &settings->buffer, error) ||
        !config_get_bool(config_find(section, "pairing"), &settings->pairing, error) ||
        !config_get_bool(config_find(section, "pointers"), &pointers, error) ||
        !config_get_bool(config_find(section, "data"), &data, error) ||
        !config_get_choice(config_find(section, "returns"), choices, &returns, error))
        return false;
    settings->show = (pointers ? SHOW_POINTERS : 0) | (data ? SHOW_BUFFERS : 0);
    settings->returns = returns;
    return !buffer || (settings->buffer >= BUFFER_MIN && settings->buffer <= BUFFER_MAX) ||
           config_entry_error(buffer, error, "buffer: expected 16K to 1G");
}

static bool read_section(struct kernel_settings *settings, const struct config_section *section,
                         struct error *error)
{
    static const char *const keys[] = {"events+",   "event+",  "count+",   "pids+", "filter",
                                       "buffer",    "pairing", "pointers", "data",  "returns",
                                       "directory", "readers", NULL};

    if (*section->name)
        return config_section_error(section, error, "[kernel] takes no name");
    if (!config_check_keys(section, keys, error) || !read_options(settings, section, error))
        return false;
    for (size_t i = 0; i < section->entry_count; i++)
        if (!read_entry(settings, &section->entries[i], error))
            return false;
    return true;
}

static void add_text(struct buffer *text, const struct config_section *section)
{
    buffer_format(text, "[%s %s]\n", section->kind, section->name);
    for (size_t i = 0; i < section->entry_count; i++)
        if (strcmp(section->entries[i].key, "readers") != 0)
            config_add_entry(text, section->entries[i].key, section->entries[i].value);
}

struct kernel_settings *kernel_settings_read(const struct config *config, struct error *error)
{
    struct kernel_settings *settings = must_calloc(1, sizeof *settings);

    settings->holders = 1;
    settings->pairing = true;
    bool valid = (settings->rules = pairing_rules_read(config, error));
    for (size_t i = 0; valid && i < config->section_count; i++) {
        const struct config_section *section = &config->sections[i];
        bool is_kernel = strcmp(section->kind, "kernel") == 0;
        if (is_kernel || strcmp(section->kind, "pair") == 0)
            add_text(&settings->text, section);
        valid = !is_kernel || read_section(settings, section, error);
    }
    if (valid)
        return settings;
    kernel_settings_release(settings);
    return NULL;
}

struct kernel_settings *kernel_settings_hold(const struct kernel_settings *settings)
{
    struct kernel_settings *held = (struct kernel_settings *)settings;

    held->holders++;
    return held;
}

void kernel_settings_release(struct kernel_settings *settings)
{
    if (--settings->holders > 0)
        return;
    requests_clear(&settings->requests);
    filter_free(settings->filter);
    pairing_rules_free(settings->rules);
    free(settings->directory);
    buffer_free(&settings->text);
    free(settings);
}

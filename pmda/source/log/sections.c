#include "pmda/source/log/sections.h"

#include "metrics/util/array.h"
#include "pmda/clock/clock.h"

struct all_settings {
    const struct log_kind *kind;
    ARRAY_OF(struct log_settings *) sections;
};

void *log_sections_read_settings(const struct log_kind *kind, const struct config *config,
                                 struct error *error)
{
    struct all_settings *all = must_calloc(1, sizeof *all);
    all->kind = kind;
    for (size_t i = 0; i < config->section_count; i++) {
        if (strcmp(config->sections[i].kind, kind->section) != 0)
            continue;
        void *settings = must_calloc(1, kind->settings_size);
        *ARRAY_PUSH(all->sections) = settings;
        if (!kind->read_settings(settings, config, &config->sections[i], error)) {
            log_sections_free_settings(all);
            return NULL;
        }
    }
    return all;
}

void log_sections_free_settings(void *settings)
{
    struct all_settings *all = settings;
    for (size_t i = 0; i < all->sections.count; i++) {
        all->kind->clear_settings(all->sections.items[i]);
        log_settings_clear(all->sections.items[i]);
        free(all->sections.items[i]);
    }
    free(all->sections.items);
    free(all);
}

static struct log_output *take_reader(struct log_sections *sections, uint64_t key)
{
    for (size_t i = 0; i < sections->count; i++) {
        struct log_output *reader = sections->readers[i];
        if (reader->settings->key == key) {
            sections->readers[i] = sections->readers[--sections->count];
            return reader;
        }
    }
    return NULL;
}

static bool is_owned(const struct log_sections *sections, uint64_t key)
{
    for (size_t i = 0; i < sections->count; i++)
        if (sections->readers[i]->settings->key == key ||
            (sections->kind->owns && sections->kind->owns(sections->readers[i], key)))
            return true;
    return false;
}

void log_sections_configure(struct log_sections *sections, void *source, const void *settings)
{
    const struct all_settings *all = settings;
    size_t bookmark_count;
    struct bookmark *bookmarks = sink_bookmarks(sections->sink, &bookmark_count);
    struct log_output **readers = must_calloc(all->sections.count + 1, sizeof *readers);
    for (size_t i = 0; i < all->sections.count; i++) {
        const struct log_settings *section = all->sections.items[i];
        readers[i] = take_reader(sections, section->key);
        if (readers[i])
            sections->kind->reconfigure(readers[i], section);
        else
            readers[i] = sections->kind->open(source, section, bookmarks, bookmark_count);
    }
    log_sections_close(sections);
    sections->readers = readers;
    sections->count = all->sections.count;
    sections->next_sweep = 0;

    for (size_t i = 0; i < bookmark_count; i++)
        if (!is_owned(sections, bookmarks[i].key))
            log_store_bookmark(sections->sink, &(struct bookmark){.key = bookmarks[i].key});
    free(bookmarks);
}

void log_sections_close(struct log_sections *sections)
{
    for (size_t i = 0; i < sections->count; i++)
        sections->kind->close(sections->readers[i]);
    free(sections->readers);
}

bool log_sections_tick(struct log_sections *sections)
{
    if (clock_raw_now() < sections->next_sweep)
        return false;
    sections->next_sweep = clock_raw_now() + SECOND;
    log_outputs_sweep(sections->sink, sections->readers, sections->count);
    return true;
}

#include "client/dashboard/files/refolder.h"

#include "client/dashboard/model/query.h"
#include "client/feed/fold/folder.h"

#define HELD_BYTES_MAX (256 * KIBIBYTE)

struct refolder {
    ARRAY_OF(struct folder *) folders; /* by host */
    struct attribute attributes[2 * GROUP_FIELDS_MAX];
    size_t attribute_count;
    char *fields[2];    /* which they point into */
    struct table kinds; /* the values that are kept apart: no more than can have lanes */
    struct buffer values, scratch;
};

static const char *group_of(const struct fold_rules *rules)
{
    return rules->group && strcmp(rules->group, GROUP_BY_FLOW) != 0 ? rules->group : "";
}

uint64_t fold_rules_hash(const struct fold_rules *rules)
{
    const struct table *hidden = rules->filter.hidden_names;
    const char *texts[] = {rules->filter_text, group_of(rules), rules->colour};
    uint64_t hash = 0;

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i] && *texts[i])
            hash += text_hash(text_of(texts[i])) * (2 * i + 3);
    for (uint32_t id = 0; hidden && id < table_limit(hidden); id++)
        if (hidden->entries.items[id])
            hash += text_hash(table_key(hidden, id));
    return hash;
}

struct refolder *refolder_new(const struct model *model, const struct fold_rules *rules,
                              int64_t resolution)
{
    struct refolder *refolder = must_calloc(1, sizeof *refolder);

    for (size_t i = 0; i < model->host_count; i++)
        *ARRAY_PUSH(refolder->folders) = folder_new(fold_shift_for(resolution), 0);
    for (size_t i = 0; i < COUNT_OF(refolder->fields); i++) {
        refolder->fields[i] = must_strdup(i ? rules->colour ?: "" : group_of(rules));
        refolder->attribute_count +=
            attributes_named(refolder->fields[i], refolder->attributes + refolder->attribute_count);
    }
    return refolder;
}

void refolder_free(struct refolder *refolder)
{
    if (!refolder)
        return;
    for (size_t i = 0; i < refolder->folders.count; i++)
        folder_free(refolder->folders.items[i]);
    free(refolder->folders.items);
    free(refolder->fields[0]);
    free(refolder->fields[1]);
    table_clear(&refolder->kinds);
    buffer_free(&refolder->values);
    buffer_free(&refolder->scratch);
    free(refolder);
}

static void flush_host(struct refolder *refolder, struct model *model, size_t host)
{
    struct folder *folder = refolder->folders.items[host];

    for (size_t i = 0; i < folder_count(folder); i++) {
        struct fold fold = folder_get(folder, i);
        model_take(model, &(struct feed_item){FEED_FOLD, host, .fold = &fold});
    }
    folder_clear(folder, folder_shift(folder));
}

void refolder_flush(struct refolder *refolder, struct model *model)
{
    for (size_t i = 0; i < refolder->folders.count; i++)
        flush_host(refolder, model, i);
}

static uint64_t kind_of(struct refolder *refolder, const struct event *event, struct text host)
{
    struct buffer *values = &refolder->values;
    struct field field;

    values->length = 0;
    for (size_t i = 0; i < refolder->attribute_count; i++) {
        if (attribute_read(refolder->attributes[i], event, host, &field, &refolder->scratch))
            buffer_add_value(values, &field);
        buffer_add_char(values, '\0');
    }

    uint64_t hash = text_hash(buffer_text(values));
    return refolder->kinds.count < LANES_MAX ? table_add(&refolder->kinds, KEY_OF(hash), NULL)
                                             : table_find(&refolder->kinds, KEY_OF(hash));
}

void refolder_add(struct refolder *refolder, const struct fold_rules *rules, struct model *model,
                  size_t host, const struct event *event)
{
    struct text host_name = text_of(model->hosts[host].feed->name);
    struct folder *folder = refolder->folders.items[host];

    if (!event_filter_passes(&rules->filter, event, host_name))
        return;
    folder_add_event(folder, event,
                     refolder->attribute_count ? kind_of(refolder, event, host_name) : 0);
    if (folder_bytes(folder) > HELD_BYTES_MAX)
        flush_host(refolder, model, host);
}

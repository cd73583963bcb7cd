#include "client/export/export.h"

#include <ctype.h>

enum {
    FILE_NAME_MAX = 64
};

char *export_file_name(struct table *taken, const char *host)
{
    char *name = text_dup(text_cut(text_of(*host ? host : "host"), FILE_NAME_MAX));
    bool is_new;

    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '-' && (*c != '.' || c == name))
            *c = '_';
    char *unique = must_strdup(name);
    for (int copy = 2; table_add(taken, text_of(unique), &is_new), !is_new; copy++) {
        free(unique);
        unique = must_format("%s-%d", name, copy);
    }
    free(name);
    return unique;
}

bool export_next_attribute(struct export_attributes *rest, struct field *value)
{
    static const enum attribute_id ids[] = {
        ATTRIBUTE_SOURCE, ATTRIBUTE_LOST_CAUSE, ATTRIBUTE_LOST_COUNT, ATTRIBUTE_STATE,
        ATTRIBUTE_ID,     ATTRIBUTE_PARENT,     ATTRIBUTE_TRACE,      ATTRIBUTE_PID,
        ATTRIBUTE_TID,    ATTRIBUTE_UID,        ATTRIBUTE_STATUS,     ATTRIBUTE_BOUND,
        ATTRIBUTE_NAME,
    };
    const unsigned span_ids = 1 << ATTRIBUTE_ID | 1 << ATTRIBUTE_PARENT | 1 << ATTRIBUTE_TRACE;
    const unsigned of_loss =
        1 << ATTRIBUTE_LOST_CAUSE | 1 << ATTRIBUTE_LOST_COUNT | 1 << ATTRIBUTE_NAME;
    unsigned skipped =
        (rest->skips_ids ? span_ids : 0) | (rest->event->head.type == EVENT_LOSS ? 0 : of_loss);

    while (rest->next < COUNT_OF(ids)) {
        rest->id = ids[rest->next++];
        if (!(skipped & 1 << rest->id) &&
            attribute_read((struct attribute){.id = rest->id}, rest->event, TEXT(""), value,
                           rest->scratch))
            return true;
    }
    return false;
}

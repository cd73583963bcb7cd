#include "client/export/export.h"

bool export_next_attribute(struct export_attributes *rest, struct field *value)
{
    static const enum attribute_id ids[] = {
        ATTRIBUTE_SOURCE, ATTRIBUTE_LOST_CAUSE, ATTRIBUTE_LOST_COUNT, ATTRIBUTE_STATE,
        ATTRIBUTE_ID,     ATTRIBUTE_PARENT,     ATTRIBUTE_TRACE,      ATTRIBUTE_PID,
        ATTRIBUTE_TID,    ATTRIBUTE_UID,        ATTRIBUTE_STATUS,     ATTRIBUTE_BOUND,
        ATTRIBUTE_NAME,
    };

    while (rest->next < COUNT_OF(ids)) {
        rest->id = ids[rest->next++];
        if ((rest->id != ATTRIBUTE_NAME || rest->event->head.type == EVENT_LOSS) &&
            attribute_read((struct attribute){.id = rest->id}, rest->event, TEXT(""), value,
                           rest->scratch))
            return true;
    }
    return false;
}

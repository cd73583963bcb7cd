/* For targets whose parser makes fields. */
#pragma once

#include "metrics/event/json.h"

#include <stdlib.h>

/* Aborts unless the fields come back from JSON as they were. So no key may come twice. */
static inline void check_round_trip(struct text fields)
{
    struct buffer json = {0}, again = {0};

    json_add_fields(&json, fields);
    if (!json_to_fields(buffer_text(&json), &again) || !text_equal(fields, buffer_text(&again)))
        abort();
    buffer_free(&json);
    buffer_free(&again);
}

/* Colours by the values of a field. */
#pragma once

#include "client/dashboard/model/grouping.h"

/* All zeros is by name, as usual. */
struct palette {
    char *field; /* or NULL */
    struct attribute attribute;
    struct table colours; /* of the values that have been shown */
    unsigned taken;       /* a bit for each colour */
    struct buffer value, scratch;
};

/* "" goes back to names. */
void palette_set(struct palette *palette, const char *field);

/* The event's value, or NO_VALUE. It lasts until the next call. */
struct text palette_value(struct palette *palette, const struct store *store, record_ref ref);
/* No two values share a colour while one is free. */
unsigned palette_style(struct palette *palette, struct text value);

/* A name has the same colour in every run. */
unsigned name_style(struct text name);

/* How a metric's values are shown: see struct series. */
#pragma once

#include "client/feed/types/item.h"

enum {
    UNITS_TEXT_SIZE = 64
};

struct plain_units {
    pmUnits units;
    char text[UNITS_TEXT_SIZE];
    double scale; /* from the metric's own units */
    bool is_rate, is_utilisation;
};

struct plain_units plain_units_of(const pmDesc *desc);

static inline bool type_is_number(int type)
{
    return type >= PM_TYPE_32 && type <= PM_TYPE_DOUBLE;
}

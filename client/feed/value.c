#include "client/feed/value.h"

#include <math.h>

struct short_text format_value(const struct series *series, double value)
{
    const pmUnits *of = &series->units;
    const char *per = of->dimTime == -1 ? "/s" : "";

    if (series->is_utilisation && fabs(value) < 1e6)
        return format_short("%.*f%%", value > 0 && value < 0.0095, value * 100);
    if (of->dimSpace == 1)
        return format_scaled(value, 1024, of->dimTime == -1 ? "B/s" : "B");
    if (of->dimTime == 1 && of->dimSpace == 0 && fabs(value) < 1e9)
        return format_duration((int64_t)(value * SECOND));
    return format_scaled(value, 1000, per);
}

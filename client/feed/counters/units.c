#include "client/feed/counters/units.h"

#include <math.h>
#include <stdio.h>

static double seconds_in(unsigned scale)
{
    static const double seconds[] = {
        [PM_TIME_NSEC] = 1e-9, [PM_TIME_USEC] = 1e-6, [PM_TIME_MSEC] = 1e-3,
        [PM_TIME_SEC] = 1,     [PM_TIME_MIN] = 60,    [PM_TIME_HOUR] = 3600,
    };

    return scale < COUNT_OF(seconds) ? seconds[scale] : 1;
}

static void describe(struct plain_units *plain)
{
    const char *const names[] = {"byte", "count", "s"};
    const int powers[] = {plain->units.dimSpace, plain->units.dimCount, plain->units.dimTime};
    struct buffer text = {0};

    for (int sign = 1; sign >= -1; sign -= 2) {
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            if (powers[i] * sign <= 0)
                continue;
            buffer_format(&text, "%s%s", sign < 0 ? "/" : text.length ? " " : "", names[i]);
            if (powers[i] * sign > 1)
                buffer_format(&text, "^%d", powers[i] * sign);
        }
    }
    snprintf(plain->text, sizeof plain->text, "%s", buffer_string(&text));
    buffer_free(&text);
}

struct plain_units plain_units_of(const pmDesc *desc)
{
    pmUnits own = desc->units;
    struct plain_units plain = {
        .is_rate = desc->sem == PM_SEM_COUNTER && type_is_number(desc->type),
        .scale = pow(1024, own.scaleSpace * own.dimSpace) * pow(10, own.scaleCount * own.dimCount) *
                 pow(seconds_in(own.scaleTime), own.dimTime),
    };
    int time = own.dimTime - plain.is_rate;

    plain.is_utilisation = plain.is_rate && time == 0 && !own.dimSpace && !own.dimCount;
    plain.units = (pmUnits){.dimSpace = own.dimSpace,
                            .dimCount = own.dimCount,
                            .dimTime = time,
                            .scaleTime = time ? PM_TIME_SEC : 0};
    describe(&plain);
    return plain;
}

/* A time zone, as a file of the database and as a rule: any that is accepted gives offsets. */
#include "metrics/log/zone.h"
#include "qa/fuzz/fuzz.h"

#include <stdlib.h>

static void use(struct zone *zone)
{
    for (int64_t seconds = -86400; zone && seconds < INT64_C(9300000000); seconds += 123456789)
        zone_offset_at(zone, seconds);
    zone_free(zone);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text bytes = {(const char *)data, size};
    char *rule = text_dup(bytes);
    use(zone_from_file(bytes));
    use(zone_from_rule(rule));
    free(rule);
    return 0;
}

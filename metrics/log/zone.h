/*
 * Time zones. The C library knows one zone for a whole process, and each log may have its own.
 * A zone does not change once made, so any thread may use it.
 */
#pragma once

#include "metrics/util/text.h"

struct zone;

/* From a file of the time zone database (RFC 8536). NULL if it is not one. */
struct zone *zone_from_file(struct text contents);

/* From UTC, an offset such as +02:00, or a rule as in TZ: CET-1CEST,M3.5.0,M10.5.0/3. Or NULL. */
struct zone *zone_from_rule(const char *rule);

void zone_free(struct zone *zone);

/* Adds the file of the time zone database that has this name, such as Europe/Paris. */
typedef bool zone_loader(const char *name, struct buffer *contents);

/* NULL if the database has no such zone. */
struct zone *zone_from_name(const char *name, zone_loader *load);

/* Whether the process's zone goes by `abbreviation` at a time since 1970. */
bool zone_is_called(struct text abbreviation, int64_t seconds);

/* Seconds east of Greenwich at a time since 1970. A NULL zone is that of the process. */
int32_t zone_offset_at(const struct zone *zone, int64_t seconds);

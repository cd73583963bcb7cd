/* How grave a logged message is, however its logger spells that. */
#pragma once

#include "metrics/event/fields.h"

/* In order, so that `level >= LEVEL_WARNING` asks for a warning or worse. */
enum level {
    LEVEL_NONE,
    LEVEL_TRACE,
    LEVEL_DEBUG,
    LEVEL_INFO,
    LEVEL_NOTICE,
    LEVEL_WARNING,
    LEVEL_ERROR,
    LEVEL_CRITICAL,
    LEVEL_ALERT,
    LEVEL_EMERGENCY,
    LEVEL_FATAL,
    LEVEL_COUNT
};

#define LEVEL_KEY TEXT("level")

/* Empty for LEVEL_NONE. */
struct text level_name(enum level level);

/* Of a word such as WARN, Information, E or DEBUG2, in any letter case. */
enum level level_of_word(struct text word);

/* Of such a word, or of a number as pino and Bunyan write them: 30 is info, and 50 error. */
enum level level_of_value(const struct field *value);

/* Of the field `level` among an event's packed fields. */
enum level level_of_fields(struct text fields);

/* Of syslog's priority, whose lowest three bits are the severity. */
static inline enum level level_of_priority(unsigned priority)
{
    return LEVEL_EMERGENCY - priority % 8;
}

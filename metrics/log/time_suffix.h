/* What may follow a time of day: AM or PM, a zone and a year. */
#pragma once

#include "metrics/log/time_parts.h"

struct scan;

bool time_take_half_day(struct scan *scan);
bool time_take_zone(struct scan *scan);
bool time_take_any_zone(struct scan *scan);
void time_take_suffixes(struct scan *scan);

/* Whether `time` might go on in `text`, which follows it, with AM, PM, a zone or a year. */
bool written_time_may_go_on(const struct written_time *time, struct text text,
                            const struct table *words);

/* Adds to a table of struct time_word, from CST=-06:00/+08:00. False if it is not like that. */
bool time_words_add_zone(struct table *words, struct text definition);

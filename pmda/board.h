/*
 * The board: sources post the current values of their metrics here, and fetches read them, so
 * that neither waits for the other. Any thread may post, inside a batch or not.
 *
 * `instance` is NULL for a metric without instances. An instance exists from its first value
 * until board_remove(). Its name is one word, and its number follows from the name.
 */
#pragma once

#include "metrics/catalog.h"

/* For every integer type. */
void board_post_int(enum metric_id metric, const char *instance, int64_t value);
void board_post_double(enum metric_id metric, const char *instance, double value);
void board_post_string(enum metric_id metric, const char *instance, const char *value);

/* Leaves the metric without a value. */
void board_withdraw(enum metric_id metric, const char *instance);

/* Removes an instance, and its values of every metric. */
void board_remove(enum indom_id indom, const char *instance);

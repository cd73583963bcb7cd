/* One entry of feed_options.metrics: NAME, NAME[INSTANCE,...] or NAME=EXPRESSION. */
#pragma once

#include "metrics/util/text.h"

/* The other functions take only what has passed this. */
bool metric_request_check(const char *request, struct error *error);

struct text metric_request_name(const char *request);
/* NULL unless it defines a derived metric. */
const char *metric_request_expression(const char *request);

bool metric_request_lists_instances(const char *request);
/* As everywhere in PCP, an instance's first word will do. */
bool metric_request_wants(const char *request, const char *name);

/*
 * The values of weave.chart: events as pmchart draws them. Its rows are instances, which it lists
 * only once, and a row has one open span at a time. So spans are dealt out to a fixed set of lanes.
 * A chart belongs to one thread.
 */
#pragma once

#include "metrics/batch/header.h"
#include "metrics/util/format.h"

enum {
    CHART_SPAN_LANES = 18,
    CHART_POINTS = CHART_SPAN_LANES,
    CHART_LOSSES, /* with a count of what had no room in the other lanes */
    CHART_LANES
};

struct chart;

struct chart *chart_new(int domain);
void chart_free(struct chart *chart);

/* A lane's number is that of its instance. */
struct short_text chart_lane_name(int lane);

/* Give events in order of their start, parents first, and before them the ends of running spans. */
void chart_add(struct chart *chart, const struct event *event);

/* What the lane has been given since the last call, for the caller to free. A span that is known to
 * last beyond `until` is in the next value too. */
pmValueBlock *chart_take(struct chart *chart, int number, int64_t until);

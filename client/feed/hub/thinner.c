#include "client/feed/hub/thinner.h"

struct thinned_series {
    struct sample lowest, highest; /* without a series if none is held */
    int64_t given;                 /* the time of the last that was */
};

static void give(struct thinned_series *series, struct sample sample, struct item_chunk *chunk)
{
    if (sample.interval > 0)
        sample.interval = max_i64(sample.interval, wrapping_sub(sample.time, series->given));
    series->given = sample.time;
    chunk_add_sample(chunk, &sample);
}

static void give_held(struct thinned_series *series, struct item_chunk *chunk)
{
    bool falls = series->highest.time < series->lowest.time;

    if (series->lowest.series)
        give(series, falls ? series->highest : series->lowest, chunk);
    if (series->lowest.series && series->highest.time != series->lowest.time)
        give(series, falls ? series->lowest : series->highest, chunk);
    series->lowest.series = NULL;
}

void thinner_add(sample_thinner *thinner, unsigned shift, const struct sample *sample,
                 struct item_chunk *chunk)
{
    while (thinner->count <= sample->series->id)
        *ARRAY_PUSH(*thinner) = (struct thinned_series){.given = TIME_MIN};
    struct thinned_series *series = &thinner->items[sample->series->id];
    int64_t before = wrapping_sub(sample->time, sample->interval);
    bool is_held = series->lowest.series;
    /* A rate's first sample after a gap has an interval, which reaches back to none. */
    bool follows_gap =
        sample->interval == 0 || series->given == TIME_MIN ||
        before >> shift > ((is_held ? series->lowest.time : series->given) >> shift) + 1;

    if (follows_gap || sample->time >> shift != series->lowest.time >> shift)
        give_held(series, chunk);
    if (follows_gap || sample->exact.type == FIELD_STRING) {
        series->given = before;
        give(series, *sample, chunk);
    } else if (!series->lowest.series) {
        series->lowest = series->highest = *sample;
    } else if (sample->value < series->lowest.value) {
        series->lowest = *sample;
    } else if (sample->value >= series->highest.value) {
        series->highest = *sample;
    }
}

void thinner_finish(sample_thinner *thinner, struct item_chunk *chunk)
{
    for (size_t i = 0; chunk && i < thinner->count; i++)
        give_held(&thinner->items[i], chunk);
    free(thinner->items);
    *thinner = (sample_thinner){0};
}

/* Spans stacked as a stream, as for the tracks of a Chrome export. */
#include "client/analysis/stacking.h"
#include "qa/unit/unit.h"

static size_t place(struct span_stacks *tracks, int64_t start, int64_t end)
{
    return span_stacks_place(tracks, (struct time_range){start, end});
}

START_TEST(only_what_overlaps_without_nesting_needs_another_track)
{
    struct span_stacks tracks = {0};

    ck_assert_uint_eq(place(&tracks, 10, 12), 0);
    ck_assert_uint_eq(place(&tracks, 10, 30), 0); /* the parent, after its child */
    ck_assert_uint_eq(place(&tracks, 12, 30), 0);
    ck_assert_uint_eq(place(&tracks, 20, 50), 1);
    ck_assert_uint_eq(place(&tracks, 30, 60), 0);
    ck_assert_uint_eq(place(&tracks, 5, 11), 2); /* late */
    span_stacks_free(&tracks);
}
END_TEST

START_TEST(no_track_has_spans_that_cross)
{
    enum {
        COUNT = 1500
    };
    static struct {
        int64_t start, end;
        size_t track;
    } spans[COUNT];
    struct span_stacks tracks = {0};
    unsigned seed = 1;
    int64_t now = 0;
    size_t crossings = 0;

    for (size_t i = 0; i < COUNT; i++) {
        now += rand_r(&seed) % 3;
        spans[i].start = rand_r(&seed) % 100 ? now : now - 30;
        spans[i].end = spans[i].start + rand_r(&seed) % 40;
        spans[i].track = place(&tracks, spans[i].start, spans[i].end);
    }
    for (size_t a = 0; a < COUNT; a++)
        for (size_t b = 0; b < COUNT; b++)
            crossings += spans[a].track == spans[b].track && spans[a].start < spans[b].start &&
                         spans[b].start < spans[a].end && spans[a].end < spans[b].end;
    ck_assert_uint_eq(crossings, 0);
    ck_assert_uint_lt(tracks.count, 40);
    span_stacks_free(&tracks);
}
END_TEST

UNIT_SUITE("tracks", only_what_overlaps_without_nesting_needs_another_track,
           no_track_has_spans_that_cross)

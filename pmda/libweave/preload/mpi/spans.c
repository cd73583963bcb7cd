#include "pmda/libweave/preload/mpi/spans.h"

enum {
    POLL_GAP_MAX = 5000, /* ns; a program that takes longer between polls is working */
    POLLING_MIN = 20000,
};

static __thread struct {
    int64_t start, end; /* `start` is 0 unless a run of polls is under way */
} polling;

void polling_end(void)
{
    if (polling.start && polling.end - polling.start >= POLLING_MIN)
        weave_span_at("mpi.poll", polling.start, polling.end, WEAVE_INT("rank", own_rank()));
    polling.start = 0;
}

void poll_begin(void)
{
    int64_t now = weave_now_();

    if (polling.start && now - polling.end <= POLL_GAP_MAX)
        return;
    polling_end();
    polling.start = now;
}

weave_span_t poll_end(bool has_found, int64_t *start)
{
    weave_span_t span = {0};

    *start = polling.start;
    polling.end = weave_now_();
    if (has_found && polling.start && polling.end - polling.start >= POLLING_MIN)
        weave_begin_at("mpi.poll", span, polling.start, WEAVE_INT("rank", own_rank()));
    if (has_found)
        polling.start = 0;
    return span;
}

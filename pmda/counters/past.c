#include "pmda/counters/past.h"

#include "pmda/clock/clock.h"

#include <math.h>
#include <pcp/pmapi.h>
#include <pthread.h>
#include <stdatomic.h>

enum {
    SAMPLES_MAX = 2048,
    RETRY_SECONDS = 60
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct past_sample samples[SAMPLES_MAX];
static size_t count;
static atomic_bool is_sampling;

/* Drops the sample that leaves the shortest gap for its age. Most of these metrics are counters,
 * so the rate over the longer interval is still right. */
static void thin_out(int64_t now)
{
    size_t best = 1;
    double least = INFINITY;

    for (size_t i = 1; i < count - 1; i++) {
        double gap =
            (double)(samples[i + 1].time - samples[i - 1].time) / (double)(now - samples[i].time);
        if (gap < least) {
            least = gap;
            best = i;
        }
    }
    memmove(samples + best, samples + best + 1, (--count - best) * sizeof *samples);
}

void past_add(const struct past_sample *sample)
{
    pthread_mutex_lock(&mutex);
    if (count == SAMPLES_MAX)
        thin_out(sample->time);
    samples[count++] = *sample;
    pthread_mutex_unlock(&mutex);
}

void past_copy(struct buffer *copy)
{
    pthread_mutex_lock(&mutex);
    buffer_add_text(copy, (struct text){(const char *)samples, count * sizeof *samples});
    pthread_mutex_unlock(&mutex);
}

static void sample_until_failure(pmFG group)
{
    static const char *const names[PAST_METRIC_COUNT] = {PAST_METRICS};
    pmAtomValue values[PAST_METRIC_COUNT];
    int codes[PAST_METRIC_COUNT];

    for (size_t i = 0; i < PAST_METRIC_COUNT; i++) {
        codes[i] = PM_ERR_NAME;
        pmExtendFetchGroup_item(group, names[i], NULL, "instant", &values[i], PM_TYPE_U64,
                                &codes[i]);
    }
    for (; is_sampling && pmFetchGroup(group) >= 0; sleep(1)) {
        struct past_sample sample = {.time = clock_raw_now()};
        for (size_t i = 0; i < PAST_METRIC_COUNT; i++)
            sample.values[i] = codes[i] < 0 ? PAST_NO_VALUE : values[i].ull;
        past_add(&sample);
    }
}

static void *sample_for_ever(void *unused)
{
    for (;; sleep(RETRY_SECONDS)) {
        pmFG group;
        if (is_sampling && pmCreateFetchGroup(&group, PM_CONTEXT_HOST, "unix:") >= 0) {
            sample_until_failure(group);
            pmDestroyFetchGroup(group);
        }
    }
    return unused;
}

void past_set_sampling(bool is_wanted)
{
    static bool has_thread;
    pthread_t thread;

    is_sampling = is_wanted;
    if (is_wanted && !has_thread)
        has_thread = pthread_create(&thread, NULL, sample_for_ever, NULL) == 0;
}

#include "client/feed/clock/axis.h"

#include "client/base/pcp.h"

#include <pthread.h>
#include <stdlib.h>

#define GATHERING_TIME SECOND

struct axis_host {
    bool has_reported, is_present;
    uint64_t reference;
};

struct shared_axis {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t gathered_by;
    size_t reports;
    uint64_t reference; /* once chosen, it stays */
    bool has_line;
    struct clock_line line;
    size_t count;
    struct axis_host members[];
};

struct shared_axis *axis_new(size_t host_count)
{
    struct shared_axis *axis = must_calloc(1, sizeof *axis + host_count * sizeof *axis->members);

    pthread_mutex_init(&axis->lock, NULL);
    pthread_cond_init(&axis->changed, NULL);
    axis->gathered_by = clock_read(CLOCK_MONOTONIC) + GATHERING_TIME;
    axis->count = host_count;
    return axis;
}

void axis_free(struct shared_axis *axis)
{
    free(axis);
}

static void note(struct shared_axis *axis, size_t host, bool is_present, uint64_t reference)
{
    if (!axis->members[host].has_reported && ++axis->reports == axis->count)
        pthread_cond_broadcast(&axis->changed);
    axis->members[host] = (struct axis_host){true, is_present, reference};
}

static bool wait_until(struct shared_axis *axis, int64_t time)
{
    struct timespec until = timespec_of(time);

    return pthread_cond_clockwait(&axis->changed, &axis->lock, CLOCK_MONOTONIC, &until) == 0;
}

static enum axis_role role_of(const struct shared_axis *axis, size_t host)
{
    bool is_needed = false;

    if (!axis->reference || axis->members[host].reference != axis->reference)
        return ROLE_PROBED;
    for (size_t i = 0; i < axis->count; i++) {
        const struct axis_host *other = &axis->members[i];
        if (other->is_present && other->reference == axis->reference && i < host)
            return ROLE_ON_AXIS;
        is_needed |= !other->has_reported || other->reference != axis->reference;
    }
    return is_needed ? ROLE_ANCHOR : ROLE_ON_AXIS;
}

enum axis_role axis_report(struct shared_axis *axis, size_t host, uint64_t reference)
{
    pthread_mutex_lock(&axis->lock);
    note(axis, host, true, reference);
    while (axis->reports < axis->count && clock_read(CLOCK_MONOTONIC) < axis->gathered_by)
        wait_until(axis, axis->gathered_by);
    for (size_t i = 0; i < axis->count && !axis->reference; i++)
        axis->reference = axis->members[i].reference;
    enum axis_role role = role_of(axis, host);
    while (role == ROLE_PROBED && axis->reference && !axis->has_line &&
           wait_until(axis, axis->gathered_by + GATHERING_TIME))
        continue;
    pthread_mutex_unlock(&axis->lock);
    return role;
}

void axis_leave(struct shared_axis *axis, size_t host)
{
    pthread_mutex_lock(&axis->lock);
    note(axis, host, false, axis->members[host].reference);
    pthread_mutex_unlock(&axis->lock);
}

void axis_set_line(struct shared_axis *axis, const struct clock_line *line)
{
    pthread_mutex_lock(&axis->lock);
    axis->line = *line;
    axis->has_line = true;
    pthread_cond_broadcast(&axis->changed);
    pthread_mutex_unlock(&axis->lock);
}

bool axis_line(struct shared_axis *axis, struct clock_line *line)
{
    pthread_mutex_lock(&axis->lock);
    bool has_line = axis->has_line;
    *line = axis->line;
    pthread_mutex_unlock(&axis->lock);
    return has_line;
}

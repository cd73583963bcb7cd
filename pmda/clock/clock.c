#include "pmda/clock/host_clock.h"
#include "pmda/clock/clock.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define STATE_MAGIC "weave clock 3\n"

enum {
    BOOT_ID_SIZE = 40
};

/* The file `clock` in the state directory. */
struct clock_state {
    char magic[16];
    uint64_t identity;
    char boot[BOOT_ID_SIZE]; /* raw stamps mean something within one boot only */
    struct discipline discipline;
    struct timeline timeline;
    struct clock_gaps gaps; /* a file that ends before this has none */
};

struct clock {
    _Atomic uint64_t version; /* changes whenever the timeline may; no two clocks share one */
    pthread_mutex_t lock;
    struct clock_state *state;
    bool is_mapped;
    struct clock_line wall_error;
};

static _Atomic uint64_t last_version;

/* Nearly every stamp falls in the window of the one before it. */
static _Thread_local struct {
    uint64_t version;
    struct timeline_window window;
} cached;

static _Thread_local struct {
    uint64_t version;
    struct clock_line error;
    struct timeline_wall_window window;
} cached_wall;

int64_t clock_raw_now(void)
{
    return clock_read(CLOCK_MONOTONIC_RAW);
}

static void read_boot_id(char boot[BOOT_ID_SIZE])
{
    int descriptor = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

    if (descriptor < 0)
        return;
    if (read(descriptor, boot, BOOT_ID_SIZE - 1) < 0)
        boot[0] = '\0';
    close(descriptor);
}

static struct clock_state *map_state(const char *directory)
{
    char *path = must_format("%s/clock", directory);
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    void *state = MAP_FAILED;

    free(path);
    if (descriptor < 0)
        return NULL;
    if (posix_fallocate(descriptor, 0, sizeof(struct clock_state)) == 0)
        state = mmap(NULL, sizeof(struct clock_state), PROT_READ | PROT_WRITE, MAP_SHARED,
                     descriptor, 0);
    close(descriptor);
    return state == MAP_FAILED ? NULL : state;
}

static void reset_state(struct clock_state *state)
{
    state->timeline.first = state->timeline.end = state->gaps.count = 0;
    if (getrandom(&state->identity, sizeof state->identity, GRND_NONBLOCK) < 0)
        state->identity = (uint64_t)clock_raw_now();
    memcpy(state->magic, STATE_MAGIC, sizeof STATE_MAGIC);
}

/* Keeps the timeline of an earlier run if it is of this boot; the source steers it from here. */
static void adopt_state(struct clock_state *state)
{
    char boot[BOOT_ID_SIZE] = "";
    struct host_clock host;

    read_boot_id(boot);
    if (memcmp(state->magic, STATE_MAGIC, sizeof STATE_MAGIC) != 0 ||
        !timeline_is_valid(&state->timeline) || !clock_time_is_valid(state->discipline.confirmed))
        reset_state(state);
    else if (boot[0] && memcmp(state->boot, boot, sizeof boot) == 0 &&
             state->discipline.confirmed <= clock_raw_now())
        return;

    host_clock_init(&host, (struct simulation){0});
    state->discipline = (struct discipline){0};
    timeline_restart(&state->timeline, &(struct clock_aim){.line = host.wall, .is_wall = true});
    memcpy(state->boot, boot, sizeof boot);
}

struct clock *clock_new(const char *state_directory)
{
    struct clock *clock = must_calloc(1, sizeof *clock);

    pthread_mutex_init(&clock->lock, NULL);
    clock->version = ++last_version;
    clock->state = state_directory ? map_state(state_directory) : NULL;
    clock->is_mapped = clock->state != NULL;
    if (!clock->is_mapped)
        clock->state = must_calloc(1, sizeof *clock->state);
    adopt_state(clock->state);
    return clock;
}

void clock_free(struct clock *clock)
{
    if (!clock)
        return;
    if (clock->is_mapped)
        munmap(clock->state, sizeof *clock->state);
    else
        free(clock->state);
    pthread_mutex_destroy(&clock->lock);
    free(clock);
}

static __attribute__((noinline)) struct placed_time place_in_new_window(struct clock *clock,
                                                                        int64_t raw)
{
    raw = timeline_limit(raw);
    pthread_mutex_lock(&clock->lock);
    cached.version = clock->version;
    cached.window = timeline_window(&clock->state->timeline, raw);
    pthread_mutex_unlock(&clock->lock);
    return (struct placed_time){clock_line_at(&cached.window.line, raw), cached.window.tag};
}

struct placed_time clock_place_raw(struct clock *clock, int64_t raw)
{
    if (cached.version != clock->version || raw < cached.window.from || raw >= cached.window.until)
        return place_in_new_window(clock, raw);
    return (struct placed_time){clock_line_at(&cached.window.line, raw), cached.window.tag};
}

size_t clock_place_many(struct clock *clock, int64_t *times, size_t count, struct clock_tag *tag)
{
    struct placed_time first = clock_place_raw(clock, times[0]);
    struct timeline_window window = cached.window;
    size_t placed = 1;

    times[0] = first.time;
    *tag = first.tag;
    for (; placed < count && times[placed] >= window.from && times[placed] < window.until; placed++)
        times[placed] = clock_line_at(&window.line, times[placed]);
    return placed;
}

/* A simulated clock has drifted only since the agent started. */
static int64_t as_simulated(const struct clock_line *error, int64_t wall)
{
    return wall >= error->from ? clock_line_at(error, wall)
                               : wrapping_add(wall, error->to - error->from);
}

struct placed_time clock_place_wall(struct clock *clock, int64_t wall)
{
    struct timeline_wall_window *window = &cached_wall.window;
    int64_t time;

    if (cached_wall.version != clock->version ||
        !timeline_place_wall_within(window, as_simulated(&cached_wall.error, wall), &time)) {
        pthread_mutex_lock(&clock->lock);
        cached_wall.version = clock->version;
        cached_wall.error = clock->wall_error;
        time = timeline_place_wall(&clock->state->timeline, as_simulated(&clock->wall_error, wall),
                                   window);
        pthread_mutex_unlock(&clock->lock);
    }
    return (struct placed_time){time, window->stamps.tag};
}

struct clock_gaps clock_gaps(struct clock *clock)
{
    pthread_mutex_lock(&clock->lock);
    struct clock_gaps gaps = clock->state->gaps;
    pthread_mutex_unlock(&clock->lock);
    return gaps;
}

uint64_t clock_identity(const struct clock *clock)
{
    return clock->state->identity;
}

bool clock_recall(struct clock *clock, const struct clock_line *to_local,
                  struct host_status *status)
{
    return discipline_recall(&clock->state->discipline, &clock->state->timeline, to_local, status);
}

static struct clock_moment moment_at(const struct timeline *timeline, int64_t raw)
{
    struct clock_tag tag;
    int64_t time = timeline_place(timeline, raw, &tag);

    return (struct clock_moment){time, tag.epoch};
}

struct discipline clock_steer(struct clock *clock, const struct clock_line *to_local,
                              const struct clock_line *wall_error, const struct host_status *status,
                              bool stepped)
{
    struct clock_state *state = clock->state;

    pthread_mutex_lock(&clock->lock);
    /* Whoever still saw the old version had taken its stamp by then, and so before the change. */
    clock->version = ++last_version;
    int64_t last = clock_raw_now();
    struct clock_gap unconfirmed = {moment_at(&state->timeline, state->discipline.confirmed),
                                    moment_at(&state->timeline, last)};

    if (discipline_steer(&state->discipline, &state->timeline, last + 1, to_local, status, stepped))
        clock_gaps_add(&state->gaps, unconfirmed);
    clock->wall_error = *wall_error;
    pthread_mutex_unlock(&clock->lock);
    return state->discipline;
}

/* Messages between two clocks, as foreign traces may give them: any times at all must be fitted. */
#include "metrics/clock/track.h"
#include "qa/fuzz/fuzz.h"

#include <stdlib.h>

enum {
    MESSAGES_MAX = 64,
    MESSAGE_SIZE = 5
};

/* A small number times a power of two, so that steps of every size are likely. */
static int64_t moved(int64_t time, const uint8_t bytes[2])
{
    int64_t step = (int8_t)bytes[0] * (INT64_C(1) << bytes[1] % 56);

    return max_i64(0, min_i64(time + step, CLOCK_TIME_MAX));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct clock_message messages[MESSAGES_MAX];
    size_t count = min_size(size / MESSAGE_SIZE, MESSAGES_MAX);
    int64_t local = 1700000000 * SECOND, remote = SECOND;

    for (size_t i = 0; i < count; i++, data += MESSAGE_SIZE) {
        local = moved(local, data);
        remote = moved(moved(remote, data), data + 2);
        messages[i] = (struct clock_message){local, remote, data[4] & 1};
    }
    if (count == 0)
        return 0;
    struct clock_track *track = clock_track_new(messages, count);
    const int64_t times[] = {0, messages[0].local, messages[count / 2].local, CLOCK_TIME_MAX};

    for (size_t i = 0; i < COUNT_OF(times); i++) {
        struct track_point point = clock_track_at(track, times[i]);
        struct clock_tag tag;

        if (point.line.bound < 0)
            abort();
        clock_line_correct(&point.line, times[i], &tag);
    }
    clock_track_free(track);
    return 0;
}

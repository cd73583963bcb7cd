/* /tmp/perf-PID.map, in which a runtime names the code that it compiles: "START SIZE NAME". */
#pragma once

#include "pmda/source/process/stacks/ranges.h"

#include <sys/types.h>

/* All zeros is empty. */
struct perf_map {
    struct code_ranges functions;
    off_t offset;
    bool is_behind; /* the file has more, which may rename any address */
};

/* Adds the whole lines of `text`, passing over malformed ones. Returns their length. */
size_t perf_map_parse(struct code_ranges *functions, struct text text);

/* Reads on, if the file is `owner`'s and was written after `born`, on CLOCK_REALTIME. */
void perf_map_update(struct perf_map *map, int32_t pid, uid_t owner, int64_t born);

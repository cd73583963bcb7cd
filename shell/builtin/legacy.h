/*
 * What a forked child leaves for its parent as it execs: the spans that it can no longer end, and
 * what it has learnt of the program. It is memory that the whole family of subshells shares. Two
 * children may meet in one slot; then one legacy is lost, and those ends are inferred.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    LEGACY_SPANS = 8,
    LEGACY_ARGUMENTS_SIZE = 936,
};

struct legacy {
    uint64_t spans[LEGACY_SPANS]; /* innermost first, up to a 0 */
    bool is_script;               /* these two are of the innermost span, or else the child's own */
    char arguments[LEGACY_ARGUMENTS_SIZE];
};

/* Before the first fork. */
void legacy_prepare(void);

/* In the child, whose span is `id`. An empty legacy takes back an earlier one. */
void legacy_leave(uint64_t id, const struct legacy *legacy);

/* In the parent, once `child` has gone; also in a signal handler. False if it left none. */
bool legacy_take(pid_t child, uint64_t id, struct legacy *legacy);

/* What the library does for the wrappers of weave-preload(7) alone. All of it keeps errno. */
#pragma once

#include "pmda/libweave/weave.h"

/* In ns, on the clock of the functions below; 0 once the process may read no clock. */
WEAVE_API_ int64_t weave_now_(void);

/* Markers for what turns out to be worth a record only afterwards. No probe sees them. */
#define weave_mark_at(name, time, ...) WEAVE_PAST_(name, weave_point_at_, (time), __VA_ARGS__)
#define weave_span_at(name, start, end, ...) \
    WEAVE_PAST_(name, weave_span_at_, (start, end), __VA_ARGS__)
/* Sets `span`, for weave_end(), if the marker is on. */
#define weave_begin_at(name, span, start, ...) \
    WEAVE_PAST_(name, weave_start_at_, (&(span), start), __VA_ARGS__)

#define WEAVE_PAST_(name, call, times, ...) \
    WEAVE_IF_ON_(name, WEAVE_CALL_(call, (name, WEAVE_OPEN_ times), __VA_ARGS__, weave_last_()))

WEAVE_API_ void weave_point_at_(const char *name, int64_t time, const struct weave_field *fields,
                                size_t count);
WEAVE_API_ void weave_span_at_(const char *name, int64_t start, int64_t end,
                               const struct weave_field *fields, size_t count);
WEAVE_API_ void weave_start_at_(const char *name, weave_span_t *span, int64_t start,
                                const struct weave_field *fields, size_t count);

/* Shows a regular file to `visit`, with signals blocked, unless a seccomp filter may forbid it. */
WEAVE_API_ void weave_visit_file_(const char *path,
                                  void (*visit)(void *context, const char *data, size_t size),
                                  void *context);

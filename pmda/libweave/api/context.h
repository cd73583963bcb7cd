/* Which trace and span the calling thread is in. Safe in signal handlers. */
#pragma once

#include "pmda/libweave/api/library.h"
#include "pmda/libweave/emit.h"
#include "pmda/libweave/writer.h"

enum {
    CONTEXT_LEFT_MAX = 8
};

struct trace_context {
    uint64_t span; /* 0 for none */
    uint8_t trace[EMIT_TRACE_SIZE];
    uint8_t flags; /* of the traceparent */
    bool is_ready;
    uint8_t left_count;
    uint32_t generation; /* of the process, when `random` was seeded */
    uint64_t random;
    weave_span_t left[CONTEXT_LEFT_MAX]; /* spans that were left before those inside them */
};

extern THREAD_LOCAL struct trace_context thread_context;

/* Puts a thread that has no context yet into the one that the program was started in. */
void context_prepare(void);

/* Makes an id for a span that is about to start, and a trace if the thread is in none. Follow it
 * with setting `span`, or with context_cancel(). */
weave_span_t context_new_span(void);
void context_cancel(void);

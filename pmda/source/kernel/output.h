/*
 * What the kernel source has for the sink. It is gathered first, because reading the kernel's
 * buffers is I/O and may not happen within a batch. For the source's thread.
 */
#pragma once

#include "pmda/intake/sink.h"

enum delivery {
    DELIVER_WHOLE,
    DELIVER_START,
    DELIVER_END,
    DELIVER_COUNT /* of head.count events */
};

struct output {
    struct sink *sink;
    uint32_t uid, audience;
    struct buffer waiting;
    int64_t read_until; /* on the wall clock */
    bool is_interrupted;
};

/* If an earlier agent ended while tracing, this ends its running spans, and starts interrupted. */
void output_open(struct output *output, struct sink *sink);
void output_close(struct output *output);

/* Commits by itself when enough is waiting. */
void output_add(struct output *output, enum delivery delivery, const struct event *event);

/* Commits what is waiting, and notes that all up to `read_until` has been read. */
void output_commit(struct output *output, int64_t read_until);
/* From what was last read until output_resume(), nothing is traced. That reports it as a loss. */
void output_interrupt(struct output *output);
void output_resume(struct output *output);
/* Commits what is waiting, and notes that nothing is being traced. */
void output_rest(struct output *output);

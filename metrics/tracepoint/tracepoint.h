/*
 * Turns the raw records of one kind of ftrace event into typed fields, by the format that
 * libtraceevent has parsed. A value that the kernel prints as a word or as flags becomes that
 * text. Records may come from a damaged file. A tracepoint belongs to one thread.
 */
#pragma once

#include "metrics/event/event.h"

struct tep_event;
struct tracepoint;

/* A field whose name starts so is not shown. It has the length of the string before it. */
#define LENGTH_FIELD "__length_of_arg"

/* What is left out unless it is asked for. */
enum {
    SHOW_POINTERS = 1,
    SHOW_BUFFERS = 2
};

/* `format` must outlive it. `name` may be NULL, for SYSTEM:EVENT. */
struct tracepoint *tracepoint_new(struct tep_event *format, const char *name, unsigned show);
void tracepoint_free(struct tracepoint *tracepoint);

struct text tracepoint_name(const struct tracepoint *tracepoint);

/* Replaces `fields` with the record's own and `cpu`, and sets the type, source, tid, name and
 * fields of `point`. The rest of `point` is the caller's. */
void tracepoint_decode(struct tracepoint *tracepoint, const void *record, size_t size, int cpu,
                       struct buffer *fields, struct event *point);

/* Adds `process`, as tasks_learn() gave it, to a point that tracepoint_decode() made. */
void tracepoint_add_process(const struct tracepoint *tracepoint, struct text process,
                            struct buffer *fields, struct event *point);

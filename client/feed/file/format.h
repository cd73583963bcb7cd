/*
 * A format of foreign trace that `-a` opens. A new one is a file that ends with FORMAT_REGISTER.
 * The feed does the filtering, windowing, correcting and sorting. A trace is used by one thread at
 * a time, but two traces may be read at once.
 */
#pragma once

#include "client/feed/types/item.h"

struct trace_info {
    char host[256];          /* left empty, it is the file's name */
    struct time_range range; /* a guess will do */
    struct tracer_sync tracer;
};

struct trace_output;

/* These copy the event, and return false once no more is wanted: read() should then return. */
bool trace_emit(struct trace_output *output, const struct event *event);
/* Call it now and then, with a fraction from 0 to 1. */
bool trace_progress(struct trace_output *output, double done);
/* Tells the user of something that is no damage. */
void trace_notice(struct trace_output *trace, const char *message);

struct trace_format {
    const char *name;
    bool last_resort;  /* of one format: asked only when no other wants the file */
    bool decompresses; /* it reads through input.h, and detect() is given the plain `head` */

    /* `head` is the file's first 4 KiB, and empty for a directory. PCP archives never get here. */
    bool (*detect)(const char *path, struct text head);
    /* NULL, with a message that names the file and the cause, on failure. */
    void *(*open)(const char *path, struct trace_info *info, struct error *error);
    /* Emits every event from the start, each span once; it may leave out what does not overlap
     * `window`, which is on the trace's own clock. It is called again for each window. False, with
     * `error`, reports damage after what was intact. */
    bool (*read)(void *trace, struct time_range window, struct trace_output *output,
                 struct error *error);
    void (*close)(void *trace);

    /* These may be NULL. */

    /* Whether pmweave wrote it. A directory's search passes over such a copy of its archives. */
    bool (*is_export)(struct text head);
    /* For a file of several hosts: the trace of the one after that of `trace`, or NULL. */
    void *(*open_next_host)(void *trace, struct trace_info *info);
    /* Makes `path`, which has the same tracer.id, a part of `trace`. */
    bool (*join)(void *trace, const char *path, struct trace_info *info, struct error *error);
};

#define FORMAT_REGISTER(format) \
    static const struct trace_format *const registered_##format \
        __attribute__((used, section("weave_formats"))) = &(format)

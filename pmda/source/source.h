/*
 * A source of events. Each has a thread of its own, so one that blocks delays no fetch and no
 * other source. A new source is one file that ends with SOURCE_REGISTER.
 */
#pragma once

#include "metrics/config/config.h"
#include "pmda/intake/sink.h"

/* Valid for as long as the source is open. */
struct source_context {
    struct sink *sink;
    struct clock *clock;
    const char *ring_directory;
    const char *state_directory; /* private to the agent, and kept across restarts */
    const char *host;            /* pmcd.hostname */
    /* The settings given to open() are the defaults, because weave.conf was refused. The source
     * should keep the bookmarks of sections that are missing from them. */
    bool uses_defaults;
};

enum control_action {
    CONTROL_ENABLE,
    CONTROL_DISABLE,
    CONTROL_COUNT
};

/* A store into weave.control.*, from a client that may control tracing. */
struct control {
    enum control_action action;
    const char *pattern;
    int32_t pid; /* 0 for every process */
};

enum {
    DRAIN_AGAIN = 0,
    DRAIN_PARTLY = 1 << 30 /* added to the sleep by a drain that has not looked everywhere */
};

struct source_type {
    const char *name;            /* fixed for good: it tags the source's bookmarks and spans */
    const char *const *sections; /* the kinds of section that it reads, up to a NULL */

    /*
     * Reads the configuration into settings that do not point into it, and changes nothing; it
     * may run on any thread. NULL, with `error`, refuses the whole configuration. The key
     * `readers` is the agent's: allow it where it makes sense, and leave it.
     */
    void *(*read_settings)(const struct config *config, struct error *error);
    void (*free_settings)(void *settings);

    /*
     * open() cannot fail: a source that cannot work says why in its metrics and the agent's log.
     * It runs before the first fetch is served, so leave slow work to drain(). The settings stay
     * valid until after the next reconfigure() or close().
     */
    void *(*open)(const struct source_context *context, const void *settings);

    /* On the source's thread. */
    void (*reconfigure)(void *source, const void *settings);
    /*
     * Moves what is waiting into the sink, and returns within some tens of milliseconds. Returns
     * DRAIN_AGAIN unless all that was waiting when the call began is now committed, and else how
     * many milliseconds it may sleep; a fetch ends the sleep early. With `flush`, what is being
     * held back for more to come, such as half a line, is delivered too.
     */
    int (*drain)(void *source, bool flush);
    /* Optional: a descriptor that ends the sleep when it is readable, or -1. */
    int (*wake_descriptor)(void *source);
    void (*close)(void *source);

    /*
     * Optional, and called on the thread that serves pmcd, without the agent's lock and perhaps
     * during drain(): they must not block.
     */
    /* Returns 1 if the request is taken, 0 if it is not this source's, or -1 with `error`. A
     * drain() follows, and weave.agent.drained passes the request only after that. */
    int (*control)(void *source, const struct control *control, struct error *error);
    /* Brings registry values that depend on the time of the fetch up to date. */
    void (*refresh)(void *source);
};

#define SOURCE_REGISTER(type) \
    static const struct source_type *const registered_##type \
        __attribute__((used, section("weave_sources"))) = &(type)

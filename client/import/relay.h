/*
 * Runs a reader in a child process and relays its events. libtracecmd and libbabeltrace2 keep
 * global state, print to the terminal, and crash or abort on some damaged files; this way none of
 * that reaches pmweave, and a crash becomes a message. Each pass over a trace has a new process.
 */
#pragma once

#include "client/feed/file/format.h"
#include "client/feed/types/options.h"

struct relay_output;

struct relay_reader {
    const char *library; /* for messages */
    /* Calls relay_describe() and then relay_put() for every event. There is one path unless
     * relay_join() has added more. The file's name is put before
     * `error` later. The process ends when it returns. */
    bool (*read)(struct string_list paths, struct relay_output *output, struct error *error);
};

/* For the child. They end it once nobody listens. */
void relay_describe(struct relay_output *output, const struct trace_info *info);
void relay_put(struct relay_output *output, const struct event *event);
/* The last line that the child has printed since the call before, or "". */
const char *relay_take_complaint(struct relay_output *output);

/* For a struct trace_format. */
void *relay_open(const struct relay_reader *reader, const char *path, struct trace_info *info,
                 struct error *error);
bool relay_read(void *trace, struct time_range window, struct trace_output *output,
                struct error *error);
bool relay_join(void *trace, const char *path, struct trace_info *info, struct error *error);
void relay_close(void *trace);

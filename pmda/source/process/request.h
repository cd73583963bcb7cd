/*
 * What a recorder asks of the process source, as the pattern of a store to weave.control.enable.
 * weave-formats(5) gives the syntax.
 */
#pragma once

#include "metrics/event/event.h"

#define JOB_PREFIX "process:"

struct job_request {
    enum {
        JOB_ATTACH, /* to a process that is running */
        JOB_START,  /* of a process that waits to run its program */
        JOB_EXIT,   /* its parent has reaped it */
    } kind;
    int32_t pid;
    bool is_again; /* an earlier agent was watching it */

    uint8_t trace[TRACE_ID_SIZE];
    uint64_t id, parent;
    int32_t subreaper;
    char name[EVENT_NAME_MAX + 1];

    int wait_status;
    int64_t time, cpu, max_rss, major_faults;
};

bool job_request_parse(const char *pattern, int32_t pid, struct job_request *request,
                       struct error *error);

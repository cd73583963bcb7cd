/* The sections [kernel] and [pair NAME]. Once read, settings belong to the source's thread. */
#pragma once

#include "metrics/elf/functions.h"
#include "metrics/filter/filter.h"
#include "metrics/pairing/pairing.h"
#include "pmda/source/source.h"

#define SPANS_PREFIX "spans:"

/* Later requests override earlier ones. */
struct trace_request {
    enum control_action action;
    char *pattern;
};

/* All zeros asks for nothing. */
struct trace_requests {
    struct trace_request *all;
    size_t count;
    int32_t *pids; /* to follow; with none, every process is traced */
    size_t pid_count;
};

/* It takes the place of one with the same pattern. */
void requests_add(struct trace_requests *requests, enum control_action action, struct text pattern);
void requests_remove(struct trace_requests *requests, size_t index);
void requests_add_pid(struct trace_requests *requests, int32_t pid);
void requests_add_all(struct trace_requests *requests, const struct trace_requests *more);
void requests_clear(struct trace_requests *requests);

struct kernel_settings {
    struct trace_requests requests;
    struct filter *filter;
    struct pairing_rules *rules;
    char *directory;
    size_t buffer; /* for each CPU; 0 for the default */
    unsigned show; /* see tracepoint.h */
    enum returns returns;
    bool pairing;
    struct buffer text; /* equal for equal sections */
    _Atomic unsigned holders;
};

/* NULL on failure. */
struct kernel_settings *kernel_settings_read(const struct config *config, struct error *error);
struct kernel_settings *kernel_settings_hold(const struct kernel_settings *settings);
void kernel_settings_release(struct kernel_settings *settings);

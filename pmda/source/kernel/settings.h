/* The sections [kernel] and [pair NAME]. Once read, settings belong to the source's thread. */
#pragma once

#include "metrics/util/array.h"
#include "metrics/filter/filter.h"
#include "metrics/pairing/pairing.h"
#include "pmda/source/source.h"

#define SPANS_PREFIX "spans:"
#define UPROBE_PREFIX "uprobe:"

/* Later requests override earlier ones. */
struct wish {
    enum control_action action;
    char *pattern;
};

/* All zeros asks for nothing. */
struct wishes {
    struct wish *all;
    size_t count;
    int32_t *pids; /* to follow; with none, every process is traced */
    size_t pid_count;
};

/* It takes the place of one with the same pattern. */
void wishes_add(struct wishes *wishes, enum control_action action, struct text pattern);
void wishes_remove(struct wishes *wishes, size_t index);
void wishes_add_pid(struct wishes *wishes, int32_t pid);
void wishes_add_all(struct wishes *wishes, const struct wishes *more);
void wishes_clear(struct wishes *wishes);

/* When a uprobe may watch for a function's return. */
enum returns {
    RETURNS_SAFE,
    RETURNS_ALWAYS,
    RETURNS_NEVER
};

struct kernel_settings {
    struct wishes wishes;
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

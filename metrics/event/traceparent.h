/* The W3C traceparent header: VERSION-TRACE-SPAN-FLAGS. Safe in signal handlers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    EMIT_TRACE_SIZE = 16,
    EMIT_TRACEPARENT_SIZE = 56, /* with its NUL */
    TRACE_IS_SAMPLED = 1        /* the flags of a new trace */
};

struct traceparent {
    uint8_t trace[EMIT_TRACE_SIZE];
    uint64_t span;
    uint8_t flags;
};

/* Leaves `parent` alone if `text` is NULL or malformed. */
bool traceparent_read(const char *text, struct traceparent *parent);
void traceparent_write(char text[EMIT_TRACEPARENT_SIZE], const struct traceparent *parent);

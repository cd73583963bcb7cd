/*
 * Writes events whose names and fields are known only at run time. Internal: the bash builtin
 * links $(EMIT_OBJECTS), which are position-independent, hidden and need libc alone.
 *
 * Any thread or signal handler may call these. They keep errno, call no malloc, copy what they
 * are given and follow fork() by themselves, also when called from a pthread_atfork() handler.
 * The first record of a program looks for the ring directory; with none, they do nothing. Code
 * that holds these objects must never be unloaded: link it with -z nodelete.
 */
#pragma once

#include "metrics/event/traceparent.h"
#include "pmda/libweave/weave_field.h"

#include <stdbool.h>
#include <string.h>

enum emit_source {
    EMIT_SHELL,
    EMIT_MARKER
};

enum {
    EMIT_FIELDS_MAX = 63, /* more fields, or over some 15 kB of text, are cut, with cut=true */
};

struct emit_event {
    enum emit_source source;
    const char *name;
    uint64_t id;          /* of a span, from emit_new_id() */
    uint64_t parent;      /* or 0 */
    const uint8_t *trace; /* EMIT_TRACE_SIZE bytes, or NULL */
    int32_t pid;          /* 0 for the caller's */
    int64_t time;         /* from emit_now(), or 0 for now */
    /*
     * For emit_start(). A span becomes `unfinished` once the process that started it and the
     * process `pid` have both gone; an exec does not count as going. With this flag it also waits
     * for the process that forked the caller, which can then end it after reaping the caller.
     */
    bool parent_may_end;
    bool infer_end; /* makes it done instead of unfinished, with inferred=true and no status */
    const struct weave_field *fields; /* of two with one key, the later counts */
    size_t field_count;
};

struct emit_end {
    int64_t time; /* from emit_now(), or 0 for now */
    bool has_status;
    bool unfinished; /* the caller knows that the span was cut short */
    int32_t status;
    const struct weave_field *fields; /* added to those of the start */
    size_t field_count;
};

static inline struct weave_field emit_int(const char *key, int64_t value)
{
    return (struct weave_field){key, WEAVE_TYPE_INT, 0, {.integer = value}};
}

static inline struct weave_field emit_bool(const char *key, bool value)
{
    return (struct weave_field){key, WEAVE_TYPE_BOOL, 0, {.integer = value}};
}

static inline struct weave_field emit_double(const char *key, double value)
{
    return (struct weave_field){key, WEAVE_TYPE_DOUBLE, 0, {.real = value}};
}

static inline struct weave_field emit_text(const char *key, const char *text, size_t length)
{
    uint32_t limited = length < INT32_MAX ? (uint32_t)length : INT32_MAX;
    return (struct weave_field){key, WEAVE_TYPE_STR, limited, {.data = text}};
}

static inline struct weave_field emit_string(const char *key, const char *string)
{
    return emit_text(key, string, strlen(string));
}

/* The agent makes it a number if it is written as one, and else a string. */
static inline struct weave_field emit_word(const char *key, const char *word)
{
    struct weave_field field = emit_string(key, word);
    field.type = WEAVE_TYPE_WORD;
    return field;
}

/* Before any other call, in a program with one thread that makes its children only with fork(). It
 * saves each of them a mapping. */
void emit_expect_plain_forks(void);

/*
 * Looks for the ring directory now, and says whether there is one. `directory` stands in for
 * WEAVE_DIR, and NULL means the environment's. Optional; call it again to move to another.
 */
bool emit_open(const char *directory);

/* For a handler of SIGBUS that takes the place of the library's. True if the address lay in a ring
 * that has been cut short; the handler then only has to return. */
bool emit_absorb_fault(const void *address);

/* CLOCK_MONOTONIC_RAW in ns, as it reads outside any time namespace. */
int64_t emit_now(void);

/* Random and never 0. A forked child draws other ids than its parent. */
uint64_t emit_new_id(void);
void emit_new_trace(uint8_t trace[EMIT_TRACE_SIZE]);

/* Each returns false if nothing was written; with a ring directory, the loss is then counted. */
bool emit_point(const struct emit_event *event);
bool emit_start(const struct emit_event *event);
bool emit_span(const struct emit_event *event, const struct emit_end *end);

/*
 * Any process of the same user may end a span. An end whose span is not running, because its
 * start was dropped or it has been ended before, is ignored and not counted. Ends have room of
 * their own in the ring, so leave out the call where emit_start() is known to have failed.
 */
bool emit_end(uint64_t id, const struct emit_end *end);

/* Gives a running span `infer_end`. A real end that comes first still counts. */
void emit_infer(uint64_t id);

/* Reports records that were dropped before they got here; `count` is -1 if unknown. */
void emit_loss(enum emit_source source, int64_t count);

/* Sets a gauge of weave.value. */
void emit_value(const char *name, double value);

/* Text with {REFERENCES} to a point, as pairing rules use it. Private to metrics/pairing/. */
#pragma once

#include "metrics/event.h"

struct stencil;

/* What references refer to. */
struct stencil_scope {
    const struct event *point;
    const struct event *open; /* the span that `during` found, or NULL */
    int cpu;
    struct text process, star, key;
};

/* NULL on failure. */
struct stencil *stencil_parse(struct text source, struct error *error);
void stencil_free(struct stencil *stencil);

/* Adds the text. False if a reference has no value; it then adds nothing for that one. */
bool stencil_expand(const struct stencil *stencil, const struct stencil_scope *scope,
                    struct buffer *text);

/* The value, which keeps its type if the stencil is one reference. Text that is a number, yes or
 * no is taken as that. A string may point into `scratch`. */
bool stencil_value(const struct stencil *stencil, const struct stencil_scope *scope,
                   struct buffer *scratch, struct field *value);

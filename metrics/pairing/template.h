/* Text with {REFERENCES} to a point, as pairing rules use it. Private to metrics/pairing/. */
#pragma once

#include "metrics/pairing/interrupts.h"

struct template;

/* What references refer to. */
struct template_scope {
    const struct event *point;
    const struct event *open; /* the span that `during` found, or NULL */
    int cpu;
    struct text process, star, key;
    const struct interrupts *interrupts;
};

/* NULL on failure. */
struct template *template_parse(struct text source, struct error *error);
void template_free(struct template *template);

/* Adds the text. False if a reference has no value; it then adds nothing for that one. */
bool template_expand(const struct template *template, const struct template_scope *scope,
                     struct buffer *text);

/* The value, which keeps its type if the template is one reference. Text that is a number, yes or
 * no is taken as that. A string may point into `scratch`. */
bool template_value(const struct template *template, const struct template_scope *scope,
                    struct buffer *scratch, struct field *value);

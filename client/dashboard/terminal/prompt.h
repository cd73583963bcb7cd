/* A line that is being typed, with the usual editing keys and a history. */
#pragma once

#include "client/dashboard/terminal/grid.h"
#include "metrics/util/array.h"

struct prompt {
    bool is_open;
    const char *label;   /* shown before the text; lines with the same label share a history */
    const char *command; /* what the text is given to */
    struct buffer text;
    size_t cursor;      /* in bytes */
    struct error error; /* why the text was refused; cleared by the next key */
    ARRAY_OF(struct past_line {
        const char *label;
        char *text;
    })
    history;
    size_t recalled;
};

enum prompt_result {
    PROMPT_EDITING,
    PROMPT_ENTERED, /* it stays open, for the caller to close or refuse */
    PROMPT_CANCELLED,
};

/* `label` and `command` are borrowed. */
void prompt_open(struct prompt *prompt, const char *label, const char *command, const char *text);
void prompt_free(struct prompt *prompt);
enum prompt_result prompt_key(struct prompt *prompt, int key);
/* Shows the error, and if it starts with "column N", puts the cursor there. */
void prompt_refuse(struct prompt *prompt, const struct error *error);
void prompt_draw(const struct prompt *prompt, struct area area);

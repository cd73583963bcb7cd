/* A command of a replayed shell, and what its text alone says about it. */
#pragma once

#include "shell/common/span.h"
#include "shell/helper/note.h"

struct noted_command {
    struct noted_command *next; /* in whichever list holds it */
    struct shell_span span;
    struct span_outcome outcome; /* as it seems so far */
    uint32_t text_hash;          /* before masking */
    int depth;
    int substitutions; /* in its text, for which no process has been seen yet */
    bool is_started;
    bool is_entered;     /* something has run within it */
    bool is_placeholder; /* for a subshell, which has its own span */
};

/* Whether the text is the head of a loop, a definition or the like, and no command in itself. */
bool is_compound_head(const char *text);

/* NULL for lack of memory. */
struct noted_command *command_new(const struct spool_note *note, struct traceparent context,
                                  bool withheld);

/* Whether its substitutions make a secret. One like <(...) may run after the command has ended. */
bool command_made_secret(uint64_t id);

/* zsh announces `a | b` and `a && b` whole: names such a command for what it is. */
void command_name_list(struct noted_command *command);

/* bash announces a function's call a second time, as it enters the function. */
bool command_is_announced_by(const struct noted_command *command, const struct spool_note *note);

/* The status in `exit N` or `return N`, or NO_STATUS. */
int command_stated_status(const struct noted_command *command);

void command_start(struct noted_command *command);

/* Writes a span for each stage of a pipeline that was announced whole. */
void command_write_stages(const struct noted_command *command, const struct spool_note *next);

/* Writes its end and frees it. */
void command_finish(struct noted_command *command);

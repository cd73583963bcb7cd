/*
 * The kinds of source, and how their events differ. A new kind is one number and one row here.
 * Only the code that makes a kind's events names it; all other code asks for a trait.
 */
#pragma once

#include <stdbool.h>

/* These numbers are stored and sent: add to them, and never change one. */
enum event_source {
    SOURCE_NONE, /* only for loss that is no one source's */
    SOURCE_SHELL,
    SOURCE_MARKER,
    SOURCE_KERNEL,
    SOURCE_LOG,
    SOURCE_PROCESS,
    SOURCE_COUNT
};

struct source_traits {
    const char *name;
    /* The `readers` of a section of weave.conf may see its events, whichever user they are of. */
    bool has_readers;
    /* Its spans are a script's commands: they have `file`, `line` and `command`, and no thread. */
    bool is_script;
    /* Its events are lines of text with a `level`, and those of one name belong together. */
    bool is_text;
    /* Its spans tell what threads and devices did meanwhile. They stand outside the tree of a
     * trace, and may name their own `lane`. */
    bool is_system;
    /* Its spans without a thread are programs. Its events with one are states of that thread. */
    bool is_process;
};

/* A number from a later release has no traits, and the name "unknown". */
static inline const struct source_traits *source_traits(enum event_source source)
{
    static const struct source_traits all[SOURCE_COUNT + 1] = {
        [SOURCE_NONE] = {.name = ""},
        [SOURCE_SHELL] = {.name = "shell", .is_script = true},
        [SOURCE_MARKER] = {.name = "marker"},
        [SOURCE_KERNEL] = {.name = "kernel", .has_readers = true, .is_system = true},
        [SOURCE_LOG] = {.name = "log", .has_readers = true, .is_text = true},
        [SOURCE_PROCESS] = {.name = "process", .is_process = true},
        [SOURCE_COUNT] = {.name = "unknown"},
    };

    return &all[(unsigned)source < SOURCE_COUNT ? source : SOURCE_COUNT];
}

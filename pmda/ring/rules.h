/*
 * The file "rules" in the ring directory: how the agent tells programs that are starting how large
 * a ring may be and which markers are on. See weave-ring(5). Safe in signal handlers.
 */
#pragma once

#include "metrics/util/text.h"

#define RULES_FILE "rules"
#define RULES_FIRST_LINE "weave rules 1\n"

enum {
    RULES_SIZE_MAX = 16384
};

enum marker_mode {
    MARKER_OFF,
    MARKER_ON,
    MARKER_COUNT,
    MARKER_MODES,
    MARKER_UNBOUND = '?' /* the marker's next hit asks the library; weave.h has it too */
};

/* A line "MODE PID PATTERN". */
struct marker_rule {
    enum marker_mode mode;
    int32_t pid; /* 0 for every process */
    struct text pattern;
};

const char *marker_mode_name(enum marker_mode mode);

/* Takes the next rule off the NUL-terminated `*rules`; false at the end. */
bool rules_next(const char **rules, struct marker_rule *rule);

/* The last rule that matches decides; with none, a marker is on. */
enum marker_mode rules_mode(const char *rules, struct text name, int32_t pid);

/* The chunks that a new ring may grow to. */
uint32_t rules_capacity(const char *rules);

/* The inode of the agent's user namespace, or 0. */
uint32_t rules_user_namespace(const char *rules);

/* Pairing rules as they were parsed. Only metrics/pairing/ looks inside them. */
#pragma once

#include "metrics/config/config.h"
#include "metrics/filter/filter.h"
#include "metrics/pairing/template.h"

enum {
    PAIRING_RULES_MAX = 64
};

enum step_action {
    STEP_START,
    STEP_END,
    STEP_NOTE
};

/* What a start does where the rule has a span open under the same key. */
enum overlap {
    OVERLAP_REPLACE, /* its end was missed: it is unfinished */
    OVERLAP_FOLLOW,  /* it is done */
    OVERLAP_NEST,    /* it is the parent, and ends come innermost first */
    OVERLAP_QUEUE,   /* it goes on, and ends come oldest first */
    OVERLAP_STACK    /* it is the parent, and an end goes to the innermost of its name */
};

/* What a rule says for all its steps, and a step may say otherwise. */
enum setting {
    SETTING_KEY,
    SETTING_NAME,
    SETTING_LANE,
    SETTING_TID,
    SETTING_STATUS,
    SETTING_PARENT,
    SETTING_COUNT
};

struct assignment {
    struct assignment *next;
    char *key;
    struct template *value;
};

/* One line start, end or note. The lists of names are separated by commas. */
struct step {
    enum step_action action;
    char *events; /* SYSTEM:EVENT, where EVENT may have one star */
    char *during, *unless, *finishes;
    struct filter *condition;
    struct template *settings[SETTING_COUNT];
    struct assignment *assignments;
    bool incidental; /* not what the rule is about: it gives no fields, and calls for no pairing */
    bool optional;   /* not worth switching on, but used where it is traced */
    bool unwinds;    /* in a stack, the spans inside have been left */
    bool anywhere;   /* it may happen while any thread is running */
};

struct pairing_rule {
    char *name;
    struct step *steps;
    size_t step_count;
    struct template *settings[SETTING_COUNT];
    struct assignment *assignments;
    enum overlap overlap;
    bool copies_fields, threads, lasting;
    bool is_built_in;
};

struct pairing_rules {
    struct pairing_rule all[PAIRING_RULES_MAX];
    size_t count;
};

/* Takes the first item off a list that is separated by commas. */
bool list_take(const char **rest, struct text *item);

/* Whether the step is for that event. `star` gets what a star stood for, or nothing. */
bool step_matches(const struct step *step, struct text event, struct text *star);

/* The built-in rules and the [pair NAME] sections of `config`, which may be NULL and is not kept.
 * On failure: NULL. One pairing at a time may use a set of rules. */
struct pairing_rules *pairing_rules_read(const struct config *config, struct error *error);
void pairing_rules_free(struct pairing_rules *rules);

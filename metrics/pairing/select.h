/* Works out which rules apply to the events that were asked for, and what else they need. */
#pragma once

#include "metrics/pairing/pairing.h"

/* An event that could be traced. */
struct pairing_need {
    const char *name;
    bool asked;

    /* Set by pairing_select(). */
    uint64_t rules; /* to show it to; if there are any, it has to be traced */
    bool anywhere;  /* they need it whichever thread is running */
};

/* The rules whose name, or its part before a dot, matches the glob. */
uint64_t pairing_rules_named(const struct pairing_rules *rules, const char *glob);

/* Those for the events of programs, which may have any name: all but the kernel's built-in ones. */
uint64_t pairing_rules_for_programs(const struct pairing_rules *rules);

/* The name of a rule, or NULL past the last. */
const char *pairing_rule_name(const struct pairing_rules *rules, size_t index);

/*
 * Applies the rules in `wanted`, and those in `allowed` of which both a start and an end were
 * asked for. Returns the rules that have a start among the events and apply.
 */
uint64_t pairing_select(const struct pairing_rules *rules, uint64_t wanted, uint64_t allowed,
                        struct pairing_need *needs, size_t count);

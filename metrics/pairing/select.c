#include "metrics/pairing/select.h"

#include "metrics/util/array.h"
#include "metrics/pairing/rules.h"
#include "metrics/util/glob.h"

#include <stdlib.h>

/* An event that one of a rule's steps is for. */
struct step_match {
    struct pairing_need *need;
    const struct step *step;
    struct text star;
    bool paired; /* it was asked for, and so was its other half */
};

struct step_matches {
    struct step_match *items;
    size_t count, capacity;
    bool any_paired;
};

static struct text family_of(const struct pairing_rule *rule)
{
    return (struct text){rule->name, strcspn(rule->name, ".")};
}

uint64_t pairing_rules_named(const struct pairing_rules *rules, const char *glob)
{
    uint64_t named = 0;

    for (size_t i = 0; i < rules->count; i++)
        if (glob_match(text_of(glob), text_of(rules->all[i].name)) ||
            glob_match(text_of(glob), family_of(&rules->all[i])))
            named |= UINT64_C(1) << i;
    return named;
}

uint64_t pairing_rules_for_programs(const struct pairing_rules *rules)
{
    uint64_t chosen = pairing_rules_named(rules, "cyg_profile");

    for (size_t i = 0; i < rules->count; i++)
        chosen |= (uint64_t)!rules->all[i].is_built_in << i;
    return chosen;
}

const char *pairing_rule_name(const struct pairing_rules *rules, size_t index)
{
    return index < rules->count ? rules->all[index].name : NULL;
}

static bool was_asked_as(const struct step_match *match, enum step_action action)
{
    return match->need->asked && match->step->action == action && !match->step->incidental;
}

static void find_pairs(struct step_matches *matches)
{
    struct step_match *last = matches->items + matches->count;

    for (struct step_match *start = matches->items; start < last; start++) {
        for (struct step_match *end = matches->items; was_asked_as(start, STEP_START) && end < last;
             end++)
            if (was_asked_as(end, STEP_END) &&
                (!start->star.length || !end->star.length || text_equal(start->star, end->star)))
                matches->any_paired = start->paired = end->paired = true;
    }
}

static struct step_matches find_matches(const struct pairing_rule *rule, struct pairing_need *needs,
                                        size_t count)
{
    struct step_matches found = {.items = must_calloc(1, sizeof *found.items), .capacity = 1};

    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < rule->step_count; j++) {
            struct step_match match = {.need = &needs[i], .step = &rule->steps[j]};
            if (step_matches(match.step, text_of(needs[i].name), &match.star))
                *ARRAY_PUSH(found) = match;
        }
    }
    return found;
}

/* Asking for the two halves of one system call does not bring in all the others. */
static bool goes_with_a_pair(const struct step_matches *matches, const struct step_match *match)
{
    if (match->step->incidental || match->step->action == STEP_NOTE)
        return true;
    for (size_t i = 0; i < matches->count; i++)
        if (matches->items[i].paired && text_equal(matches->items[i].star, match->star))
            return true;
    return false;
}

/* In a stack, a span that nothing can end would be taken for the parent of all that follow. */
static bool lacks_an_end(const struct step_matches *matches, const struct step_match *start)
{
    for (size_t i = 0; start->step->action == STEP_START && i < matches->count; i++)
        if (matches->items[i].step->action == STEP_END &&
            text_equal(matches->items[i].star, start->star))
            return false;
    return start->step->action == STEP_START;
}

static bool apply_rule(const struct step_matches *matches, uint64_t bit, bool wholly, bool is_stack)
{
    bool can_start = false;

    for (size_t i = 0; i < matches->count; i++)
        can_start |= matches->items[i].step->action == STEP_START;
    if (!can_start || (!wholly && !matches->any_paired))
        return false;
    for (const struct step_match *at = matches->items; at < matches->items + matches->count; at++) {
        if ((at->step->optional && !at->need->asked) ||
            (!wholly && !goes_with_a_pair(matches, at)) || (is_stack && lacks_an_end(matches, at)))
            continue;
        at->need->rules |= bit;
        at->need->anywhere |= at->step->anywhere;
    }
    return true;
}

uint64_t pairing_select(const struct pairing_rules *rules, uint64_t wanted, uint64_t allowed,
                        struct pairing_need *needs, size_t count)
{
    struct step_matches matches[PAIRING_RULES_MAX];
    uint64_t applied = 0;

    for (size_t i = 0; i < rules->count; i++) {
        matches[i] = find_matches(&rules->all[i], needs, count);
        if (allowed >> i & 1)
            find_pairs(&matches[i]);
        /* The rules of a family look at each other's spans, so they come together. */
        if (!strchr(rules->all[i].name, '.') || !(matches[i].any_paired || (wanted >> i & 1)))
            continue;
        char *family = text_dup(family_of(&rules->all[i]));
        wanted |= pairing_rules_named(rules, family);
        free(family);
    }
    for (size_t i = 0; i < rules->count; i++) {
        uint64_t bit = UINT64_C(1) << i;
        if (apply_rule(&matches[i], bit, wanted & bit, rules->all[i].overlap == OVERLAP_STACK))
            applied |= bit;
        free(matches[i].items);
    }
    return applied;
}

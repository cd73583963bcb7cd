/*
 * A filter as it was parsed, for those who hand parts of it to another engine, such as ftrace's.
 * weave-filter(7) says what each comparison means. The tree belongs to its filter.
 */
#pragma once

#include "metrics/event/attribute.h"
#include "metrics/event/level.h"
#include "metrics/filter/filter.h"

enum filter_kind {
    FILTER_AND, /* of two children or more */
    FILTER_OR,
    FILTER_NOT,
    FILTER_COMPARISON
};

enum filter_operator {
    OPERATOR_EQUAL,
    OPERATOR_NOT_EQUAL,
    OPERATOR_LESS,
    OPERATOR_LESS_OR_EQUAL,
    OPERATOR_GREATER,
    OPERATOR_GREATER_OR_EQUAL,
    OPERATOR_GLOB,
    OPERATOR_MATCH,
    OPERATOR_NOT_MATCH
};

struct filter_node {
    enum filter_kind kind;
    struct filter_node *child; /* the first */
    struct filter_node *next;  /* the parent's next child */

    /* A comparison: SUBJECT OPERATION VALUE. */
    struct attribute subject;
    enum filter_operator operation;
    struct field value; /* never FIELD_JSON; a length of time is FIELD_INT, in nanoseconds */
    enum level level;   /* that the value names, if the subject is the field `level` */

    /* Of =~ and !~. */
    struct regex *regex;
};

/* NULL if the filter passes everything. */
const struct filter_node *filter_tree(const struct filter *filter);

/* Each qa/unit/test_*.c is a program: it defines unit_suite(), and main.c runs it. */
#pragma once

#include <check.h>

Suite *unit_suite(void);

Suite *unit_suite_of(const char *name, const TTest *const *tests);

/* Defines unit_suite() from a list of START_TEST names. */
#define UNIT_SUITE(name, ...) \
    Suite *unit_suite(void) \
    { \
        const TTest *const tests[] = {__VA_ARGS__, NULL}; \
        return unit_suite_of(name, tests); \
    }

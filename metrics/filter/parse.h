/* From a filter's text to its tree. Private to metrics/filter/. */
#pragma once

#include "metrics/filter/tree.h"

/* Blank text gives a NULL tree. */
bool filter_parse(const char *text, struct filter_node **tree, struct error *error);
void filter_free_tree(struct filter_node *tree);

/* Folds events as the feed does, but after the view's filter, and apart by the view's fields. */
#pragma once

#include "client/dashboard/model/model.h"

/* All is borrowed. Any part may be NULL or empty. */
struct fold_rules {
    struct record_filter filter;
    const char *filter_text;
    const char *group, *colour; /* for attributes_named() */
};

/* 0 if the feed's own folds will do. */
uint64_t fold_rules_hash(const struct fold_rules *rules);

struct refolder *refolder_new(const struct model *model, const struct fold_rules *rules,
                              int64_t resolution);
void refolder_free(struct refolder *refolder);
/* The model gets the folds now and then, and the last of them from refolder_flush(). */
void refolder_add(struct refolder *refolder, const struct fold_rules *rules, struct model *model,
                  size_t host, const struct event *event);
void refolder_flush(struct refolder *refolder, struct model *model);

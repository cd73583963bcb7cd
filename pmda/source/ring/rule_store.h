/*
 * The rules that switch markers: those of weave.conf, and after them those stored into
 * weave.control. They are published in the ring directory, which also keeps the stored ones across
 * a restart. rule_store_add() is for any thread, and the rest for the source's.
 */
#pragma once

#include "pmda/ring/rules.h"
#include "pmda/source/ring/directory.h"
#include "pmda/source/source.h"

/* From [markers] and [rings]. */
struct ring_settings {
    uint32_t capacity; /* chunks */
    struct buffer rules;
};

struct ring_settings *ring_settings_read(const struct config *config, struct error *error);
void ring_settings_free(struct ring_settings *settings);

struct rule_store {
    pthread_mutex_t mutex; /* for the next two */
    struct buffer stored;
    bool has_changed;

    const struct ring_settings *settings;
    struct buffer text; /* as published */
    uint32_t edition;   /* goes up when `text` changes */
    ino_t inode;        /* of the published file */
};

void rule_store_open(struct rule_store *store, struct ring_files *files,
                     const struct ring_settings *settings);
void rule_store_close(struct rule_store *store);
void rule_store_configure(struct rule_store *store, const struct ring_settings *settings);

/* As the `control` of a source. */
int rule_store_add(struct rule_store *store, const struct control *control, struct error *error);

/* Drops the rules for processes that have gone. */
void rule_store_prune(struct rule_store *store, bool (*is_alive)(int32_t pid));

/* Brings `text` and the file up to date. */
void rule_store_publish(struct rule_store *store, struct ring_files *files);

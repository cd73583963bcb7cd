/*
 * The rules that switch markers: those of weave.conf, and after them those stored into
 * weave.control. They are published in the ring directory, which also keeps the stored ones across
 * a restart. rulebook_add() is for any thread, and the rest for the source's.
 */
#pragma once

#include "pmda/ring/rules.h"
#include "pmda/source/ring/finder.h"
#include "pmda/source/source.h"

/* From [markers] and [rings]. */
struct ring_settings {
    uint32_t capacity; /* chunks */
    struct buffer rules;
};

struct ring_settings *ring_settings_read(const struct config *config, struct error *error);
void ring_settings_free(struct ring_settings *settings);

struct rulebook {
    pthread_mutex_t mutex; /* for the next two */
    struct buffer stored;
    bool has_changed;

    const struct ring_settings *settings;
    struct buffer text; /* as published */
    uint32_t edition;   /* goes up when `text` changes */
    ino_t inode;        /* of the published file */
};

void rulebook_open(struct rulebook *book, struct finder *finder,
                   const struct ring_settings *settings);
void rulebook_close(struct rulebook *book);
void rulebook_configure(struct rulebook *book, const struct ring_settings *settings);

/* As the `control` of a source. */
int rulebook_add(struct rulebook *book, const struct control *control, struct error *error);

/* Drops the rules for processes that `has_markers` does not know. */
void rulebook_prune(struct rulebook *book, bool (*has_markers)(void *context, int32_t pid),
                    void *context);

/* Brings `text` and the file up to date. */
void rulebook_publish(struct rulebook *book, struct finder *finder);

/* The key `readers` of a source's section: the users and @groups who may see its events. */
#pragma once

#include "metrics/config/config.h"
#include "metrics/util/array.h"
#include "pmda/access/identity.h"

struct section_reader {
    uint32_t audience;
    uint32_t uid, gid; /* one of them is UID_UNKNOWN */
};

struct readers {
    ARRAY_OF(struct section_reader) all;
    bool has_groups;
};

/* Adds the readers of every section. It looks up users and groups, so it may block. */
bool readers_read(struct readers *readers, const struct config *config, struct error *error);

/* The `audience` of events from the section [kind name]. It is never 0, which nobody reads. */
uint32_t readers_audience(const char *kind, const char *name);

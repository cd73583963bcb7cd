/*
 * The archive of one recorded host. Once the allowance has stopped it, events are only counted,
 * and go into reports of loss. For one thread at a time.
 */
#pragma once

#include "client/feed/types/observer.h"
#include "client/record/allowance.h"

struct host_archive;

/* `first` is the host's first fetch, which is still to be added. NULL on failure. */
struct host_archive *host_archive_open(const char *base, const struct fetched *first,
                                       bool always_packs, struct allowance *allowance,
                                       struct error *error);

/* The host's context must be current. */
void host_archive_add(struct host_archive *archive, const struct fetched *fetched);

struct recorded_totals {
    struct event_count count;
    uint64_t packed; /* events that standard records could not keep up with */
    size_t archives, cut_short;
};

/* Marks the end if the last fetch said so, adds to `totals`, and frees the archive. */
void host_archive_close(struct host_archive *archive, struct recorded_totals *totals);

/*
 * The archive of one recorded host. Once the allowance has stopped it, events are only counted,
 * and go into reports of loss. For one thread at a time.
 */
#pragma once

#include "client/feed/types/observer.h"
#include "client/record/allowance.h"
#include "client/record/describer.h"

struct host_archive;

/* `first` is the host's first fetch, which is still to be added. NULL on failure. */
struct host_archive *host_archive_open(const char *base, const struct fetched *first,
                                       bool always_packs, struct allowance *allowance,
                                       struct error *error);

/* The host's context must be current. */
void host_archive_add(struct host_archive *archive, const struct fetched *fetched);
/* For a fetch of some time ago, with the facts of each of its sets. It needs no context. */
void host_archive_add_held(struct host_archive *archive, const struct fetched *fetched,
                           const struct set_facts *facts, bool packs);
/* As if the last fetch had said so. */
void host_archive_mark_whole(struct host_archive *archive);
void host_archive_report(struct host_archive *archive, const struct event *loss);

struct recorded_totals {
    struct event_count count;
    uint64_t packed; /* events that standard records could not keep up with */
    size_t archives, cut_short;
};

/* Marks the end if the last fetch said so, adds to `totals`, and frees the archive. */
void host_archive_close(struct host_archive *archive, struct recorded_totals *totals);

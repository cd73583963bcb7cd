/*
 * The archive of one recorded host. Once the allowance has stopped it, events are only counted,
 * and go into reports of loss. For one thread at a time.
 */
#pragma once

#include "client/feed/types/observer.h"
#include "client/record/allowance.h"
#include "client/record/describer.h"
#include "client/record/root_span.h"

struct host_archive;

/* `first` is the host's first fetch, which is still to be added. NULL on failure. */
struct host_archive *host_archive_open(const char *base, const struct fetched *first,
                                       bool always_packs, struct allowance *allowance,
                                       struct error *error);

/* Before the first fetch is added. It then looks out for that span, and does not count it as lost.
 */
void host_archive_watch_root(struct host_archive *archive, struct root_span *root);
/* After the last: writes the end of that span if the archive lacks it, even beyond the limit. */
void host_archive_end_root(struct host_archive *archive, const char *filter);
/* Whether its files still have their names. */
bool host_archive_is_in_place(const struct host_archive *archive);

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
    size_t archives, cut_short, gone;
};

/* Marks the end if the last fetch said so, adds to `totals`, and frees the archive. */
void host_archive_close(struct host_archive *archive, struct recorded_totals *totals);

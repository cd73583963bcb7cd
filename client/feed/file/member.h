/* One of a host's archives, open. For one thread, on which its context is then current. */
#pragma once

#include "client/archive/instances.h"
#include "client/feed/clock/first_clock.h"

/* All zeros is closed. */
struct archive_member {
    const struct archive *archive;
    struct archive_reader *reader;
    struct instance_names names;
    int context; /* for the metadata; PCP's error code if that is unreadable */
    int domain;  /* the agent's */
};

/* Closes the one that was open. */
void member_open(struct archive_member *member, const struct archive *archive);
void member_close(struct archive_member *member);

struct first_clock member_read_first_clock(const struct archive *archive);

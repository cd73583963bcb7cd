/* One of a host's archives, open. For one thread, on which its context is then current. */
#pragma once

#include "client/archive/instances.h"
#include "client/archive/reader.h"
#include "client/feed/clock/agent_clock.h"
#include "client/feed/clock/correction.h"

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

/* How the times at the archive's start are corrected. */
struct first_clock {
    struct agent_clock clock;
    bool has_probes;
    struct probe_burst probes;
};

struct first_clock member_read_first_clock(const struct archive *archive);

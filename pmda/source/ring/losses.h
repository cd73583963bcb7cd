/* Turns what producers have counted as dropped into records of loss. For the source's thread. */
#pragma once

#include "pmda/source/ring/file.h"

#include <sys/stat.h>

/* A .lost file, in which a producer without a ring counts. */
struct tally_file {
    struct ring_name name;
    enum ring_account account;
    struct tally_mark {
        uint64_t inode;
        int64_t made;  /* these two tell one file from its successor */
        int64_t count; /* reported so far */
        int64_t time;  /* of the last loss reported */
    } mark;
};

/* `time_shift` is that of the agent's time namespace. */
void losses_report_ring(struct ring_file *ring, struct sink *sink, int64_t time_shift);
void losses_report_tally(struct tally_file *tally, const struct stat *status, struct sink *sink);

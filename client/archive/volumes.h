/* A PCP archive on disk: its files, label and extent. It does not change once it is found. */
#pragma once

#include "client/archive/wire.h"

/* Our index by time is beside the archive, but no part of it. */
#define TIME_INDEX_ENDING ".weave-index"

struct file_identity {
    uint64_t inode;
    int64_t size, modified;
};

struct archive_volume {
    int number;
    char *path;
    off_t size; /* decompressed, as far as that is known */
    struct file_identity file;
    uid_t owner;
};

struct archive_position {
    size_t volume; /* an index into `volumes` */
    off_t offset;  /* 0 for the volume's first record */
};

struct archive {
    char *base; /* the name that libpcp knows it by */
    struct archive_label label;
    int64_t end; /* the time of its last record */
    struct archive_volume *volumes;
    size_t volume_count;
    bool is_growing;   /* pmweave was still writing it when it was found */
    bool is_cut_short; /* its index tells of records that are not there */
    bool lacks_start;  /* or of a volume before the first */
};

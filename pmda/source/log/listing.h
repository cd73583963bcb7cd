/*
 * Finds the files that a glob names, and their rotated forms, and refuses unsafe links.
 *
 * The agent may be root, and others may write in a log's directory. So the kernel follows no link
 * for us: each is read here, and one that a user made leads only to that user's own files.
 */
#pragma once

#include "metrics/util/hash_table.h"
#include "pmda/source/log/watcher.h"

#include <sys/types.h>

struct file_facts {
    uint64_t device, inode, size;
    int64_t born; /* 0 where the file system does not say */
    int64_t modified;
    int64_t changed; /* or renamed */
    uint32_t uid, gid, mode, links;
};

/* Of `name` in `directory`, not following a link; or of `directory` itself, given "". */
bool file_facts_read(int directory, const char *name, struct file_facts *facts);

/* When its contents began, as near as can be told. */
static inline int64_t file_facts_age(const struct file_facts *facts)
{
    return facts->born != 0 ? min_i64(facts->born, facts->modified) : facts->modified;
}

/* How a name relates to the glob; the closest first. */
enum found_kind {
    FOUND_MATCH,
    FOUND_ROTATED,    /* named as a rotation of a match */
    FOUND_COMPRESSED, /* the same, and compressed */
    FOUND_RELATED, /* named after a match in some other way; but for .tmp, listed with the others */
    FOUND_OTHER
};

/* A regular file. */
struct found_file {
    struct hash_link link;
    enum found_kind kind;
    char *path;
    const char *name; /* the end of `path` */
    int directory;
    struct file_facts facts;
    bool unsafe;

    /* The caller's. */
    bool taken;     /* it is being read */
    bool skipped;   /* it is known not to need reading */
    bool rewritten; /* what it holds is new, though the file is not */
};

/* Why something is not read. `cause` is a constant, and NULL for none. */
struct listing_problem {
    const char *cause;
    char *path;
};

struct listing {
    /* Set by the caller, who zeroes the rest. */
    const struct watcher *watcher; /* comes to watch the directories */
    bool with_others;

    ARRAY_OF(struct found_file) files;
    struct hash_table by_inode;
    ARRAY_OF(int) directories; /* in which files were looked for */
    size_t visits;
    struct listing_problem failure; /* a file is or may be there, and cannot be read */
    struct listing_problem absence; /* what is there instead of a file */
};

/* `glob` is an absolute path. The component ** stands for any number of directories. */
void listing_add(struct listing *listing, const char *glob);
/* After the last listing_add(). It puts the shortest names first. */
void listing_finish(struct listing *listing);

/* The next file with that inode number, on any device: the first if `after` is NULL. */
static inline struct found_file *listing_find(const struct listing *listing, uint64_t inode,
                                              const struct found_file *after)
{
    return hash_table_find(&listing->by_inode, inode, after);
}

void listing_clear(struct listing *listing);

/* Keeps the first failure only. */
void listing_fail(struct listing *listing, const char *cause, const char *path);

/* A descriptor for reading, or -1 with the failure noted in `listing`. */
int listing_open(struct listing *listing, const struct found_file *file);

/* Whether its name looks like a rotation's, even if the glob matches it. It is slow. */
bool listing_is_rotation(const struct listing *listing, const struct found_file *file);

/* Whether a name in the directories has come or gone since the wall time `since`. */
bool listing_changed_since(const struct listing *listing, int64_t since);

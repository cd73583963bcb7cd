#include "pmda/source/log/listing.h"

#include "pmda/source/log/names.h"
#include "pmda/source/log/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    DIRECTORIES_MAX = 2000,
    VISITS_MAX = 50000,
    DEPTH_MAX = 100 /* of directories and links */
};

#define NOBODY UINT32_MAX
#define UNSAFE_LINK "unsafe link"

/* A directory that the walk has come to. */
struct walk_step {
    int directory;
    const char *path; /* for messages; "" is the root */
    int depth;
    uint32_t link_owner; /* the user who made a link on the way here, or NOBODY */
};

/* Anyone can set a file's time to anything. */
static int64_t time_of(struct statx_timestamp stamp)
{
    return max_i64(0, min_i64(stamp.tv_sec, INT64_MAX / SECOND - 1)) * SECOND + stamp.tv_nsec;
}

bool file_facts_read(int directory, const char *name, struct file_facts *facts)
{
    struct statx status;
    if (statx(directory, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME,
              &status) != 0)
        return false;
    *facts = (struct file_facts){
        .device = makedev(status.stx_dev_major, status.stx_dev_minor),
        .inode = status.stx_ino,
        .size = status.stx_size,
        .born = status.stx_mask & STATX_BTIME ? time_of(status.stx_btime) : 0,
        .modified = time_of(status.stx_mtime),
        .changed = time_of(status.stx_ctime),
        .uid = status.stx_uid,
        .gid = status.stx_gid,
        .mode = status.stx_mode,
        .links = status.stx_nlink,
    };
    return true;
}

static void note(struct listing_problem *problem, const char *cause, const char *path,
                 const char *name)
{
    if (!problem->cause)
        *problem =
            (struct listing_problem){cause, must_format("%s%s%s", path, *name ? "/" : "", name)};
}

void listing_fail(struct listing *listing, const char *cause, const char *path)
{
    note(&listing->failure, cause, path, "");
}

static void note_errno(struct listing *listing, const char *path, const char *name)
{
    if (errno != ENOENT)
        note(&listing->failure, log_state_of_error(errno), path, name);
}

static bool is_trusted(uint32_t uid)
{
    return uid == 0 || uid == geteuid();
}

static bool is_shared(const struct file_facts *directory)
{
    return (directory->mode & (S_IWGRP | S_IWOTH)) != 0;
}

/* Whether someone who may not read the file could have put it here, by a link of either kind. */
static bool may_be_planted(const struct file_facts *file, const struct file_facts *directory,
                           uint32_t link_owner)
{
    if (link_owner != NOBODY && file->uid != link_owner)
        return true;
    if (!is_trusted(directory->uid) && file->uid != directory->uid)
        return file->links > 1 || !(file->mode & S_IROTH);
    return is_shared(directory) && file->links > 1;
}

static void walk(struct listing *listing, const struct walk_step *step, const char *glob);

/* Reads the link's owner and target from one descriptor, so that it cannot be swapped between. */
static bool read_link(const struct walk_step *step, const char *name, struct file_facts *facts,
                      char target[PATH_MAX])
{
    int link = openat(step->directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (link < 0)
        return false;
    ssize_t length = file_facts_read(link, "", facts) ? readlinkat(link, "", target, PATH_MAX) : -1;
    close(link);
    if (length <= 0 || length == PATH_MAX)
        return false;
    target[length] = '\0';
    return true;
}

/* `rest` is what the glob has after the link's name, from its slash on. */
static void follow_link(struct listing *listing, const struct walk_step *step, const char *name,
                        const char *rest)
{
    struct file_facts link;
    char target[PATH_MAX];
    if (!read_link(step, name, &link, target))
        return;
    struct walk_step next = *step;
    next.depth++;
    if (!is_trusted(link.uid))
        next.link_owner = link.uid;
    if (link.links > 1 || (step->link_owner != NOBODY && next.link_owner != step->link_owner)) {
        note(&listing->failure, UNSAFE_LINK, step->path, name);
        return;
    }
    struct buffer glob = {0};
    log_name_escape(&glob, target);
    buffer_add_text(&glob, text_of(rest));
    walk(listing, &next, buffer_string(&glob));
    buffer_free(&glob);
}

static void descend(struct listing *listing, const struct walk_step *step, const char *name,
                    const char *glob)
{
    int directory = openat(step->directory, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0) {
        note_errno(listing, step->path, name);
        return;
    }
    char *path = name[0] == '/' ? must_strdup("") : must_format("%s/%s", step->path, name);
    walk(listing, &(struct walk_step){directory, path, step->depth + 1, step->link_owner}, glob);
    free(path);
    close(directory);
}

/* `rest` starts with a slash. False if `name` is not there. */
static bool pass_through(struct listing *listing, const struct walk_step *step, const char *name,
                         const char *rest)
{
    struct file_facts facts;
    if (!file_facts_read(step->directory, name, &facts)) {
        note_errno(listing, step->path, name);
        return false;
    }
    if (S_ISLNK(facts.mode))
        follow_link(listing, step, name, rest);
    else if (S_ISDIR(facts.mode))
        descend(listing, step, name, rest + strspn(rest, "/"));
    return true;
}

static DIR *open_names(const struct walk_step *step)
{
    int directory = openat(step->directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *names = directory < 0 ? NULL : fdopendir(directory);
    if (!names && directory >= 0)
        close(directory);
    return names;
}

static const char *next_name(DIR *names)
{
    for (const struct dirent *entry; (entry = readdir(names));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    return NULL;
}

/* `glob` is `part` and then `rest`. */
static void walk_wildcard(struct listing *listing, const struct walk_step *step, const char *glob,
                          const char *part, const char *rest)
{
    bool recursive = strcmp(part, "**") == 0;
    watcher_add_directory(listing->watcher, step->directory, false);
    if (recursive)
        walk(listing, step, rest + strspn(rest, "/"));
    DIR *names = open_names(step);
    if (!names) {
        note_errno(listing, step->path, "");
        return;
    }
    for (const char *name; (name = next_name(names));) {
        struct file_facts facts;
        if (fnmatch(part, name, FNM_PERIOD) != 0)
            continue;
        if (!recursive)
            pass_through(listing, step, name, rest);
        else if (file_facts_read(step->directory, name, &facts) && S_ISDIR(facts.mode))
            descend(listing, step, name, glob);
    }
    closedir(names);
}

static const char *why_no_log(const struct file_facts *facts, const char *name)
{
    if (S_ISREG(facts->mode))
        return name[log_name_uncompressed(name)] ? "compressed" : NULL;
    return S_ISDIR(facts->mode)    ? "is a directory"
           : S_ISFIFO(facts->mode) ? "is a FIFO"
                                   : "not a regular file";
}

static void add_file(struct listing *listing, const struct walk_step *step,
                     const struct file_facts *directory, const char *name, enum found_kind kind)
{
    struct file_facts facts;
    if (!file_facts_read(step->directory, name, &facts)) {
        if (kind == FOUND_MATCH)
            note_errno(listing, step->path, name);
        return;
    }
    if (kind == FOUND_MATCH && S_ISLNK(facts.mode)) {
        follow_link(listing, step, name, "");
        return;
    }
    if (kind == FOUND_MATCH && why_no_log(&facts, name)) {
        note(&listing->absence, why_no_log(&facts, name), step->path, name);
        kind = FOUND_COMPRESSED;
    }
    if (!S_ISREG(facts.mode))
        return;
    char *path = must_format("%s/%s", step->path, name);
    *ARRAY_PUSH(listing->files) = (struct found_file){
        .kind = kind,
        .path = path,
        .name = path + strlen(step->path) + 1,
        .directory = step->directory,
        .facts = facts,
        .unsafe = may_be_planted(&facts, directory, step->link_owner),
    };
}

static enum found_kind kind_of(const struct listing *listing, const char *glob, const char *name)
{
    size_t length = log_name_uncompressed(name);
    if (fnmatch(glob, name, FNM_PERIOD) == 0)
        return FOUND_MATCH;
    if (log_name_is_rotated(glob, name, length))
        return name[length] ? FOUND_COMPRESSED : FOUND_ROTATED;
    bool is_wanted = listing->with_others || name[log_name_without_tmp(name)];
    return is_wanted && log_name_is_related(glob, name) ? FOUND_RELATED : FOUND_OTHER;
}

/* The end of the walk. `literal` is NULL if `glob` has wildcards. */
static void list_files(struct listing *listing, struct walk_step step, const char *glob,
                       const char *literal)
{
    struct file_facts directory;
    if (!file_facts_read(step.directory, "", &directory) ||
        (step.directory = fcntl(step.directory, F_DUPFD_CLOEXEC, 0)) < 0) {
        note_errno(listing, step.path, "");
        return;
    }
    *ARRAY_PUSH(listing->directories) = step.directory;
    watcher_add_directory(listing->watcher, step.directory, true);

    /* A directory may let us open a name and not list it. */
    if (literal)
        add_file(listing, &step, &directory, literal, FOUND_MATCH);
    DIR *names = open_names(&step);
    if (!names) {
        if (!literal)
            note_errno(listing, step.path, "");
        return;
    }
    for (const char *name; (name = next_name(names));) {
        enum found_kind kind = kind_of(listing, glob, name);
        if (kind == FOUND_MATCH ? !literal : kind != FOUND_OTHER || listing->with_others)
            add_file(listing, &step, &directory, name, kind);
    }
    closedir(names);
}

static void walk(struct listing *listing, const struct walk_step *step, const char *glob)
{
    if (step->depth > DEPTH_MAX || ++listing->visits > VISITS_MAX ||
        listing->directories.count >= DIRECTORIES_MAX) {
        listing_fail(listing, "too many directories or links", step->path);
        return;
    }
    if (glob[0] == '/') {
        descend(listing, step, "/", glob + strspn(glob, "/"));
        return;
    }
    const char *rest = strchrnul(glob, '/');
    char *part = text_dup((struct text){glob, (size_t)(rest - glob)});
    char *literal = log_name_literal(part);
    if (*rest == '\0')
        list_files(listing, *step, part, literal);
    else if (!literal)
        walk_wildcard(listing, step, glob, part, rest);
    else if (!pass_through(listing, step, literal, rest))
        watcher_add_directory(listing->watcher, step->directory, false);
    free(literal);
    free(part);
}

void listing_add(struct listing *listing, const char *glob)
{
    walk(listing, &(struct walk_step){AT_FDCWD, "", 0, NOBODY}, glob);
}

static int shortest_name_first(const void *a, const void *b)
{
    const struct found_file *one = a, *other = b;
    return ORDER(strlen(one->name), strlen(other->name));
}

void listing_finish(struct listing *listing)
{
    ARRAY_SORT(listing->files, shortest_name_first);
    for (size_t i = 0; i < listing->files.count; i++) {
        struct found_file *file = &listing->files.items[i];
        hash_table_insert(&listing->by_inode, &file->link, file->facts.inode);
    }
}

void listing_clear(struct listing *listing)
{
    for (size_t i = 0; i < listing->files.count; i++)
        free(listing->files.items[i].path);
    for (size_t i = 0; i < listing->directories.count; i++)
        close(listing->directories.items[i]);
    hash_table_free(&listing->by_inode);
    free(listing->files.items);
    free(listing->directories.items);
    free(listing->failure.path);
    free(listing->absence.path);
}

int listing_open(struct listing *listing, const struct found_file *file)
{
    if (file->unsafe) {
        listing_fail(listing, UNSAFE_LINK, file->path);
        return -1;
    }
    int opened = openat(file->directory, file->name,
                        O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (opened < 0) {
        note_errno(listing, file->path, "");
        return -1;
    }
    /* What was judged safe must be what was opened. If not, the next listing will tell. */
    struct file_facts facts;
    if (file_facts_read(opened, "", &facts) && facts.device == file->facts.device &&
        facts.inode == file->facts.inode && facts.born == file->facts.born &&
        facts.uid == file->facts.uid && facts.mode == file->facts.mode &&
        facts.links <= file->facts.links)
        return opened;
    close(opened);
    return -1;
}

bool listing_is_rotation(const struct listing *listing, const struct found_file *file)
{
    for (size_t i = 0; i < listing->files.count; i++)
        if (log_name_derives_from(file->name, listing->files.items[i].name))
            return true;
    return log_name_is_rotated("*", file->name, strlen(file->name));
}

bool listing_changed_since(const struct listing *listing, int64_t since)
{
    struct file_facts facts;
    for (size_t i = 0; i < listing->directories.count; i++)
        if (!file_facts_read(listing->directories.items[i], "", &facts) || facts.modified >= since)
            return true;
    return false;
}

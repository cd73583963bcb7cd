#include "pmda/source/ring/directory.h"

#include "pmda/counters/registry.h"
#include "pmda/clock/clock.h"
#include "pmda/ring/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    DIRECTORY_MODE = 03733,
    SCAN_ALLOWANCE = 1 << 16,      /* names at one go */
    LOOK_COST = 32,                /* what a name counts as if its file has to be looked at */
    DESCRIPTORS_WANTED = 56 << 10, /* a process may have only 64 Ki mappings */
    DESCRIPTORS_FOR_OTHERS = 8 << 10,
    SHARED_FOR_A_USER = 8,
    TALLIES_MAX = 1536
};

static void open_directory(struct ring_files *files)
{
    if (mkdir(files->path, 0700) == 0)
        chmod(files->path, DIRECTORY_MODE);
    int reason = errno;
    files->directory = opendir(files->path);
    if (!files->directory)
        error_set(&files->problem, "cannot use the ring directory %s: %s", files->path,
                  strerror(reason == EEXIST ? errno : reason));
}

/* Each ring is kept open, so that its lock can be tested even after it is deleted. */
static size_t allow_more_descriptors(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    size_t count = min_size(limit.rlim_max, DESCRIPTORS_WANTED);
    if (limit.rlim_cur < count)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){count, limit.rlim_max});
    return count - min_size(count / 2, DESCRIPTORS_FOR_OTHERS);
}

void ring_files_open(struct ring_files *files, const char *path, struct sink *sink)
{
    *files = (struct ring_files){.path = path,
                                 .sink = sink,
                                 .rings_max = allow_more_descriptors(),
                                 .tallies.value_size = sizeof(struct tally_file)};
    system_boot_id(files->boot);
    open_directory(files);
    registry_post_string(METRIC_RING_ERROR, NULL, "");
    registry_post_int(METRIC_RING_REFUSED, NULL, 0);
}

static void forget_idle_users(struct ring_files *files)
{
    if (!files->may_have_ringless_user)
        return;
    files->may_have_ringless_user = false;
    for (struct ring_user **link = &files->users, *user; (user = *link);) {
        if (user->ring_count) {
            link = &user->next;
        } else {
            *link = user->next;
            free(user);
        }
    }
}

size_t ring_files_sort_users(struct ring_files *files)
{
    struct ring_user *quiet = NULL, **busy_end = &files->users, **quiet_end = &quiet;
    size_t count = 0;
    for (struct ring_user *user = files->users; user; user = user->next) {
        struct ring_user ***end = user->is_busy ? &busy_end : &quiet_end;
        **end = user;
        *end = &user->next;
        count += !user->is_busy;
    }
    *quiet_end = NULL;
    *busy_end = quiet;
    return count;
}

void ring_files_close(struct ring_files *files)
{
    forget_idle_users(files);
    hash_table_free(&files->rings);
    table_clear(&files->tallies);
    table_clear(&files->unreadable);
    if (files->directory)
        closedir(files->directory);
}

/* Returns what follows "[PREFIX.]UID.BOOT.", or NULL. */
static const char *parse_name(const struct ring_files *files, const char *text,
                              struct ring_name *name)
{
    if (strlen(text) >= sizeof name->text)
        return NULL;
    *name = (struct ring_name){.role = RING_SHARED};
    memcpy(name->text, text, strlen(text) + 1);
    if (text_starts_with(text_of(text), TEXT(RING_LOSSES_PREFIX)))
        name->role = RING_LOSSES;
    else if (text[0] == 'p' && text[1 + strspn(text + 1, "0123456789")] == '.')
        name->role = RING_PRIVATE;
    if (name->role != RING_SHARED)
        text = strchr(text, '.') + 1;

    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 10 || text[digits] != '.' || (digits > 1 && text[0] == '0') ||
        strtoull(text, NULL, 10) >= UID_UNKNOWN)
        return NULL;
    const char *boot = text + digits + 1;
    if (strspn(boot, "0123456789abcdef") != RING_BOOT_LENGTH || boot[RING_BOOT_LENGTH] != '.')
        return NULL;
    name->uid = strtoull(text, NULL, 10);
    name->is_of_this_boot =
        memcmp(boot, files->boot, RING_BOOT_LENGTH) == 0 || strspn(boot, "0") == RING_BOOT_LENGTH;
    return boot + RING_BOOT_LENGTH + 1;
}

bool ring_files_clear_name(struct ring_files *files, const char *name)
{
    int fd = dirfd(files->directory);
    char aside[32];
    snprintf(aside, sizeof aside, "refused.%" PRIx64, (uint64_t)clock_raw_now());
    return unlinkat(fd, name, 0) == 0 || errno == ENOENT || unlinkat(fd, name, AT_REMOVEDIR) == 0 ||
           renameat(fd, name, fd, aside) == 0;
}

/* Anything else under such a name would keep its user from tracing, and is removed. */
static bool is_genuine(struct ring_files *files, const struct ring_name *name, struct stat *status)
{
    if (fstatat(dirfd(files->directory), name->text, status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    bool is_users = S_ISREG(status->st_mode) && status->st_uid == name->uid;
    if (is_users && status->st_nlink <= 1)
        return true;
    if (!ring_files_clear_name(files, name->text)) {
        error_set(&files->problem, "cannot remove %s/%s, which is not a ring: %s", files->path,
                  name->text, strerror(errno));
        return false;
    }
    registry_post_int(METRIC_RING_REFUSED, NULL, (int64_t)++files->refused);
    /* A writer in a user namespace may not know its own number, and so take another's name. */
    if (is_users || (S_ISREG(status->st_mode) && status->st_nlink == 1))
        report_uncounted_loss(files->sink, status->st_uid, LOSS_RING_DAMAGED);
    return false;
}

/* Notes that it is still there. */
static bool is_known(const struct ring_files *files, ino_t inode, const char *name)
{
    struct ring_file *ring = NULL;
    while ((ring = hash_table_find(&files->rings, inode, ring))) {
        if (strcmp(ring->name.text, name) == 0) {
            ring->last_scan = files->scans;
            return true;
        }
    }
    return false;
}

/* The user becomes a busy one. */
static struct ring_user *find_user(struct ring_files *files, uint32_t uid)
{
    struct ring_user **link = &files->users;
    while (*link && (*link)->uid != uid)
        link = &(*link)->next;
    struct ring_user *user = *link;
    if (user) {
        *link = user->next;
    } else {
        user = must_calloc(1, sizeof *user);
        user->uid = uid;
        user->posted_size = -1;
        TAILQ_INIT(&user->rings);
        files->may_have_ringless_user = true;
    }
    user->is_busy = true;
    user->next = files->users;
    return files->users = user;
}

static void refuse_unreadable(struct ring_files *files, const struct ring_name *name)
{
    bool is_new;
    error_set(&files->problem, "cannot open %s/%s: %s", files->path, name->text, strerror(errno));
    if (errno != EACCES)
        return;
    table_add(&files->unreadable, KEY_OF(name->uid), &is_new);
    if (is_new)
        report_uncounted_loss(files->sink, name->uid, LOSS_NO_RING);
}

static void consider_ring(struct ring_files *files, const struct ring_name *name, ino_t inode,
                          bool is_empty)
{
    struct ring_user *user = find_user(files, name->uid);
    bool is_shared = name->role != RING_PRIVATE;
    if (!ring_files_have_room(files, user) ||
        (is_shared && user->shared_count >= SHARED_FOR_A_USER)) {
        error_set(&files->problem, "too many rings in %s: some wait their turn", files->path);
        return;
    }
    struct stat opened;
    int fd = openat(dirfd(files->directory), name->text,
                    O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0) {
        files->scanned_time = 0; /* its maker may be about to let us in */
        if (errno != ENOENT && !is_empty)
            refuse_unreadable(files, name);
        return;
    }
    if (fstat(fd, &opened) != 0 || opened.st_ino != inode || !S_ISREG(opened.st_mode) ||
        opened.st_uid != name->uid) {
        close(fd);
        return;
    }
    struct ring_file *ring = ring_file_new(name, fd);
    hash_table_insert(&files->rings, &ring->by_inode, inode);
    TAILQ_INSERT_TAIL(&user->rings, ring, of_user);
    user->ring_count++;
    user->shared_count += is_shared;
}

static void consider_tally(struct ring_files *files, const struct ring_name *name,
                           enum ring_account account)
{
    if (table_has(&files->tallies, text_of(name->text)))
        return;
    if (files->tallies.count >= TALLIES_MAX) {
        error_set(&files->problem, "too many .lost files in %s: some losses wait their turn",
                  files->path);
        return;
    }
    struct tally_file *tally =
        table_value(&files->tallies, table_add(&files->tallies, text_of(name->text), NULL));
    *tally = (struct tally_file){.name = *name, .account = account};
    ring_name_get_bookmark(name, files->sink, &tally->mark, sizeof tally->mark);
}

/* Returns what it counts as against SCAN_ALLOWANCE. */
static int consider(struct ring_files *files, const struct dirent *entry)
{
    static const char *const tallies[RING_ACCOUNTS] = RING_TALLY_ENDINGS;
    struct ring_name name;
    struct stat status;
    const char *ending = is_known(files, entry->d_ino, entry->d_name)
                             ? NULL
                             : parse_name(files, entry->d_name, &name);
    if (!ending)
        return 1;
    name.is_version_1 = name.role == RING_SHARED && strcmp(ending, "v1.ring") == 0;
    if ((name.is_version_1 || strcmp(ending, RING_ENDING) == 0) &&
        is_genuine(files, &name, &status) && !is_known(files, status.st_ino, name.text))
        consider_ring(files, &name, status.st_ino, status.st_size == 0);
    for (int account = 0; account < RING_ACCOUNTS && name.role == RING_SHARED; account++)
        if (strcmp(ending, tallies[account]) == 0)
            consider_tally(files, &name, account);
    return LOOK_COST;
}

static void read_tallies(struct ring_files *files)
{
    for (uint32_t id = 0; id < table_limit(&files->tallies); id++) {
        struct tally_file *tally = table_value(&files->tallies, id);
        struct stat status;
        if (!tally)
            continue;
        if (files->directory && is_genuine(files, &tally->name, &status)) {
            losses_report_tally(tally, &status, files->sink);
            if (tally->name.is_of_this_boot || !ring_files_clear_name(files, tally->name.text))
                continue;
        }
        forget_ring_bookmark(files->sink, ring_name_bookmark_key(&tally->name));
        table_remove(&files->tallies, id);
    }
}

static bool is_bookmark_used(const struct ring_files *files, uint64_t key)
{
    for (const struct ring_user *user = files->users; user; user = user->next)
        FOR_EACH_RING (ring, user)
            if (ring_name_bookmark_key(&ring->name) == key)
                return true;
    for (uint32_t id = 0; id < table_limit(&files->tallies); id++) {
        const struct tally_file *tally = table_value(&files->tallies, id);
        if (tally && ring_name_bookmark_key(&tally->name) == key)
            return true;
    }
    return false;
}

/* Those of files that went while no agent was running. */
static void forget_stale_bookmarks(struct ring_files *files)
{
    size_t count;
    struct bookmark *all = sink_bookmarks(files->sink, &count);
    for (size_t i = 0; i < count; i++)
        if (!is_bookmark_used(files, all[i].key))
            forget_ring_bookmark(files->sink, all[i].key);
    free(all);
}

static void end_scan(struct ring_files *files)
{
    read_tallies(files);
    if (files->problem.message[0])
        files->scanned_time = 0;
    else if (!files->known_until)
        forget_stale_bookmarks(files);
    files->known_until = files->scan_began;
    if (strcmp(files->problem.message, files->last_problem.message) != 0) {
        registry_post_string(METRIC_RING_ERROR, NULL, files->problem.message);
        if (files->problem.message[0])
            pmNotifyErr(LOG_WARNING, "%s", files->problem.message);
        files->last_problem = files->problem;
    }
    files->problem.message[0] = '\0';
}

/* A program that starts while the directory is missing is not traced. */
static void report_removal(struct ring_files *files)
{
    pmNotifyErr(LOG_WARNING, "the ring directory %s was removed or replaced", files->path);
    find_user(files, geteuid());
    for (const struct ring_user *user = files->users; user; user = user->next)
        report_uncounted_loss(files->sink, user->uid, LOSS_NO_RING);
}

/* Returns whether the directory has to be read. */
static bool follow_directory(struct ring_files *files)
{
    struct stat named, held;
    if (files->directory && stat(files->path, &named) == 0 &&
        fstat(dirfd(files->directory), &held) == 0 && named.st_ino == held.st_ino &&
        named.st_dev == held.st_dev) {
        /* A second change within a tick of the filesystem's clock would leave the same time.
         * That is the kernel's coarse clock, unless the filesystem keeps only seconds. */
        int64_t tick = held.st_ctim.tv_nsec ? 0 : 2 * SECOND;
        int64_t time = held.st_ctim.tv_sec * SECOND + held.st_ctim.tv_nsec;
        if (time == files->scanned_time)
            return false;
        files->scanned_time = system_clock(CLOCK_REALTIME_COARSE) - time > tick ? time : 0;
        return true;
    }
    if (files->directory) {
        closedir(files->directory);
        report_removal(files);
    }
    open_directory(files);
    files->scanned_time = 0;
    return files->directory;
}

void ring_files_scan(struct ring_files *files)
{
    if (!files->is_scanning) {
        files->scan_began = clock_raw_now();
        files->is_scanning = follow_directory(files);
        if (files->is_scanning) {
            rewinddir(files->directory);
            files->scans++;
        }
    }
    for (int work = 0; files->is_scanning && work < SCAN_ALLOWANCE;) {
        const struct dirent *entry = readdir(files->directory);
        files->is_scanning = entry;
        work += entry ? consider(files, entry) : 0;
    }
    forget_idle_users(files);
    if (!files->is_scanning)
        end_scan(files);
}

void ring_files_remove(struct ring_files *files, struct ring_user *user, struct ring_file *ring,
                       bool unlink)
{
    struct stat status;
    bool is_shared = ring->name.role != RING_PRIVATE;
    if (unlink && files->directory &&
        fstatat(dirfd(files->directory), ring->name.text, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_ino == ring->by_inode.hash && ring_files_clear_name(files, ring->name.text) &&
        is_shared)
        forget_ring_bookmark(files->sink, ring_name_bookmark_key(&ring->name));
    hash_table_remove(&files->rings, &ring->by_inode);
    TAILQ_REMOVE(&user->rings, ring, of_user);
    files->may_have_ringless_user |= --user->ring_count == 0;
    user->shared_count -= is_shared;
    ring_file_free(ring);
}

#include "pmda/source/ring/finder.h"

#include "pmda/counters/registry.h"
#include "pmda/clock/clock.h"
#include "pmda/ring/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    DIRECTORY_MODE = 03733,
    ENTRIES_AT_ONCE = 1024,
    RINGS_MAX = 512,
    RINGS_FOR_A_USER = 8,
    TALLIES_MAX = 1536
};

static void open_directory(struct finder *finder)
{
    if (mkdir(finder->path, 0700) == 0)
        chmod(finder->path, DIRECTORY_MODE);
    int reason = errno;
    finder->directory = opendir(finder->path);
    if (!finder->directory)
        error_set(&finder->problem, "cannot use the ring directory %s: %s", finder->path,
                  strerror(reason == EEXIST ? errno : reason));
}

void finder_open(struct finder *finder, const char *path, struct sink *sink)
{
    *finder = (struct finder){.path = path, .sink = sink};
    system_boot_id(finder->boot);
    open_directory(finder);
    registry_post_string(METRIC_RING_ERROR, NULL, "");
    registry_post_int(METRIC_RING_REFUSED, NULL, 0);
}

void finder_close(struct finder *finder)
{
    for (struct tally_file *tally = finder->tallies, *next; tally; tally = next) {
        next = tally->next;
        free(tally);
    }
    if (finder->directory)
        closedir(finder->directory);
}

/* Returns what follows "UID.BOOT.v1.", or NULL. */
static const char *parse_name(const struct finder *finder, const char *text, struct file_name *name)
{
    static const char version[] = "." RING_VERSION_TAG ".";
    size_t digits = strspn(text, "0123456789");
    if (strlen(text) >= sizeof name->text || digits == 0 || digits > 10 || text[digits] != '.' ||
        (digits > 1 && text[0] == '0') || strtoull(text, NULL, 10) >= UID_UNKNOWN)
        return NULL;
    const char *boot = text + digits + 1;
    if (strspn(boot, "0123456789abcdef") != RING_BOOT_LENGTH ||
        strncmp(boot + RING_BOOT_LENGTH, version, strlen(version)) != 0)
        return NULL;
    memcpy(name->text, text, strlen(text) + 1);
    name->uid = strtoull(text, NULL, 10);
    name->is_of_this_boot =
        memcmp(boot, finder->boot, RING_BOOT_LENGTH) == 0 || strspn(boot, "0") == RING_BOOT_LENGTH;
    return boot + RING_BOOT_LENGTH + strlen(version);
}

bool finder_clear_name(struct finder *finder, const char *name)
{
    int fd = dirfd(finder->directory);
    char aside[32];
    snprintf(aside, sizeof aside, "refused.%" PRIx64, (uint64_t)clock_raw_now());
    return unlinkat(fd, name, 0) == 0 || errno == ENOENT || unlinkat(fd, name, AT_REMOVEDIR) == 0 ||
           renameat(fd, name, fd, aside) == 0;
}

/* Anything else under such a name would keep its user from tracing, and is removed. */
static bool is_genuine(struct finder *finder, const struct file_name *name, struct stat *status)
{
    if (fstatat(dirfd(finder->directory), name->text, status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    bool is_users = S_ISREG(status->st_mode) && status->st_uid == name->uid;
    if (is_users && status->st_nlink <= 1)
        return true;
    if (!finder_clear_name(finder, name->text)) {
        error_set(&finder->problem, "cannot remove %s/%s, which is not a ring: %s", finder->path,
                  name->text, strerror(errno));
        return false;
    }
    registry_post_int(METRIC_RING_REFUSED, NULL, (int64_t)++finder->refused);
    /* A writer in a user namespace may not know its own number, and so take another's name. */
    if (is_users || (S_ISREG(status->st_mode) && status->st_nlink == 1))
        report_damage(finder->sink, status->st_uid);
    return false;
}

static void consider_ring(struct finder *finder, const struct file_name *name)
{
    struct stat status, opened;
    size_t all = 0, users = 0;
    if (!is_genuine(finder, name, &status))
        return;
    for (const struct ring_file *ring = finder->rings; ring; ring = ring->next) {
        if (ring->inode == status.st_ino)
            return;
        all++;
        users += ring->name.uid == name->uid;
    }
    if (all >= RINGS_MAX || users >= RINGS_FOR_A_USER) {
        error_set(&finder->problem, "too many rings in %s: some wait their turn", finder->path);
        return;
    }

    int fd = openat(dirfd(finder->directory), name->text,
                    O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0) {
        if (errno != ENOENT && status.st_size > 0)
            error_set(&finder->problem, "cannot open %s/%s: %s", finder->path, name->text,
                      strerror(errno));
        return;
    }
    if (fstat(fd, &opened) != 0 || opened.st_ino != status.st_ino || !S_ISREG(opened.st_mode) ||
        opened.st_uid != name->uid) {
        close(fd);
        return;
    }
    /* Last, since a span may have started in the ring that this one replaces. */
    struct ring_file **link = &finder->rings;
    while (*link)
        link = &(*link)->next;
    *link = ring_file_new(name, fd, opened.st_ino);
}

static void consider_tally(struct finder *finder, const struct file_name *name,
                           enum ring_account account)
{
    struct stat status;
    if (!is_genuine(finder, name, &status))
        return;
    struct tally_file *tally = finder->tallies;
    size_t count = 0;
    for (; tally && strcmp(tally->name.text, name->text) != 0; tally = tally->next)
        count++;
    if (!tally) {
        if (count >= TALLIES_MAX) {
            error_set(&finder->problem, "too many .lost files in %s: some losses go unreported",
                      finder->path);
            return;
        }
        tally = must_calloc(1, sizeof *tally);
        *tally = (struct tally_file){.next = finder->tallies, .name = *name, .account = account};
        file_name_get_bookmark(name, finder->sink, &tally->mark, sizeof tally->mark);
        finder->tallies = tally;
    }
    losses_report_tally(tally, &status, finder->sink);
    tally->was_found = name->is_of_this_boot || !finder_clear_name(finder, name->text);
}

static void consider(struct finder *finder, const char *text)
{
    static const char *const tallies[RING_ACCOUNTS] = RING_TALLY_ENDINGS;
    struct file_name name;
    const char *ending = parse_name(finder, text, &name);
    if (!ending)
        return;
    if (strcmp(ending, "ring") == 0)
        consider_ring(finder, &name);
    for (int account = 0; account < RING_ACCOUNTS; account++)
        if (strcmp(ending, tallies[account]) == 0)
            consider_tally(finder, &name, account);
}

static void forget_missing_tallies(struct finder *finder)
{
    for (struct tally_file **link = &finder->tallies, *tally; (tally = *link);) {
        if (tally->was_found) {
            tally->was_found = false;
            link = &tally->next;
        } else {
            file_name_forget_bookmark(&tally->name, finder->sink);
            *link = tally->next;
            free(tally);
        }
    }
}

/* Those of files that went while no agent was running. */
static void forget_stale_bookmarks(struct finder *finder)
{
    size_t count;
    struct bookmark *all = sink_bookmarks(finder->sink, &count);
    for (size_t i = 0; i < count; i++) {
        bool is_used = false;
        for (const struct ring_file *ring = finder->rings; ring; ring = ring->next)
            is_used |= file_name_bookmark_key(&ring->name) == all[i].key;
        for (const struct tally_file *tally = finder->tallies; tally; tally = tally->next)
            is_used |= file_name_bookmark_key(&tally->name) == all[i].key;
        if (!is_used) {
            sink_begin_batch(finder->sink);
            sink_commit(finder->sink, &(struct bookmark){.key = all[i].key});
        }
    }
    free(all);
}

static void end_search(struct finder *finder)
{
    forget_missing_tallies(finder);
    if (!finder->has_searched && !finder->problem.message[0])
        forget_stale_bookmarks(finder);
    finder->has_searched = true;
    if (strcmp(finder->problem.message, finder->last_problem.message) != 0) {
        registry_post_string(METRIC_RING_ERROR, NULL, finder->problem.message);
        if (finder->problem.message[0])
            pmNotifyErr(LOG_WARNING, "%s", finder->problem.message);
        finder->last_problem = finder->problem;
    }
    finder->problem.message[0] = '\0';
}

static void follow_directory(struct finder *finder)
{
    struct stat named, held;
    if (finder->directory) {
        if (stat(finder->path, &named) == 0 && fstat(dirfd(finder->directory), &held) == 0 &&
            named.st_ino == held.st_ino && named.st_dev == held.st_dev)
            return;
        closedir(finder->directory);
    }
    open_directory(finder);
}

void finder_search(struct finder *finder)
{
    follow_directory(finder);
    for (int i = 0; finder->directory; i++) {
        if (i == ENTRIES_AT_ONCE)
            return;
        const struct dirent *entry = readdir(finder->directory);
        if (!entry) {
            rewinddir(finder->directory);
            break;
        }
        consider(finder, entry->d_name);
    }
    end_search(finder);
}

void finder_remove(struct finder *finder, struct ring_file *ring, bool unlink)
{
    struct stat status;
    if (unlink && finder->directory &&
        fstatat(dirfd(finder->directory), ring->name.text, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_ino == ring->inode && finder_clear_name(finder, ring->name.text))
        file_name_forget_bookmark(&ring->name, finder->sink);
    struct ring_file **link = &finder->rings;
    while (*link != ring)
        link = &(*link)->next;
    *link = ring->next;
    ring_file_free(ring);
}
